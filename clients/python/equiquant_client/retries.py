"""When a failed call is tried again, and what is raised when it is not."""

import math
import random
import time
from dataclasses import dataclass
from numbers import Real
from typing import Any

from equiquant_api.errors import EquiquantError, InvalidArgument, Unavailable
from equiquant_api.wire.network import ERROR_TRAILER, MESSAGE_TRAILER

KINDS = EquiquantError.__subclasses__()
BY_NAME = {kind.__name__: kind for kind in KINDS}
BY_STATUS = {kind.status: kind for kind in KINDS}
# How gRPC reports a connection that broke, also behind a proxy.
BROKEN = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"}
# In seconds. The delay doubles, so a brief fault costs little, and a restarted server is found within half a second.
FIRST_DELAY, LONGEST_DELAY = 0.01, 0.5
LONGEST_TIMEOUT = 1e6  # Seconds. A lock on Windows can wait only four times as long.


@dataclass
class Patience:
    """How long to go on trying. A server that has never answered is more likely a wrong address than an outage."""

    address: str
    retry_seconds: float
    connect_seconds: float
    timeout: float | None = None
    """The most that a call may take, answered or not."""
    reached: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and not (isinstance(self.timeout, Real) and 0 < self.timeout <= LONGEST_TIMEOUT):
            raise InvalidArgument(f"timeout must be None, or above 0 and up to 1e6 seconds; got {self.timeout!r:.80}")

    def timed_out(self) -> Unavailable:
        return Unavailable(f"{self.address} did not answer within the timeout of {self.timeout:g} s")

    @property
    def seconds(self) -> float:
        return self.retry_seconds if self.reached else min(self.connect_seconds, self.retry_seconds)


class Retries:
    """One call's run of failures."""

    def __init__(self, patience: Patience, deadline: float | None = None) -> None:
        """The deadline is on the monotonic clock."""
        self._patience = patience
        self._deadline = deadline
        self._since: float | None = None
        self._delay = FIRST_DELAY

    def progressed(self) -> None:
        """Note that the server has answered, which ends the run."""
        self._patience.reached = True
        self._since = None
        self._delay = FIRST_DELAY

    def pause_after(self, failure: Any) -> float:
        """The seconds to wait before the next attempt. Raises the `grpc.RpcError` as one of ours if there is none."""
        patience = self._patience
        error = self._translate(failure)
        if not isinstance(error, Unavailable):
            raise error from None
        left = math.inf if self._deadline is None else self._deadline - time.monotonic()
        if left <= 0:
            raise patience.timed_out() from None
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since >= patience.seconds:
            raise Unavailable(f"gave up on {patience.address} after {patience.seconds:g} s: {error}") from None
        pause = self._delay
        self._delay = min(2 * pause, LONGEST_DELAY)
        return min(left, pause * random.uniform(0.5, 1.5))  # Jitter keeps rivals from colliding again.

    def _translate(self, failure: Any) -> EquiquantError:
        """The server's own error if it sent one, else the one that fits gRPC's status."""
        trailers = dict(tuple(failure.trailing_metadata() or ()))
        status = failure.code().name
        if ERROR_TRAILER in trailers:
            self._patience.reached = True
            message = trailers.get(MESSAGE_TRAILER, b"").decode(errors="replace")
            return BY_NAME.get(trailers[ERROR_TRAILER], EquiquantError)(message)
        if status == "DEADLINE_EXCEEDED" and self._deadline:
            return self._patience.timed_out()
        if status in BROKEN:
            return Unavailable(
                f"check that `equiquant serve` runs there, and that both ends agree on TLS ({failure.details()})"
            )
        return BY_STATUS.get(status, EquiquantError)(failure.details())
