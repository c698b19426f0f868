"""The call behind `denoise_stream`."""

from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.samples import Samples
from equiquant_api.verbs import Denoising
from equiquant_api.wire.chunks import join_responses
from equiquant_api.wire.tensors import fill_tensor, from_tensor, split_rows
from equiquant_api.wire.v1.codebooks_pb2 import DenoiseStreamRequest, DenoiseStreamResponse
from equiquant_client.calls import MapCalls

# A new call starts this long before the last clean row, so that the denoiser has settled by then. The bounds are in
# rows: a slow waveform has long frames, and a fast one has many.
CONTEXT_SECONDS = 4
LEAST_CONTEXT = 4096
MOST_CONTEXT = 1 << 18


class DenoisingCall(Denoising):
    """Sends rows and waits for their answer, on one call. If that is cut, another takes over from the rows it kept."""

    def __init__(self, calls: MapCalls, check: Callable[[Samples], Array], sample_rate: float | None) -> None:
        self._calls = calls
        self._check = check
        self._lags = sample_rate is not None
        self._context = int(np.clip(CONTEXT_SECONDS * sample_rate, LEAST_CONTEXT, MOST_CONTEXT)) if sample_rate else 0
        self._kept: deque[Array] = deque()  # The last pieces, of which the last `_unsent` are new to the present call.
        self._unsent = 0
        # Positions in the stream.
        self._first_kept = 0
        self._given = 0
        self._answered = 0  # On the present call.
        self._call: Any = None
        self._requests: SimpleQueue[DenoiseStreamRequest | None] = SimpleQueue()
        self._responses: Iterator[DenoiseStreamResponse] = iter(())
        self._clean: list[Array] = []

    def push(self, samples: Samples) -> Array:
        rows = self._check(samples)
        for piece in split_rows(rows):
            self._kept.append(piece.copy())  # The caller may fill its buffer again.
            self._unsent += 1
            self._exchange(last=False)
            self._forget()
        return self._take().reshape(-1, *rows.shape[1:])

    def finish(self) -> Array:
        if not (self._lags and self._kept):
            return np.empty(0)
        self._exchange(last=True)
        return self._take().reshape(-1, *self._kept[-1].shape[1:])

    def close(self) -> None:
        """Hang up, whether or not the stream is finished."""
        if self._call:
            self._requests.put(None)
            self._call.cancel()
            self._call = None

    def _exchange(self, last: bool) -> None:
        def attempt() -> None:
            try:
                self._send_unsent()
                if last:
                    self._requests.put(None)
                    for response in self._responses:
                        self._receive(response)
            except grpc.RpcError:
                self.close()
                raise

        self._calls.connection.retry(attempt)

    def _send_unsent(self) -> None:
        request = DenoiseStreamRequest()
        if self._call is None:
            self._open()
            request = DenoiseStreamRequest(map=self._calls.ref, position=self._first_kept)
        while self._unsent:
            fill_tensor(request.samples, self._kept[-self._unsent])
            self._requests.put(request)
            self._receive(next(self._responses))
            self._unsent -= 1
            request = DenoiseStreamRequest()

    def _open(self) -> None:
        metadata = self._calls.metadata()
        self._requests = SimpleQueue()
        self._call = self._calls.connection.codebooks.DenoiseStream(iter(self._requests.get, None), metadata=metadata)
        self._responses = join_responses(self._call)
        self._unsent = len(self._kept)
        self._answered = self._first_kept

    def _receive(self, response: DenoiseStreamResponse) -> None:
        """Keep the rows that no earlier call has given."""
        rows = from_tensor(response.values)
        self._clean.append(rows[max(self._given - self._answered, 0) :].reshape(-1))
        self._answered += len(rows)
        self._given = max(self._given, self._answered)

    def _forget(self) -> None:
        while self._kept and self._first_kept + len(self._kept[0]) <= self._given - self._context:
            self._first_kept += len(self._kept.popleft())

    def _take(self) -> Array:
        clean = np.concatenate(self._clean)
        self._clean = []
        return clean
