"""Points in long loops at which a server may pause the work, or stop it. In the library they do nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None] | None] = ContextVar("listener", default=None)


def checkpoint() -> None:
    """Call this at least every tenth of a second or so. It may raise.

    A read must then leave the map sound. Learning need not, since a map whose learning was stopped is thrown away.
    """
    listener = _listener.get()
    if listener:
        listener()


@contextmanager
def at_checkpoints(listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, and in this thread, call the listener at each checkpoint."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
