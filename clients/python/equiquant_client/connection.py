"""A channel to a server, and the rules for trying a call again."""

import itertools
import random
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeVar

import grpc

from equiquant_protos.errors import EquiquantError, InvalidArgument, NotFound, Unavailable
from equiquant_protos.network import ERROR_TRAILER, KEEPALIVE, MAP_HEADER, is_loopback
from equiquant_protos.v1.codebooks_pb2_grpc import CodebookServiceStub, PinServiceStub
from equiquant_protos.v1.ingest_pb2 import IngestResponse
from equiquant_protos.v1.ingest_pb2_grpc import IngestServiceStub
from equiquant_protos.v1.maps_pb2_grpc import MapServiceStub

Result = TypeVar("Result")
File = str | PathLike[str]

ERRORS = {error.status: error for error in EquiquantError.__subclasses__()}
# How gRPC reports a connection that broke, also behind a proxy.
BROKEN = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"}
FIRST_DELAY, LONGEST_DELAY = 0.01, 0.5
OPTIONS = [
    *KEEPALIVE,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new client would inherit another's back-off.
    ("grpc.enable_retries", 0),  # Retries are ours, so gRPC need not keep copies of requests.
]


class Closable(Protocol):
    def close(self) -> None: ...


def credentials(ca: File | None, cert: File | None, key: File | None) -> grpc.ChannelCredentials:
    if (cert is None) != (key is None):
        raise InvalidArgument("a client certificate needs both cert and key")
    try:
        return grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in (ca, key, cert)))
    except OSError as error:
        raise InvalidArgument(f"cannot read {error.filename}: {error.strerror}") from None


class Connection:
    def __init__(
        self,
        address: str,
        token: str | None,
        tls: grpc.ChannelCredentials | None,
        insecure: bool,
        retry_seconds: float,
        connect_seconds: float,
    ) -> None:
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or address.startswith(("http://", "https://", "grpc://")):
            raise InvalidArgument(f"{address!r} is not an address; write it as host:port, like 127.0.0.1:50061")
        if token and not re.fullmatch(r"[!-~]+", token):
            raise InvalidArgument("a token has only ASCII characters, and no space or line break")
        if token and not (tls or insecure or is_loopback(host)):
            raise InvalidArgument(f"the token would travel to {host} in the clear; use TLS, or say insecure")
        self.address, self.closed = address, threading.Event()
        self.reached = False
        self.streams: set[Closable] = set()
        self._retry_seconds, self._connect_seconds = retry_seconds, min(connect_seconds, retry_seconds)
        self._authorization = (("authorization", f"Bearer {token}"),) if token else ()
        options = [*OPTIONS, ("grpc.enable_http_proxy", int(not is_loopback(host)))]
        self._channel = grpc.secure_channel(address, tls, options) if tls else grpc.insecure_channel(address, options)
        self.maps, self.producers = MapServiceStub(self._channel), IngestServiceStub(self._channel)
        self.codebooks, self.pins = CodebookServiceStub(self._channel), PinServiceStub(self._channel)
        # Takes requests as bytes, so that one that is sent again is not serialized again.
        self.ingest: grpc.StreamStreamMultiCallable[bytes, IngestResponse] = self._channel.stream_stream(
            "/equiquant.v1.IngestService/Ingest", response_deserializer=IngestResponse.FromString
        )

    @property
    def patience(self) -> float:
        """A server that has never answered is more likely a wrong address than an outage."""
        return self._retry_seconds if self.reached else self._connect_seconds

    def metadata(self, name: str | None = None) -> tuple[tuple[str, str], ...]:
        self.check_open()
        return (*self._authorization, (MAP_HEADER, name)) if name else self._authorization

    def call(self, method: Any, request: Any, name: str | None = None) -> Any:
        """Make a call with one request and one response, about the named map."""
        return self.retry(lambda: method(request, metadata=self.metadata(name)))

    def delete(self, method: Any, request: Any, name: str) -> None:
        """Make a call that deletes. If a later attempt finds nothing, an earlier one worked and its reply was lost."""
        attempts = itertools.count()
        try:
            self.retry(lambda: (next(attempts), method(request, metadata=self.metadata(name))))
        except NotFound:
            if next(attempts) == 1:
                raise

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """Make a call until it is answered, or patience runs out."""
        retries = Retries(self)
        while True:
            try:
                result = attempt()
            except grpc.RpcError as failure:
                retries.wait_after(failure)
            else:
                self.reached = True
                return result

    def check_open(self) -> None:
        if self.closed.is_set():
            raise InvalidArgument("the client is closed; make a new one")

    def close(self) -> None:
        """Wait for the streams that are still open, then hang up."""
        with ExitStack() as closing:
            closing.callback(self._channel.close)
            closing.callback(self.closed.set)
            for stream in list(self.streams):
                closing.callback(stream.close)


class Retries:
    """One call's run of failures."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._since: float | None = None
        self._delay = FIRST_DELAY

    def progressed(self) -> None:
        self._connection.reached, self._since, self._delay = True, None, FIRST_DELAY

    def wait_after(self, failure: grpc.RpcError) -> None:
        """Pause before the next attempt, or raise the failure as one of ours if there is to be none."""
        connection, status, details = self._connection, failure.code().name, failure.details()
        from_server = any(item.key == ERROR_TRAILER for item in failure.trailing_metadata() or ())
        connection.reached |= from_server
        connection.check_open()
        if status != Unavailable.status and (from_server or status not in BROKEN):
            raise ERRORS.get(status, EquiquantError)(details) from None
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since >= connection.patience:
            if not from_server:
                details = f"check that `equiquant serve` runs there, and that both ends agree on TLS ({details})"
            raise Unavailable(f"gave up on {connection.address} after {connection.patience:g} s: {details}") from None
        connection.closed.wait(self._delay * random.uniform(0.5, 1.5))  # Jitter keeps rivals from colliding again.
        self._delay = min(2 * self._delay, LONGEST_DELAY)
