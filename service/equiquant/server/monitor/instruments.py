"""Metrics of the server as a whole."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

# From a unary call's round trip to a client's patience.
BUCKET_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Instruments:
    """One server's Prometheus registry, and the metrics of its calls and commits."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self._calls = Counter("equiquant_calls", "Finished gRPC calls.", ["method", "code"], registry=registry)
        self._call_seconds = Histogram(
            "equiquant_call_duration_seconds",
            "How long calls took.",
            ["method"],
            buckets=BUCKET_SECONDS,
            registry=registry,
        )
        self._commit_seconds = Histogram(
            "equiquant_commit_duration_seconds",
            "How long group commits took.",
            buckets=BUCKET_SECONDS,
            registry=registry,
        )
        self._commit_bytes = Counter(
            "equiquant_commit_bytes", "Bytes of snapshots and journals committed.", registry=registry
        )
        self._commit_failures = Counter("equiquant_commit_failures", "Group commits that failed.", registry=registry)

    def call_ended(self, method: str, code: str, seconds: float) -> None:
        self._calls.labels(method, code).inc()
        self._call_seconds.labels(method).observe(seconds)

    def commit_ended(self, seconds: float, state_bytes: int, succeeded: bool) -> None:
        self._commit_seconds.observe(seconds)
        if succeeded:
            self._commit_bytes.inc(state_bytes)
        else:
            self._commit_failures.inc()

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        """Add a gauge that is read at each scrape."""
        Gauge(name, description, registry=self.registry).set_function(read)
