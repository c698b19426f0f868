"""The one way from an ingest request into a map, which live requests and the journal's replay both take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from equiquant.kinds import Model
from equiquant.server.registry.batches import Batch
from equiquant_api.arrays import Array
from equiquant_api.checks import check_limit
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_SEGMENTS
from equiquant_api.results import Learned
from equiquant_api.weighing import batch_time, batch_weights
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.tensors import from_tensor, rows_from_tensor
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest, Segment


class Delivery(NamedTuple):
    """A request, with all else that decides what a map learns from it."""

    request: IngestRequest
    sender: str
    """As for a `Batch`."""
    arrived_at: float
    """In Unix seconds. It is the time of segments that have none, and the clock by which the others' are checked."""


def batches_of(delivery: Delivery, model: Model) -> Iterator[Batch]:
    """Each segment is checked as the map will find it, since an earlier one may name the columns."""
    segments = delivery.request.segments
    check_limit("segments in one request", len(segments), MAX_SEGMENTS)
    row_format = model.row_format
    for segment in segments:
        channel = CHANNEL.word(segment.channel)
        rows = row_format.read(rows_from_tensor(segment.rows))
        row_format = row_format.remembering(rows)
        joined = segment.batch_rows[:]
        if joined and sum(joined) != len(rows.values):
            raise InvalidArgument(f"`batch_rows` must add up to the segment's {len(rows.values):,} rows")
        timestamp = batch_time(model.options, _time_of(segment), len(rows.values), now=delivery.arrived_at)
        if segment.HasField("weights"):
            weights = batch_weights(model.options, rows, from_tensor(segment.weights), len(rows.values))
            rows = rows._replace(weights=weights)
        yield Batch(rows, channel, timestamp, joined, delivery.sender)


def teach(model: Model, batches: Sequence[Batch]) -> Learned:
    """Learn a delivery's batches."""
    counts = [model.update_checked(batch.sender, batch.rows, batch.channel, batch.timestamp) for batch in batches]
    return Learned(learned=sum(each.learned for each in counts), skipped=sum(each.skipped for each in counts))


def _time_of(segment: Segment) -> float | Array | None:
    if segment.HasField("timestamps"):
        if segment.HasField("timestamp"):
            raise InvalidArgument("a segment has either a `timestamp` or `timestamps`, not both")
        return from_tensor(segment.timestamps)
    return segment.timestamp if segment.HasField("timestamp") else None
