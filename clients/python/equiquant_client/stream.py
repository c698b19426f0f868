"""A stream of samples into one map, which resumes by itself and teaches each sample once."""

import threading
import uuid
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, Self

import grpc

from equiquant_client.connection import Connection, Retries
from equiquant_client.outbox import Outbox
from equiquant_protos.checks import CHANNELS, Channel, check_choice, check_name
from equiquant_protos.errors import EquiquantError, InvalidArgument, Unavailable
from equiquant_protos.limits import CHUNK_BYTES, MIB
from equiquant_protos.options import Options, batch_time
from equiquant_protos.results import Learned
from equiquant_protos.samples import Samples, check_samples
from equiquant_protos.tensors import split_rows
from equiquant_protos.v1.ingest_pb2 import IngestRequest, IngestResponse, Open
from equiquant_protos.v1.types_pb2 import MapRef

BUFFER_BYTES = 32 * MIB
INTERRUPTED_SECONDS = 5.0
# Sends without a timestamp share one if they are this small a part of the half-life apart.
CLOCK_SLACK = 1e-4


class Stream:
    """Made by `RemoteMap.stream`. Leaving its `with` block waits until all is stored.

    `send` returns as soon as the samples are copied, and waits only while 32 MiB are unacknowledged.
    An error carries `stored_rows`: how many of the rows sent through this stream are known to be stored.
    """

    def __init__(
        self, connection: Connection, ref: MapRef, options: Options, producer: str | None = None, brief: bool = False
    ) -> None:
        name = "" if producer is None else check_name("producer", producer)
        self._connection, self._options = connection, options
        self._open = Open(map=ref, producer=name, token=uuid.uuid4().hex, claim=not brief, brief=brief)
        self._outbox = Outbox(options.columns if options.kind == "scalar" else options.dim, BUFFER_BYTES)
        self._slack = CLOCK_SLACK * (getattr(options, "half_life_seconds", None) or 0)
        self._start, self._counts = 0, Learned(0, 0)
        self._changed = threading.Condition()
        self._call: Any = None
        self._attempt: object = None
        self._closing = self._ended = False
        self._error: EquiquantError | None = None
        connection.check_open()
        connection.streams.add(self)
        threading.Thread(target=self._run, name="equiquant-stream", daemon=True).start()
        try:
            self._wait_until(lambda: not self._open.claim)
        except BaseException:
            self.abort()
            raise

    @property
    def offset(self) -> int:
        """The producer's stored rows, in both channels, skipped ones too. A new stream's sends go on from there."""
        return self._outbox.stored

    @property
    def counts(self) -> Learned:
        """What this stream's stored rows have taught."""
        return self._counts

    @property
    def full(self) -> bool:
        """Whether a send would have to wait."""
        return self._outbox.full

    def send(self, samples: Samples, channel: Channel = "observed", timestamp: float | None = None) -> None:
        """Queue a batch. One that is refused leaves the stream as it was."""
        channel, checked = check_choice("channel", channel, CHANNELS), check_samples(samples, self._options)
        time, slack = batch_time(self._options, timestamp), self._slack if timestamp is None else 0
        if not len(checked):
            return
        with self._changed:
            for piece in (checked,) if checked.size <= CHUNK_BYTES // 16 else split_rows(checked):
                if self._outbox.full or self._error:
                    self._wait_until(lambda: not self._outbox.full)
                if self._closing:
                    raise InvalidArgument("the stream is closed; open a new one")
                if self._outbox.add(piece, channel, time, slack):
                    self._changed.notify_all()

    def flush(self) -> None:
        """Wait until all that was sent is stored."""
        with self._changed:
            self._outbox.hurry()
            self._changed.notify_all()
            wanted = self._outbox.sealed
            self._wait_until(lambda: self._outbox.stored >= wanted)

    def close(self, timeout: float | None = None) -> None:
        """Wait until all is stored, and end the stream."""
        try:
            with self._changed:
                self._closing = True
                self._outbox.seal()
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._ended, timeout)
        finally:
            self.abort()
        if self._error:
            raise self._error

    def abort(self) -> None:
        """End the stream now. What is not acknowledged may or may not be learned."""
        with self._changed:
            self._closing = True
            stopped_early = self._outbox.stored < self._outbox.added
            self._end(Unavailable("the stream was ended before all was stored") if stopped_early else None)
            if self._call:
                self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            self.close(None if raised is None or isinstance(raised, Exception) else INTERRUPTED_SECONDS)
        except EquiquantError as error:
            if raised is None:
                raise
            if raised is not error:
                raised.add_note(f"Closing the stream failed too: {error}")

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ended or condition())
            if self._error:
                raise self._error

    def _end(self, error: EquiquantError | None) -> None:
        with self._changed:
            if self._ended:
                return
            stored, sent = self._outbox.stored - self._start, self._outbox.added - self._start
            if error and sent:
                error = type(error)(f"{error} ({stored:,} of the {sent:,} rows sent are known to be stored)")
            if error:
                error.stored_rows = stored
            self._ended, self._error = True, error
            self._connection.streams.discard(self)
            self._changed.notify_all()

    def _run(self) -> None:
        """Make one call after another, for as long as there is something to be acknowledged."""
        retries = Retries(self._connection)
        try:
            while self._begin_call():
                try:
                    for response in self._call:
                        retries.progressed()
                        self._acknowledge(response)
                except grpc.RpcError as failure:
                    with self._changed:
                        self._attempt = None
                        self._changed.notify_all()
                    retries.wait_after(failure)
                    with self._changed:
                        self._outbox.rewind()
            self._end(None)
        except EquiquantError as error:
            self._end(error)
        finally:
            self._end(EquiquantError("the stream's thread failed"))

    def _begin_call(self) -> bool:
        def has_work() -> bool:
            return self._open.claim or self._outbox.stored < self._outbox.added

        with self._changed:
            self._changed.wait_for(lambda: has_work() or self._closing)
            if self._ended or not has_work():
                return False
            self._attempt = attempt = object()
            metadata = self._connection.metadata(self._open.map.name)
            self._call = self._connection.ingest(self._requests(attempt), metadata=metadata)
            return True

    def _requests(self, attempt: object) -> Iterator[bytes]:
        """gRPC draws from this in a thread of its own. Joining two serialized messages merges them."""
        opening = IngestRequest(open=self._open).SerializeToString()
        if self._open.claim:
            yield opening
            opening = b""
        while (request := self._next_request(attempt)) is not None:
            yield opening + request
            opening = b""

    def _next_request(self, attempt: object) -> bytes | None:
        with self._changed:
            while self._attempt is attempt and not self._ended:
                if (request := self._outbox.next_request()) or self._closing:
                    return request
                self._changed.wait(self._outbox.linger())
        return None

    def _acknowledge(self, response: IngestResponse) -> None:
        with self._changed:
            if self._open.claim:
                self._open.claim, self._start = False, response.offset
                self._outbox.start_at(response.offset)
            self._outbox.acknowledge(response.offset)
            self._counts = Learned(response.learned, response.skipped)
            self._changed.notify_all()
