"""`PinService`: codebooks kept under a label."""

from google.protobuf.timestamp_pb2 import Timestamp

from equiquant.server.registry import PinRow, Pins, Registry
from equiquant.server.rpc.requests import given_or_random
from equiquant.server.rpc.views import quantizer_in
from equiquant.server.threads import Threads
from equiquant_api.checks import check_name
from equiquant_api.wire.convert import SOURCE
from equiquant_api.wire.v1 import codebooks_pb2 as pb


class PinService:
    def __init__(self, registry: Registry, pins: Pins, threads: Threads) -> None:
        self._registry = registry
        self._pins = pins
        self._threads = threads

    async def CreatePin(self, request: pb.CreatePinRequest, _: object) -> pb.CreatePinResponse:
        label = check_name("pin", request.label)
        request_id = given_or_random(request.request_id)
        live = await self._registry.reading(request.map.name, request.map.uid, latest=True)
        model = await live.readers.model()
        quantizer = await self._threads.run(quantizer_in, model, request.view)
        if model is live.model:  # A stand-in is stored already.
            await live.flush()  # A pin never describes samples that a crash could still take back.
        source = SOURCE.word(request.view.source)
        pin = await self._pins.create(live.row.uid, label, source, quantizer.codebooks, request_id)
        return pb.CreatePinResponse(pin=pin_to_message(pin))

    async def ListPins(self, request: pb.ListPinsRequest, _: object) -> pb.ListPinsResponse:
        entry = await self._registry.entry(request.map.name, request.map.uid)
        return pb.ListPinsResponse(pins=map(pin_to_message, await self._pins.all(entry)))

    async def DeletePin(self, request: pb.DeletePinRequest, _: object) -> pb.DeletePinResponse:
        entry = await self._registry.entry(request.map.name, request.map.uid)
        await self._pins.delete(entry, request.label, request.uid)
        return pb.DeletePinResponse()


def pin_to_message(pin: PinRow) -> pb.Pin:
    return pb.Pin(
        uid=pin.uid,
        label=pin.label,
        source=SOURCE.number(pin.source),
        create_time=Timestamp(seconds=int(pin.created_at), nanos=int(pin.created_at % 1 * 1e9)),
    )
