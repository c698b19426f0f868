"""The client for asyncio. Each call runs the blocking client's in a thread, so the two behave alike.

Cancelling a call stops the waiting, not the call: an `update` that was cancelled may still be learned, once.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import numpy as np

from equiquant_api.checks import Channel
from equiquant_api.codebooks import Codebook
from equiquant_api.limits import CHUNK_BYTES
from equiquant_api.results import Learned
from equiquant_api.samples import Samples
from equiquant_client.client import Client
from equiquant_client.remote import RemoteMap
from equiquant_client.stream import Stream

Arguments = ParamSpec("Arguments")
Blocking = TypeVar("Blocking")
Result = TypeVar("Result")

# Threads start on demand. asyncio's own pool is so small that a few watches would take all of it.
THREADS = ThreadPoolExecutor(2048, "equiquant-client")


def _in_thread(call: Callable[[], Result]) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(THREADS, call)


class _Wrapper(Generic[Blocking]):
    _blocking: Blocking


def _awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(self: _Wrapper[Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        unwrapped = [_unwrap(value) for value in (self, *args)]
        return await _in_thread(partial(method, *unwrapped, **{name: _unwrap(value) for name, value in kwargs.items()}))

    return call


def _giving_map(
    method: Callable[Concatenate[Any, Arguments], RemoteMap],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, "AsyncMap"]]:
    @wraps(method)
    def call(client: Client, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AsyncMap:
        return AsyncMap(method(client, *args, **kwargs))

    return _awaitable(call)


def _unwrap(value: Any) -> Any:
    return value._blocking if isinstance(value, _Wrapper) else value


def _abort(opened: asyncio.Future[Stream]) -> None:
    if not opened.exception():
        opened.result().abort()


class AsyncStream(_Wrapper[Stream]):
    """A `Stream` that opens on entering `async with`."""

    def __init__(self, open_stream: Callable[[], Stream]) -> None:
        self._open = open_stream

    @property
    def offset(self) -> int:
        return self._blocking.offset

    @property
    def counts(self) -> Learned:
        return self._blocking.counts

    async def send(self, samples: Samples, channel: Channel = "observed", timestamp: float | None = None) -> None:
        send = partial(self._blocking.send, samples, channel, timestamp)
        if isinstance(samples, np.ndarray) and samples.nbytes <= CHUNK_BYTES // 4 and not self._blocking.full:
            send()  # Copying a small batch takes less than waking a thread.
        else:
            await _in_thread(send)

    flush = _awaitable(Stream.flush)

    async def __aenter__(self) -> Self:
        opening = _in_thread(self._open)
        try:
            self._blocking = await asyncio.shield(opening)
        except asyncio.CancelledError:
            opening.add_done_callback(_abort)
            raise
        return self

    async def __aexit__(self, *raised: Any) -> None:
        await _in_thread(partial(self._blocking.__exit__, *raised))


class AsyncMap(_Wrapper[RemoteMap]):
    """A `RemoteMap` whose calls are awaited."""

    def __init__(self, remote: RemoteMap) -> None:
        self._blocking, self.name, self.options = remote, remote.name, remote.options

    def stream(self, producer: str | None = None) -> AsyncStream:
        return AsyncStream(partial(self._blocking.stream, producer))

    async def watch(self, *args: Any, **kwargs: Any) -> AsyncIterator[Codebook]:
        """`RemoteMap.watch`, for `async for`."""
        with self._blocking.watch(*args, **kwargs) as watch:
            while book := await _in_thread(lambda: next(watch, None)):
                yield book

    cdf = _awaitable(RemoteMap.cdf)
    codebook = _awaitable(RemoteMap.codebook)
    codebooks = _awaitable(RemoteMap.codebooks)
    copy_channel = _awaitable(RemoteMap.copy_channel)
    delete_pin = _awaitable(RemoteMap.delete_pin)
    delete_producer = _awaitable(RemoteMap.delete_producer)
    denoise = _awaitable(RemoteMap.denoise)
    density = _awaitable(RemoteMap.density)
    info = _awaitable(RemoteMap.info)
    intervals = _awaitable(RemoteMap.intervals)
    merge = _awaitable(RemoteMap.merge)
    pin = _awaitable(RemoteMap.pin)
    pins = _awaitable(RemoteMap.pins)
    producers = _awaitable(RemoteMap.producers)
    quantiles = _awaitable(RemoteMap.quantiles)
    quantize = _awaitable(RemoteMap.quantize)
    report = _awaitable(RemoteMap.report)
    reports = _awaitable(RemoteMap.reports)
    reset = _awaitable(RemoteMap.reset)
    to_bytes = _awaitable(RemoteMap.to_bytes)
    update = _awaitable(RemoteMap.update)


class AsyncClient(_Wrapper[Client]):
    """A `Client`, with the same arguments, whose calls are awaited."""

    def __init__(self, address: str | None = None, **options: Any) -> None:
        self._blocking = Client(address, **options)

    backup = _awaitable(Client.backup)
    close = _awaitable(Client.close)
    create_scalar = _giving_map(Client.create_scalar)
    create_vector = _giving_map(Client.create_vector)
    delete = _awaitable(Client.delete)
    import_map = _giving_map(Client.import_map)
    list = _awaitable(Client.list)
    map = _giving_map(Client.map)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
