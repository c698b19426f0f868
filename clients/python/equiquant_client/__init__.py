"""The Python client of an equiquant server. It has the library's verbs, results and errors, and needs no numba."""

from equiquant_api import public
from equiquant_api.public import *  # noqa: F403
from equiquant_client.aio import AsyncClient
from equiquant_client.async_stream import AsyncStream
from equiquant_client.client import AnyMap, Client
from equiquant_client.remote import AsyncMap, RemoteMap
from equiquant_client.scalar_map import AsyncScalarMap, RemoteScalarMap
from equiquant_client.stream import Stream
from equiquant_client.vector_map import AsyncVectorMap, RemoteVectorMap
from equiquant_client.watch import Watch

__all__ = [
    "AnyMap",
    "AsyncClient",
    "AsyncMap",
    "AsyncScalarMap",
    "AsyncStream",
    "AsyncVectorMap",
    "Client",
    "RemoteMap",
    "RemoteScalarMap",
    "RemoteVectorMap",
    "Stream",
    "Watch",
]
__all__ += public.__all__
