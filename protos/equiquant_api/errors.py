"""The errors of the library and the client. Each names the gRPC status that carries it."""

from typing import ClassVar


class EquiquantError(Exception):
    """The base of every error. Raised as itself, it is a fault inside the server."""

    status: ClassVar[str] = "INTERNAL"
    stored_rows: int | None = None
    """From an `update` or a stream that failed: how many of its rows are known to be stored."""
    sent_rows: int = 0
    """Likewise, how many it had sent."""

    @property
    def reason(self) -> str:
        """The message, without the count of stored rows."""
        return super().__str__()

    def __str__(self) -> str:
        if not self.sent_rows:
            return self.reason
        return f"{self.reason} ({stored_of(self.stored_rows or 0, self.sent_rows)})"


class InvalidArgument(EquiquantError, ValueError):
    """The input or an option is wrong, or the map's rule cannot honour the call."""

    status = "INVALID_ARGUMENT"


class NotFound(EquiquantError):
    """There is no such map, pin or producer."""

    status = "NOT_FOUND"


class AlreadyExists(EquiquantError):
    """The name or label is taken."""

    status = "ALREADY_EXISTS"


class NotReady(EquiquantError):
    """A channel is empty, or no signal stands above the noise."""

    status = "FAILED_PRECONDITION"


class LimitExceeded(EquiquantError):
    """The call goes past a stated limit."""

    status = "RESOURCE_EXHAUSTED"


class Unavailable(EquiquantError):
    """The server or its store cannot be reached just now."""

    status = "UNAVAILABLE"


class Displaced(EquiquantError):
    """The producer is no longer where this stream left it: another took it over, or it was deleted or restored."""

    status = "ABORTED"


class Unauthenticated(EquiquantError):
    """The token is missing or unknown."""

    status = "UNAUTHENTICATED"


class PermissionDenied(EquiquantError):
    """The token may only read."""

    status = "PERMISSION_DENIED"


class Damaged(EquiquantError):
    """A stored map cannot be read. Its bytes are kept."""

    status = "DATA_LOSS"


def empty_channel(channel: str, where: str = "") -> str:
    """Why a channel gives no answer. Like every message, it must suit the library, the clients and the command line."""
    wanted = "the noise alone" if channel == "noise" else "the signal"
    return f"the {channel} channel is empty{where}; give it samples of {wanted}"


def stored_of(stored: int, sent: int) -> str:
    """What an error tells of the rows that were sent."""
    return f"{stored:,} of the {sent:,} rows sent are known to be stored"


def internal_error() -> EquiquantError:
    """All that a client is told of a fault inside the server."""
    return EquiquantError("the server failed; its log has the cause")
