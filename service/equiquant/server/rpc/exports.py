"""Puts a map's pins into its exported snapshot, and takes them out of an imported one."""

from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError

from equiquant import snapshot
from equiquant.server.registry import Entry, PinRow
from equiquant.server.registry.pins import StoredPin, decode_pin
from equiquant.server.rpc.pins import pin_to_message
from equiquant_api.checks import check_name
from equiquant_api.errors import Damaged, InvalidArgument
from equiquant_api.results import MapInfo
from equiquant_api.wire.convert import SOURCE
from equiquant_api.wire.v1.codebooks_pb2 import ExportedPins

ARRAY = "pins"


def with_pins(data: bytes, pins: Sequence[StoredPin]) -> bytes:
    """A damaged snapshot is given as it is, since its bytes may be all that is left of the map."""
    if not pins:
        return data
    try:
        info, arrays = snapshot.decode(data)
    except InvalidArgument:
        return data
    message = ExportedPins(pins=[pin_to_message(pin.row) for pin in pins], codebooks=[pin.data for pin in pins])
    content = np.frombuffer(message.SerializeToString(), np.uint8)
    return snapshot.encode(info, arrays.with_array(ARRAY, content), arrays.version)


def pins_in(data: bytes) -> list[StoredPin]:
    """The pins of an export, each checked against its map."""
    info, arrays = snapshot.decode(data)
    if ARRAY not in arrays:
        return []
    try:
        message = ExportedPins.FromString(arrays.take(ARRAY, np.uint8, None).tobytes())
    except DecodeError:
        message = ExportedPins()
    snapshot.require(0 < len(message.pins) == len(message.codebooks), "its pins cannot be read")
    pins = []
    for pin, codebooks in zip(message.pins, message.codebooks, strict=True):
        label = check_name("pin", pin.label)
        snapshot.require(_is_readable(info, codebooks), f"its pin {label} cannot be read")
        row = PinRow(check_name("pin", pin.uid), label, SOURCE.word(pin.source), pin.create_time.ToNanoseconds() / 1e9)
        pins.append(StoredPin(row, codebooks))
    return pins


def _is_readable(info: MapInfo, codebooks: bytes) -> bool:
    try:
        decode_pin(Entry(name="", uid="", known=info), "", codebooks)
    except Damaged:
        return False
    return True
