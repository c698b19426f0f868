"""A stream of samples into one map, which resumes by itself and teaches each sample once.

Three parts share the work: the `Stream` takes the caller's sends, the `Outbox` holds them until they are acknowledged,
and the `Sender` talks to the server from the background loop. One condition guards all that they share.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from time import monotonic
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, Channel, check_choice
from equiquant_api.errors import EquiquantError, InvalidArgument, Unavailable
from equiquant_api.limits import CHUNK_BYTES, MIB
from equiquant_api.results import Learned
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Rows, Samples
from equiquant_api.weighing import Timestamp, batch_time, batch_weights
from equiquant_api.wire.tensors import wire_type
from equiquant_api.wire.v1.ingest_pb2 import Open
from equiquant_client.background import background_loop
from equiquant_client.connection import Connection
from equiquant_client.endings import patience_after, report_beside, unsettled
from equiquant_client.outbox import Outbox
from equiquant_client.segments import PER_ROW_TYPE, PerRow
from equiquant_client.sender import Sender

BUFFER_BYTES = 32 * MIB  # Half of it keeps a fast stream busy while the other half is being stored.
ONE_CHUNK_VALUES = CHUNK_BYTES // 32  # So many fit a chunk even as complex128, each with a time and a weight.
# Sends without a timestamp share one if they are this small a part of the half-life apart. A weight errs by 0.007%.
CLOCK_SLACK = 1e-4

Chunk = tuple[Array, PerRow, bool]


class Stream:
    """Made by `RemoteMap.stream`. Leaving its `with` block waits until all is stored, as does the program's end.

    `send` returns as soon as the samples are copied, and waits only while 32 MiB are unacknowledged.
    An error carries `stored_rows`: how many of the rows sent through this stream are known to be stored.
    """

    def __init__(self, connection: Connection, opening: Open, row_format: RowFormat) -> None:
        options = row_format.options
        half_life_seconds = options.half_life_seconds if options.kind == "scalar" else None
        # A map that chooses its memory scores each batch before it learns it, so it must get them as they were sent.
        scores_batches = options.kind == "scalar" and options.half_life == "auto"
        self.name = opening.map.name
        """The map's."""
        self._patience = connection.patience
        self._options = options
        self._row_format = row_format
        self._sound_layout: object = None
        self._sends_names = not row_format.names  # The map may have none yet, and is to remember the first.
        self._slack_seconds = CLOCK_SLACK * (half_life_seconds or 0)
        self._outbox = Outbox(options.width, BUFFER_BYTES, joins_sends=not scores_batches)
        self._lock = threading.RLock()  # `send` takes the condition's lock directly, which is several times quicker.
        self._changed = threading.Condition(self._lock)
        self._sender = Sender(connection, opening, self._outbox, self._changed)
        self._long_sends = 0  # Those of several chunks that are under way.
        self._ended = False
        self._error: BaseException | None = None
        self._loop = background_loop()
        self._open_streams = connection.streams
        self._open_streams.add(self)
        unsettled.add(self)
        self._running = asyncio.run_coroutine_threadsafe(self._sender.run(), self._loop)
        self._running.add_done_callback(self._end)
        try:
            self._wait_until(lambda: self._sender.start is not None)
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
        return self._sender.counts

    @property
    def full(self) -> bool:
        """Whether a send would have to wait."""
        return self._outbox.full

    def send(
        self,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        """Queue a batch. One that is refused leaves the stream as it was."""
        channel = check_choice("channel", channel, CHANNELS)
        values, names = self._read(samples)
        time = batch_time(self._options, timestamp, len(values))
        weights = batch_weights(self._options, samples, weights, len(values))
        self._send_checked(values, names, weights, channel, time, self._slack_seconds if timestamp is None else 0)

    def flush(self) -> None:
        """Wait until all that was sent is stored."""
        with self._changed:
            self._outbox.hurry()
            self._wake_sender()
            wanted = self._outbox.sealed
            self._wait_until(lambda: self._outbox.stored >= wanted)

    def close(self, timeout: float | None = None) -> None:
        """Wait until all is stored, and end the stream."""
        began = monotonic()

        def wait_for(condition: Callable[[], bool]) -> None:
            if timeout is None:
                self._wait_until(condition)
            else:
                self._changed.wait_for(lambda: self._ended or condition(), began + timeout - monotonic())

        try:
            with self._changed:
                wait_for(lambda: not self._long_sends)
                self._outbox.seal()
                self._sender.closing = True
                self._wake_sender()
                wait_for(lambda: self._ended)
        except SystemExit as leaving:  # From a signal's handler.
            report_beside(leaving, f"The program ended before the stream into map {self.name!r} was known to be stored")
            raise
        finally:
            self.abort()
        self._wait_until(lambda: self._ended)

    def abort(self) -> None:
        """End the stream now. What is not acknowledged may or may not be learned."""
        unsettled.discard(self)
        self._running.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            self.close(patience_after(raised))
        except EquiquantError as error:
            if raised is None:
                raise
            if raised is not error:
                report_beside(raised, f"Closing the stream into map {self.name!r} failed too: {error}")

    def _send_checked(
        self,
        values: Array,
        names: tuple[str, ...],
        weights: Floats | None,
        channel: Channel,
        time: float | Floats | None,
        slack_seconds: float,
    ) -> None:
        times = None
        if isinstance(time, np.ndarray):
            times = time
            time = None
        chunks = _chunks(values, times, weights)
        if len(chunks) == 1:
            self._queue(chunks, names, channel, time, slack_seconds)
        else:
            with self._long_send():
                self._queue(chunks, names, channel, time, slack_seconds)

    def _queue(
        self,
        chunks: Sequence[Chunk],
        names: tuple[str, ...],
        channel: Channel,
        time: float | None,
        slack_seconds: float,
    ) -> None:
        for piece, per_row, continues in chunks:
            with self._lock:
                if self._outbox.full or self._ended:
                    self._wait_until(lambda: not self._outbox.full)
                if self._sender.closing:
                    raise InvalidArgument("the stream is closed; open a new one")
                if not len(piece):
                    return
                if self._outbox.add(piece, names, channel, time, slack_seconds, continues, per_row):
                    self._wake_sender()

    @contextmanager
    def _long_send(self) -> Iterator[None]:
        """Keep another thread from closing the stream between two chunks of a send."""
        with self._changed:
            self._long_sends += 1
        try:
            yield
        finally:
            with self._changed:
                self._long_sends -= 1
                self._changed.notify_all()

    def _read(self, samples: Samples) -> tuple[Array, tuple[str, ...]]:
        """The checked samples, and the names to send with them.

        The check is a third of a small send's time, so an array with the layout of the last sound one is spared it.
        """
        layout = None
        if type(samples) is np.ndarray:
            layout = (samples.dtype, samples.ndim, samples.shape[1:])
            if layout == self._sound_layout:
                return samples, ()
        rows = self._row_format.read(samples)
        if rows.values is samples:
            self._sound_layout = layout
        self._row_format = self._row_format.remembering(rows)
        return rows.values, rows.names if self._sends_names else ()

    def _wake_sender(self) -> None:
        self._loop.call_soon_threadsafe(self._sender.wake.set)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for the condition or the stream's end, and raise the error with which it ended.

        The client's timeout ends the stream, since a send may have queued only a part of its rows.
        """
        with self._changed:
            if not self._changed.wait_for(lambda: self._ended or condition(), self._patience.timeout):
                self._error = self._patience.timed_out()
                self.abort()
            if self._error:
                unsettled.discard(self)
                raise self._error

    def _end(self, running: Future[None]) -> None:
        """Called once the sender has returned, failed or been cancelled."""
        with self._changed:
            start = self._sender.start or 0
            stored = self._outbox.stored - start
            sent = self._outbox.added - start
            if not running.cancelled():
                self._error = running.exception()
            elif stored < sent and not self._error:
                self._error = Unavailable("the stream was ended before all was stored")
            if isinstance(self._error, EquiquantError):
                self._error.stored_rows = stored
                self._error.sent_rows = sent
            self._ended = True
            self._sender.closing = True
            self._open_streams.discard(self)
            self._changed.notify_all()


class LargeUpdate(Stream):
    """The brief stream of an `update` whose batch is too large for one call."""

    def run(self, rows: Rows, channel: Channel, time: float | Floats | None) -> Learned:
        """Store a batch that has been checked, and end."""
        with self:
            self._send_checked(rows.values, rows.names, rows.weights, channel, time, slack_seconds=0)
        return self.counts


def _chunks(values: Array, times: Floats | None, weights: Floats | None) -> Sequence[Chunk]:
    """Cut a send into pieces that each fit a chunk, with their times and weights and whether they continue another."""
    per_row = {}
    if times is not None:
        per_row["timestamps"] = times
    if weights is not None:
        per_row["weights"] = weights
    if values.size <= ONE_CHUNK_VALUES:
        return ((values, per_row, False),)
    row_bytes = values[0].size * wire_type(values).itemsize + len(per_row) * PER_ROW_TYPE.itemsize
    step = max(1, CHUNK_BYTES // row_bytes)
    spans = (slice(start, start + step) for start in range(0, len(values), step))
    return [(values[span], {name: each[span] for name, each in per_row.items()}, span.start > 0) for span in spans]
