"""Makes the blocking client's calls awaitable, by running each in a thread. So the two clients behave alike.

Cancelling a call stops the waiting, not the call: an `update` that was cancelled may still be learned, once.
"""

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from functools import partial, wraps
from itertools import islice
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from equiquant_client.daemons import DaemonThreads
from equiquant_client.watch import Book, Watch

Arguments = ParamSpec("Arguments")
Blocking = TypeVar("Blocking", covariant=True)
Result = TypeVar("Result")

# asyncio's own pool is so small that a few watches would take all of it.
THREADS = DaemonThreads()


class Twin(Generic[Blocking]):
    """The async twin of an object of the blocking client."""

    blocking: Blocking


def in_thread(call: Callable[[], Result]) -> asyncio.Future[Result]:
    return asyncio.wrap_future(THREADS.submit(call))


def awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    """A twin's method, with the signature and docstring of the blocking one."""

    @wraps(method)
    async def call(self: Twin[Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        positional = [_blocking_of(value) for value in args]
        named = {name: _blocking_of(value) for name, value in kwargs.items()}
        return await in_thread(partial(method, self.blocking, *positional, **named))

    call.__doc__ = inspect.getdoc(method)  # It may be inherited from a protocol.
    return call


def async_watch(
    method: Callable[Concatenate[Any, Arguments], Watch[Book]],
) -> Callable[Concatenate[Any, Arguments], AsyncIterator[Book]]:
    """A twin's `watch`, for `async for`."""

    @wraps(method)
    async def iterate(self: Twin[Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AsyncIterator[Book]:
        with await in_thread(partial(method, self.blocking, *args, **kwargs)) as watch:
            while book := await in_thread(lambda: next(watch, None)):
                yield book

    return iterate


async def each_of(items: Iterable[Result] | AsyncIterable[Result]) -> AsyncIterator[Result]:
    """The items of either kind of iterable. A plain one is drawn in a thread, since it may wait for a device."""
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
        return
    iterator = iter(items)
    while drawn := await in_thread(lambda: list(islice(iterator, 1))):
        yield drawn[0]


def _blocking_of(value: Any) -> Any:
    """An async map may be an argument, as of `merge`."""
    return value.blocking if isinstance(value, Twin) else value
