"""Reads the reference of a GetDrift call: a pin, or codebooks that come with the requests."""

from equiquant.server.registry import Pins, Registry
from equiquant.server.rpc.inbox import Inbox
from equiquant_api.checks import SOURCES, Source, check_choice, check_limit
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_COLUMNS, MAX_STATE_BYTES
from equiquant_api.wire import convert
from equiquant_api.wire.v1 import codebooks_pb2 as pb

Books = list[Codebook | None]


async def read_reference(
    registry: Registry, pins: Pins, first: pb.GetDriftRequest, requests: Inbox[pb.GetDriftRequest]
) -> tuple[Books, Source]:
    """The reference's codebooks, and the source to compare with them. `requests` include the first."""
    source = convert.SOURCE.given(first.source)
    sent = await _sent_codebooks(requests)
    if bool(first.pin) == bool(sent):
        raise InvalidArgument("give either a `pin` or `codebooks` as the reference")
    if sent:
        return sent, source or "observed"
    entry = await registry.entry(first.map.name, first.map.uid)
    pinned = await pins.quantizer(entry, first.pin)
    own_source = next((pin.source for pin in await pins.all(entry) if pin.label == first.pin), "observed")
    return list(pinned.codebooks), source or check_choice("source", own_source, SOURCES)


async def _sent_codebooks(requests: Inbox[pb.GetDriftRequest]) -> Books:
    books: Books = []
    size = 0
    async for request in requests:
        size += request.ByteSize()
        check_limit("the reference, in bytes", size, MAX_STATE_BYTES)
        check_limit("the reference's codebooks", len(books) + len(request.codebooks), MAX_COLUMNS)
        try:
            books += [convert.codebook_from_message(sent) if sent.values else None for sent in request.codebooks]
        except ValueError:
            raise InvalidArgument("a codebook's values do not fit its probabilities; fetch it again") from None
    return books
