"""Maps in process, on a server, and on a server through asyncio, behind one way to make them."""

import asyncio
import inspect
from itertools import count

import pytest

from equiquant import ScalarMap, VectorMap
from equiquant_client import AsyncClient


async def _gathered(pieces):
    return [piece async for piece in pieces]


class Awaited:
    """Lets a blocking test call an async map."""

    def __init__(self, model):
        self._model = model

    def __getattr__(self, name):
        found = getattr(self._model, name)
        if inspect.isasyncgenfunction(found):
            return lambda *args: asyncio.run(_gathered(found(*args)))
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **kwargs: asyncio.run(found(*args, **kwargs))

    def to_bytes(self):
        return asyncio.run(self._model.to_bytes())


class InProcess:
    scalar, vector = ScalarMap, VectorMap


class OnServer:
    def __init__(self, client, prefix, wrap=lambda model: model):
        self._client, self._wrap = client, wrap
        self._names = (f"{prefix}-{number}" for number in count())

    def scalar(self, *args, **options):
        return self._wrap(self._client.create_scalar(next(self._names), *args, **options))

    def vector(self, *args, **options):
        return self._wrap(self._client.create_vector(next(self._names), *args, **options))


@pytest.fixture(params=["local", "remote", "async"])
def make(request, name):
    """`make.scalar` and `make.vector` take the options of `ScalarMap` and `VectorMap`."""
    if request.param == "local":
        yield InProcess
    elif request.param == "remote":
        yield OnServer(request.getfixturevalue("client"), name)
    else:
        client = AsyncClient(request.getfixturevalue("server").address)
        yield OnServer(client, name, lambda creating: Awaited(asyncio.run(creating)))
        asyncio.run(client.close())
