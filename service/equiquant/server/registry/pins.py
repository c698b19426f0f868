"""Pins: codebooks from one moment, stored under a label and never changed."""

import time
from collections.abc import Sequence

from cachetools import LRUCache
from google.protobuf.message import DecodeError

from equiquant.kinds import Quantizer, quantizer_of
from equiquant.server.registry.registry import Entry, Registry
from equiquant.server.threads import Threads
from equiquant.store import PinRow
from equiquant_api.checks import Source, check_name
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import AlreadyExists, Damaged, NotFound
from equiquant_api.limits import MIB
from equiquant_api.wire import convert
from equiquant_api.wire.v1.codebooks_pb2 import GetCodebooksResponse

CACHE_BYTES = 64 * MIB
CACHE_ENTRY_BYTES = 16_384


class Pins:
    """A pin is stored as a `GetCodebooksResponse`. Each codebook's id serves as its checksum."""

    def __init__(self, registry: Registry, threads: Threads, max_pins: int) -> None:
        self._store, self._store_threads = registry.store, registry.store_threads
        self._threads, self._max_pins = threads, max_pins
        self._cache: LRUCache[tuple[str, PinRow | None, bool], tuple[Quantizer, int]] = LRUCache(
            CACHE_BYTES, lambda item: item[1]
        )

    async def create(
        self, uid: str, label: str, source: Source, codebooks: Sequence[Codebook | None], request_id: str
    ) -> PinRow:
        data = await self._threads.run(_encode, codebooks)
        pin = PinRow(request_id, check_name("pin", label), source, time.time())
        holder = await self._store_threads.run(self._store.create_pin, uid, pin, data, self._max_pins)
        if holder.uid != request_id:
            raise AlreadyExists(f"the map has a pin {label!r}, and pins never change; choose another label")
        return holder

    async def all(self, entry: Entry) -> list[PinRow]:
        return await self._store_threads.run(self._store.pins, entry.uid)

    async def delete(self, entry: Entry, label: str, uid: str) -> None:
        """With a `uid`, only that pin is deleted, and it may have gone already."""
        pin = await self._find(entry, label)
        if pin and uid in ("", pin.uid):
            await self._store_threads.run(self._store.delete_pin, entry.uid, pin)
        elif not uid:
            raise _not_found(entry, label)

    async def quantizer(self, entry: Entry, label: str) -> Quantizer:
        """The store is asked each time, since another node may have deleted the pin or reused its label."""
        pin = await self._find(entry, label)
        key = entry.uid, pin, bool(entry.info.names)  # A map may get its names after the pin was made.
        if cached := self._cache.get(key):
            return cached[0]
        data = await self._store_threads.run(self._store.pin_data, entry.uid, pin) if pin else None
        if pin is None or data is None:
            raise _not_found(entry, label)
        quantizer = await self._threads.run(_decode, entry, label, data)
        if (size := 2 * len(data) + CACHE_ENTRY_BYTES) <= CACHE_BYTES:
            self._cache[key] = quantizer, size
        return quantizer

    async def _find(self, entry: Entry, label: str) -> PinRow | None:
        return await self._store_threads.run(self._store.pin, entry.uid, check_name("pin", label))


def _encode(codebooks: Sequence[Codebook | None]) -> bytes:
    return GetCodebooksResponse(codebooks=map(convert.codebook_to_message, codebooks)).SerializeToString()


def _decode(entry: Entry, label: str, data: bytes) -> Quantizer:
    options = entry.info.options
    try:
        messages = GetCodebooksResponse.FromString(data).codebooks
        codebooks = convert.codebooks_from_messages(messages, {})
        whole = len(messages) == getattr(options, "columns", 1)
        if whole and all(book is None or book.id == sent.id for book, sent in zip(codebooks, messages, strict=True)):
            return quantizer_of(entry.info.row_format, codebooks)
    except (DecodeError, ValueError):
        pass
    raise Damaged(f"pin {label!r} of map {entry.name!r} cannot be read, and its bytes are kept; restore a backup")


def _not_found(entry: Entry, label: str) -> NotFound:
    return NotFound(f"map {entry.name!r} has no pin {label!r}; list its pins")
