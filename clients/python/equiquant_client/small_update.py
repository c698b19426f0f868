"""Teaches a small batch in one plain call, which costs both ends far less than a stream."""

import threading
import uuid

import numpy as np

from equiquant_api.arrays import Floats
from equiquant_api.errors import EquiquantError, Unavailable, stored_of
from equiquant_api.results import Learned
from equiquant_api.samples import Rows
from equiquant_api.wire.tensors import fill_tensor
from equiquant_api.wire.v1.ingest_pb2 import Segment, UpdateRequest, UpdateResponse
from equiquant_api.wire.v1.types_pb2 import Channel
from equiquant_client.calls import MapCalls
from equiquant_client.endings import report_beside, unsettled


class SmallUpdate:
    """One `update`. Like a stream, it is waited for if its client closes or the program ends meanwhile."""

    def __init__(self, calls: MapCalls, rows: Rows, channel: Channel.ValueType, time: float | Floats | None) -> None:
        """The rows and their time have been checked."""
        self.name = calls.ref.name
        self._calls = calls
        self._rows = len(rows.values)
        self._request = UpdateRequest(map=calls.ref, request_id=uuid.uuid4().hex, first_attempt=True)
        _fill_segment(self._request.segments.add(channel=channel), rows, time)
        self._ended = threading.Event()
        self._thread = threading.get_ident()
        self._response: UpdateResponse | None = None

    def run(self) -> Learned:
        """Send the rows, and wait until they are stored."""
        self._calls.connection.streams.add(self)
        unsettled.add(self)
        try:
            response = self._store()
        except (KeyboardInterrupt, SystemExit) as leaving:
            if self._response is None:
                report_beside(leaving, f"An update of map {self.name!r} was cut short ({stored_of(0, self._rows)})")
            raise
        finally:
            self.abort()
            self._ended.set()
        return Learned(response.learned, response.skipped)

    def close(self, timeout: float | None = None) -> None:
        """Wait until the rows are stored."""
        if threading.get_ident() == self._thread:  # A signal's handler has interrupted the call, so it makes another.
            self._request.first_attempt = False
            self._store()
        else:
            self._ended.wait(timeout)
        if self._response is None:
            raise self._with_count(Unavailable("an update ended before it was stored"))

    def abort(self) -> None:
        """Let nobody wait for it any more."""
        self._calls.connection.streams.discard(self)
        unsettled.discard(self)

    def _store(self) -> UpdateResponse:
        try:
            return self._calls.connection.retry(self._attempt)
        except EquiquantError as error:
            raise self._with_count(error) from None

    def _attempt(self) -> UpdateResponse:
        try:
            if self._response is None:
                self._response = self._calls.connection.ingestion.Update(self._request, metadata=self._calls.metadata())
        finally:
            self._request.first_attempt = False
        return self._response

    def _with_count(self, error: EquiquantError) -> EquiquantError:
        error.stored_rows = 0
        error.sent_rows = self._rows
        return error


def _fill_segment(segment: Segment, rows: Rows, time: float | Floats | None) -> None:
    fill_tensor(segment.rows, rows.values)
    segment.rows.names[:] = rows.names
    if isinstance(time, np.ndarray):
        fill_tensor(segment.timestamps, time)
    elif time is not None:
        segment.timestamp = time
    if rows.weights is not None:
        fill_tensor(segment.weights, rows.weights)
