"""`MapService`: creating, listing, combining and moving maps."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import IO

from equiquant import kinds
from equiquant.scalar import ScalarMap
from equiquant.server.registry import Entry, Pins, Registry
from equiquant.server.rpc.exports import pins_in, with_pins
from equiquant.server.rpc.inbox import Inbox
from equiquant.server.rpc.requests import given_or_random, scalar_only, spooled, uploaded_snapshot
from equiquant.server.threads import Threads
from equiquant_api.checks import Channel, check_labels, check_name
from equiquant_api.errors import Damaged
from equiquant_api.limits import CHUNK_BYTES
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import to_chunks
from equiquant_api.wire.v1 import maps_pb2 as pb

MAX_PAGE = 1000  # Maps. A page also ends once it passes a chunk's size, since a map may have thousands of names.


class MapService:
    def __init__(self, registry: Registry, pins: Pins, threads: Threads) -> None:
        self._pins = pins
        self._registry = registry
        self._threads = threads
        self._transfers = asyncio.Semaphore(2)  # Bounds the memory of maps and pins on their way in or out.

    async def CreateMap(self, request: pb.CreateMapRequest, _: object) -> pb.CreateMapResponse:
        options = convert.options_from_map(request.map)
        labels = check_labels(request.map.labels)
        request_id = given_or_random(request.request_id)

        def make() -> kinds.Model:
            model = kinds.from_options(options)
            model.set_labels(labels)
            return model

        entry = await self._registry.create(request.map.name, make, request_id, request.exist_ok)
        return pb.CreateMapResponse(map=_message(entry))

    async def GetMap(self, request: pb.GetMapRequest, _: object) -> pb.GetMapResponse:
        entry = await self._registry.entry(request.map.name, request.map.uid)
        return pb.GetMapResponse(map=_message(entry))

    async def ListMaps(self, request: pb.ListMapsRequest, _: object) -> pb.ListMapsResponse:
        after = request.page_token and check_name("page", request.page_token)
        prefix = request.prefix and check_name("prefix", request.prefix)
        wanted = check_labels(request.labels).items()
        limit = min(request.page_size or MAX_PAGE, MAX_PAGE)
        entries = await self._registry.entries(max(after, _just_before(prefix)), limit)
        page = pb.ListMapsResponse()
        size = 0
        for looked_at, entry in enumerate(entries, 1):
            if not entry.name.startswith(prefix):
                break
            if wanted <= (entry.known.labels if entry.known else {}).items():
                message = _message(entry)
                page.maps.append(message)
                size += message.ByteSize()
            if size > CHUNK_BYTES or looked_at == limit:
                page.next_page_token = entry.name
                break
        return page

    async def SetLabels(self, request: pb.SetLabelsRequest, _: object) -> pb.SetLabelsResponse:
        labels = check_labels(request.labels)
        request_id = given_or_random(request.request_id)
        live = await self._registry.writing(request.map.name, request.map.uid)
        await live.change(request_id, lambda model: model.set_labels(labels))
        return pb.SetLabelsResponse()

    async def DeleteMap(self, request: pb.DeleteMapRequest, _: object) -> pb.DeleteMapResponse:
        await self._registry.delete(request.map.name, request.map.uid)
        return pb.DeleteMapResponse()

    async def ResetChannel(self, request: pb.ResetChannelRequest, _: object) -> pb.ResetChannelResponse:
        channel = convert.CHANNEL.word(request.channel)
        request_id = given_or_random(request.request_id)
        live = await self._registry.writing(request.map.name, request.map.uid)
        await live.change(request_id, lambda model: model.reset(channel), replaces=channel)
        return pb.ResetChannelResponse()

    async def CopyChannel(self, requests: Inbox[pb.CopyChannelRequest], _: object) -> pb.CopyChannelResponse:
        first = await requests.first()
        channel = convert.CHANNEL.word(first.channel)
        copy = partial(ScalarMap.copy_channel, channel=channel)
        await self._combine(first, requests, "copy_channel", copy, replaces=channel)
        return pb.CopyChannelResponse()

    async def MergeMap(self, requests: Inbox[pb.MergeMapRequest], _: object) -> pb.MergeMapResponse:
        await self._combine(await requests.first(), requests, "merge", ScalarMap.merge)
        return pb.MergeMapResponse()

    async def ImportMap(self, requests: Inbox[pb.ImportMapRequest], _: object) -> pb.ImportMapResponse:
        first = await requests.first()
        name = check_name("map", first.name)
        request_id = given_or_random(first.request_id)
        async with uploaded_snapshot(requests) as read:
            async with self._transfers:
                pins = await self._threads.run(lambda: pins_in(read()))
            self._pins.check_count(len(pins))
            entry = await self._registry.create(name, lambda: kinds.from_bytes(read()), request_id, pins=pins)
        return pb.ImportMapResponse(map=_message(entry))

    async def ExportMap(self, request: pb.ExportMapRequest, _: object) -> AsyncIterator[pb.ExportMapResponse]:
        entry = await self._registry.entry(request.map.name, request.map.uid)
        with await self._spool_export(entry, request.without_pins) as file:
            for chunk in to_chunks(file):
                yield pb.ExportMapResponse(chunk=chunk)

    async def Backup(self, request: pb.BackupRequest, _: object) -> AsyncIterator[pb.BackupResponse]:
        backup = await self._registry.back_up()
        with backup.file:
            for chunk in to_chunks(backup.file):
                yield pb.BackupResponse(chunk=chunk)
        if backup.left_out:
            count = len(backup.left_out)
            raise Damaged(f"the backup holds all but {count:,} damaged: {', '.join(backup.left_out)}")

    async def _spool_export(self, entry: Entry, without_pins: bool) -> IO[bytes]:
        async with self._transfers:
            # Without its options a map's pins mean nothing, but its bytes can still be saved.
            pins = [] if without_pins or not entry.known else await self._pins.for_export(entry)
            return await self._registry.export(entry.name, entry.uid, lambda data: spooled(with_pins(data, pins)))

    async def _combine(
        self,
        first: pb.MergeMapRequest | pb.CopyChannelRequest,
        requests: Inbox[pb.MergeMapRequest] | Inbox[pb.CopyChannelRequest],
        verb: str,
        combine: Callable[[ScalarMap, ScalarMap], None],
        replaces: Channel | None = None,
    ) -> None:
        """Receive another scalar map, and change the named one by it."""
        request_id = given_or_random(first.request_id)
        async with uploaded_snapshot(requests) as read, self._transfers:
            other = scalar_only(await self._threads.run(lambda: kinds.from_bytes(read())), verb)
            live = await self._registry.writing(first.map.name, first.map.uid)
            await live.change(request_id, lambda model: combine(scalar_only(model, verb), other), replaces)


def _message(entry: Entry) -> pb.Map:
    return convert.info_to_map(entry.name, entry.uid, entry.known)


def _just_before(prefix: str) -> str:
    """A text after which the names with this prefix come first. "~" sorts after every character of a name."""
    return prefix and f"{prefix[:-1]}{chr(ord(prefix[-1]) - 1)}~"
