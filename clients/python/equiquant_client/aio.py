"""The client for asyncio."""

from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, Self, cast

from equiquant_client.awaiting import Arguments, Result, Twin, awaitable, in_thread
from equiquant_client.client import Client
from equiquant_client.scalar_map import AsyncScalarMap, RemoteScalarMap
from equiquant_client.vector_map import AsyncVectorMap, RemoteVectorMap


def _twin_of(remote: RemoteScalarMap | RemoteVectorMap) -> AsyncScalarMap | AsyncVectorMap:
    return AsyncScalarMap(remote) if isinstance(remote, RemoteScalarMap) else AsyncVectorMap(remote)


def _giving(
    wrap: Callable[[Any], Result], method: Callable[Concatenate[Any, Arguments], object]
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    """`awaitable`, for a method that gives a map."""

    @wraps(method)
    def call(client: Client, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return wrap(method(client, *args, **kwargs))

    return awaitable(call)


def _constructor(make: Callable[Arguments, Client]) -> Callable[Concatenate[Any, Arguments], None]:
    """An `__init__` with the parameters of the blocking client's."""

    @wraps(Client.__init__)
    def start(self: Twin[Client], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        self.blocking = make(*args, **kwargs)

    return cast(Callable[Concatenate[Any, Arguments], None], start)


class AsyncClient(Twin[Client]):
    """A `Client`, with the same arguments, whose calls are awaited. Cancelling a call stops only the waiting."""

    __init__ = _constructor(Client)
    create_scalar = _giving(AsyncScalarMap, Client.create_scalar)
    create_vector = _giving(AsyncVectorMap, Client.create_vector)
    create = _giving(_twin_of, Client.create)
    import_map = _giving(_twin_of, Client.import_map)
    map = _giving(_twin_of, Client.map)
    list = awaitable(Client.list)
    delete = awaitable(Client.delete)
    backup = awaitable(Client.backup)
    close = awaitable(Client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *raised: Any) -> None:
        await in_thread(partial(self.blocking.__exit__, *raised))
