"""The channels to a server, and calls that are tried until they are answered."""

import asyncio
import re
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import grpc
from grpc import aio

from equiquant_api.errors import InvalidArgument
from equiquant_api.wire.network import KEEPALIVE, MAP_HEADER, is_loopback
from equiquant_api.wire.v1.codebooks_pb2_grpc import CodebookServiceStub, PinServiceStub
from equiquant_api.wire.v1.ingest_pb2 import IngestResponse
from equiquant_api.wire.v1.ingest_pb2_grpc import IngestServiceStub
from equiquant_api.wire.v1.maps_pb2_grpc import MapServiceStub
from equiquant_client.background import background_loop
from equiquant_client.endings import Closable, close_all
from equiquant_client.retries import Patience, Retries

Result = TypeVar("Result")
Stub = TypeVar("Stub")
IngestCall = aio.StreamStreamCall[bytes, IngestResponse]

OPTIONS = [
    *KEEPALIVE,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new client would inherit another's back-off.
    ("grpc.enable_retries", 0),  # Retries are ours, so gRPC need not keep copies of requests.
]

ENDLESS = {"WatchCodebook", "DenoiseStream"}  # These last for as long as their caller likes.
# When the call that this thread is making must end, on the monotonic clock.
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class Connection:
    """Streams have a channel of their own, on the background loop, so other calls never queue behind their samples."""

    def __init__(
        self, patience: Patience, token: str | None, tls: grpc.ChannelCredentials | None, insecure: bool
    ) -> None:
        address = patience.address
        is_local = is_loopback(_host_of(address))
        if token and not re.fullmatch(r"[!-~]+", token):
            raise InvalidArgument("a token has only ASCII characters, and no space or line break")
        if token and not (tls or insecure or is_local):
            raise InvalidArgument(
                f"the token would travel to {_host_of(address)} in the clear; use TLS, or say insecure"
            )
        self.patience = patience
        self.streams: set[Closable] = set()
        self._closed = threading.Event()
        self._authorization = (("authorization", f"Bearer {token}"),) if token else ()

        options = [*OPTIONS, ("grpc.enable_http_proxy", int(not is_local))]  # A proxy's loopback is not ours.
        self._open_channel = partial(_channel, address, tls, options)
        self._channel = self._open_channel(grpc)
        self._stream_channel: aio.Channel | None = None
        self.maps = self._stub(MapServiceStub)
        self.ingestion = self._stub(IngestServiceStub)
        self.codebooks = self._stub(CodebookServiceStub)
        self.pins = self._stub(PinServiceStub)

    def metadata(self, name: str | None = None) -> tuple[tuple[str, str], ...]:
        """The headers of a call: the token, and the name of the map that it is about."""
        if self._closed.is_set():
            raise InvalidArgument("the client is closed; make a new one")
        return (*self._authorization, (MAP_HEADER, name)) if name else self._authorization

    def call(self, method: Any, request: Any, name: str | None = None) -> Any:
        """Make a call with one request and one response, about the named map."""
        return self.retry(lambda: method(request, metadata=self.metadata(name)))

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """Make a call until it is answered, or patience runs out."""
        timeout = self.patience.timeout
        deadline = None if timeout is None else time.monotonic() + timeout
        retries = Retries(self.patience, deadline)
        while True:
            outer = _deadline.set(deadline)
            try:
                result = attempt()
            except grpc.RpcError as failure:
                self.pause(retries.pause_after(failure))
            else:
                retries.progressed()
                return result
            finally:
                _deadline.reset(outer)

    def pause(self, seconds: float) -> None:
        """Wait, unless the client is closed meanwhile."""
        self._closed.wait(seconds)

    def ingest(self, name: str) -> IngestCall:
        """Start a call on the background loop. It takes bytes, so a request that is sent again is serialized once."""
        metadata = self.metadata(name)
        channel = self._stream_channel or self._open_channel(aio)
        self._stream_channel = channel
        method: aio.StreamStreamMultiCallable[bytes, IngestResponse] = channel.stream_stream(
            "/equiquant.v1.IngestService/Ingest", None, IngestResponse.FromString
        )
        return method(metadata=metadata)

    def close(self, seconds: float | None = None) -> None:
        """Wait for the streams that are still open, for so long at most, then hang up."""
        try:
            for error in close_all(self.streams, seconds).values():
                raise error
        finally:
            self._hang_up()

    def _stub(self, kind: Callable[[grpc.Channel], Stub]) -> Stub:
        """A service's stub, whose calls tell the server their deadline."""
        stub = kind(self._channel)
        if self.patience.timeout is not None:
            for name in vars(stub).keys() - ENDLESS:
                setattr(stub, name, partial(_by_deadline, getattr(stub, name)))
        return stub

    def _hang_up(self) -> None:
        self._closed.set()
        self._channel.close()
        if self._stream_channel:
            asyncio.run_coroutine_threadsafe(self._stream_channel.close(None), background_loop()).result()


def _by_deadline(method: Any, *args: Any, **kwargs: Any) -> Any:
    deadline = _deadline.get()
    return method(*args, timeout=None if deadline is None else deadline - time.monotonic(), **kwargs)


def _host_of(address: str) -> str:
    parts = re.fullmatch(r"(?!(?:https?|grpc)://)(.+):\d+", str(address))
    if not parts:
        raise InvalidArgument(f"{address!r} is not an address; write it as host:port, like 127.0.0.1:50061")
    return parts[1]


def _channel(address: str, tls: grpc.ChannelCredentials | None, options: list[tuple[str, int]], api: Any) -> Any:
    return api.secure_channel(address, tls, options) if tls else api.insecure_channel(address, options)
