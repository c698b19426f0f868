"""The Python client of an equiquant server. It has the library's verbs, results and errors, and needs no numba."""

from equiquant_api import public
from equiquant_api.public import *  # noqa: F403
from equiquant_client.aio import AsyncClient, AsyncMap, AsyncStream
from equiquant_client.client import Client
from equiquant_client.remote import RemoteMap
from equiquant_client.stream import Stream
from equiquant_client.watch import Watch

__all__ = ["AsyncClient", "AsyncMap", "AsyncStream", "Client", "RemoteMap", "Stream", "Watch"]
__all__ += public.__all__
