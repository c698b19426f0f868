"""Bounds the processor time that ingest spends on capturing codebooks."""

import time

CAPTURE_SHARE = 0.02  # Of one core, for all maps together, so that ingest hardly slows.
CAPTURE_BURST_SECONDS = 0.03  # What a map can save up of its share: enough for a few hundred small requests.
# Many maps may spend their savings at the same moment. Together they get this much at once, and then twice the share.
COMMON_BURST_SECONDS = 0.25
COMMON_SHARE = 2 * CAPTURE_SHARE


class Allowance:
    """A token bucket of processor time. What is spent from it is spent from the `common` one too."""

    def __init__(self, share: float, burst_seconds: float, common: "Allowance | None" = None) -> None:
        self.share = share
        self._burst_seconds = burst_seconds
        self._common = common
        self._seconds = burst_seconds
        self._counted_at = time.monotonic()

    def has_time(self) -> bool:
        now = time.monotonic()
        self._seconds = min(self._burst_seconds, self._seconds + self.share * (now - self._counted_at))
        self._counted_at = now
        return self._seconds > 0 and (self._common is None or self._common.has_time())

    def spend(self, seconds: float) -> None:
        self._seconds -= seconds
        if self._common:
            self._common.spend(seconds)
