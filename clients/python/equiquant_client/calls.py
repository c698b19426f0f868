"""The calls about one map on a server. Each is tried until it is answered."""

import io
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.checks import Method, Objective, Source, check_levels, check_limit, check_name
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import CHUNK_BYTES, LEVELS_SERVED, MAX_MESSAGE_BYTES, MAX_SNAPSHOT_BYTES
from equiquant_api.options import Options
from equiquant_api.results import Drift, Quantized
from equiquant_api.samples import as_numbers
from equiquant_api.verbs import MapOrBytes, snapshot_of
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import join_responses, to_chunks
from equiquant_api.wire.tensors import fill_tensor, from_tensor, split_rows
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_api.wire.v1.maps_pb2 import CopyChannelRequest, ImportMapRequest, MergeMapRequest
from equiquant_api.wire.v1.types_pb2 import MapRef
from equiquant_client.connection import Connection

Upload = CopyChannelRequest | ImportMapRequest | MergeMapRequest
Stub = Any  # One method of a generated gRPC stub.

# So many values travel in a plain call. With the widest type, times, weights or distances, they take about 2 MiB.
SMALL_BATCH_VALUES = 65_536
SMALL_CODEBOOK_NUMBERS = 65_536  # Codebooks of so many numbers fit a response beside the codes of such a batch.


class MapCalls:
    """Each method makes calls of one shape, and names the map in their metadata, by which a proxy routes them."""

    def __init__(self, connection: Connection, ref: MapRef) -> None:
        self.connection = connection
        self.ref = ref
        self._held: dict[str, Codebook] = {}  # The latest codebooks by id, which the server need not send again.

    def unary(self, stub: Stub, request: Any) -> Any:
        """One request, and one response."""
        return self.connection.call(stub, request, self.ref.name)

    def chunked(self, stub: Stub, request: Any) -> Any:
        """One request, and one response that may come in chunks."""
        return self._responses(stub, lambda: request)[0]

    def streamed(self, stub: Stub, request: Any) -> list[Any]:
        """One request, and many responses, each of which fits a message."""
        return self.connection.retry(lambda: list(stub(request, metadata=self.metadata())))

    def by_rows(self, stub: Stub, first: Any, field: str, rows: Array) -> list[Any]:
        """Send rows in as many requests as they need, in the tensor `field`. Each request gets one response."""

        def requests() -> Iterator[Any]:
            for index, piece in enumerate(split_rows(rows)):
                request = type(first)() if index else first
                fill_tensor(getattr(request, field), piece)
                yield request

        return self._responses(stub, requests)

    def upload(self, stub: Stub, first: Upload, source: MapOrBytes) -> Any:
        """Send a request that says what is to be done, and then a snapshot in chunks."""
        snapshot = snapshot_of(source)
        check_limit("the snapshot, in bytes", len(snapshot), MAX_SNAPSHOT_BYTES)
        first.request_id = uuid.uuid4().hex

        def requests() -> Iterator[Upload]:
            yield first
            for chunk in to_chunks(io.BytesIO(snapshot)):
                yield type(first)(chunk=chunk)

        return self.connection.retry(lambda: stub(requests(), metadata=self.metadata()))

    def drift(self, first: pb.GetDriftRequest, books: Sequence[Codebook | None]) -> tuple[Drift, ...]:
        """Send a request, and then any codebooks, in as many requests as they need."""
        requests = [first]
        size = 0
        for message in map(convert.codebook_to_message, books):
            check_limit("a codebook that is not pinned, in bytes", message.ByteSize(), MAX_MESSAGE_BYTES - CHUNK_BYTES)
            if size >= CHUNK_BYTES // 2:
                requests.append(pb.GetDriftRequest())
                size = 0
            requests[-1].codebooks.append(message)
            size += message.ByteSize()
        stub = self.connection.codebooks.GetDrift
        response = self.connection.retry(lambda: stub(iter(requests), metadata=self.metadata()))
        return tuple(map(convert.drift_from_message, response.columns))

    def codebooks(self, view: pb.View) -> tuple[Any, ...]:
        """All the codebooks of a view, of whichever kind the map has."""
        held = self._held
        request = pb.GetCodebooksRequest(map=self.ref, view=view, known_ids=held)
        return self._hold(self.chunked(self.connection.codebooks.GetCodebooks, request), held)

    def quantize(self, view: pb.View, options: Options, rows: Array, distances: bool = False) -> Quantized:
        held = self._held
        first = pb.QuantizeRequest(map=self.ref, view=view, known_ids=held, distances=distances)
        if rows.size <= SMALL_BATCH_VALUES and _codebook_numbers(options) <= SMALL_CODEBOOK_NUMBERS:
            request = pb.QuantizeBatchRequest(batch=first)
            fill_tensor(request.batch.samples, rows)
            responses = [self.unary(self.connection.codebooks.QuantizeBatch, request).batch]
        else:
            responses = self.by_rows(self.connection.codebooks.Quantize, first, "samples", rows)
        return Quantized(
            codes=joined(responses, "codes"),
            codebooks=self._hold(responses[0], held),
            distances=joined(responses, "distances") if distances else None,
            complex=rows.dtype.kind == "c",
        )

    def metadata(self) -> tuple[tuple[str, str], ...]:
        return self.connection.metadata(self.ref.name)

    def _responses(self, stub: Stub, make_requests: Callable[[], Any]) -> list[Any]:
        return self.connection.retry(lambda: list(join_responses(stub(make_requests(), metadata=self.metadata()))))

    def _hold(
        self, response: pb.GetCodebooksResponse | pb.QuantizeResponse, held: dict[str, Codebook]
    ) -> tuple[Codebook | None, ...]:
        """`held` is what the request said was known. Another thread may have replaced `_held` since."""
        books = convert.codebooks_from_messages(response.codebooks, held)
        self._held = {sent.id: book for sent, book in zip(response.codebooks, books, strict=True) if book}
        return books


def view_of(
    source: Source | None,
    method: Method | None = None,
    objective: Objective | None = None,
    pin: str | None = None,
    levels: int | None = None,
) -> pb.View:
    """The message that chooses among a map's codebooks."""
    return pb.View(
        source=convert.SOURCE.number(source),
        method=convert.METHOD.number(method),
        objective=convert.OBJECTIVE.number(objective),
        pin="" if pin is None else check_name("pin", pin),
        levels=None if levels is None else check_levels(levels),
        heeds_penalties_and_metric=True,
    )


def joined(responses: list[Any], field: str) -> Array:
    """The tensors in one field of the responses, end to end."""
    return np.concatenate([from_tensor(getattr(response, field)) for response in responses])


def one_number(value: float, what: str) -> float:
    """Check a number before protobuf does, whose error would not name it."""
    number = as_numbers(value, what)
    if number.ndim:
        raise InvalidArgument(f"{what} must be one number, got {value!r:.80}")
    return float(number)


def _codebook_numbers(options: Options) -> int:
    """The most numbers in the codebooks of any view of a map."""
    if options.kind == "vector":
        return options.units * (options.dim + 2)  # Each unit has a probability, and perhaps a penalty.
    return options.columns * max(options.levels, LEVELS_SERVED) * 3  # A value, a probability and a threshold.
