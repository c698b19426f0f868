"""Pins: codebooks from one moment, stored under a label and never changed."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache
from google.protobuf.message import DecodeError

from equiquant.kinds import Quantizer, quantizer_of
from equiquant.server.registry.storage import Storage
from equiquant.server.registry.stored import Entry
from equiquant.server.threads import Threads
from equiquant.store import PinRow
from equiquant_api.checks import Source, check_limit, check_name
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import AlreadyExists, Damaged, LimitExceeded, NotFound
from equiquant_api.limits import MAX_EXPORTED_PIN_BYTES, MIB
from equiquant_api.wire import convert
from equiquant_api.wire.v1.codebooks_pb2 import GetCodebooksResponse

CACHE_BYTES = 64 * MIB  # Room for a few thousand pins of the usual size.
CACHE_ENTRY_BYTES = 16_384  # What a quantizer's Python objects are charged, beside its arrays.
WITHOUT_PINS = "delete what is in the way, or export the map without its pins"


class CacheKey(NamedTuple):
    map_uid: str
    pin: PinRow
    map_has_names: bool
    """A map may get its names after the pin was made, and the quantizer must then know them."""


class StoredPin(NamedTuple):
    row: PinRow
    data: bytes


class Cached(NamedTuple):
    quantizer: Quantizer
    nbytes: int


class Pins:
    """A pin is stored as a `GetCodebooksResponse`. Each codebook's id serves as its checksum."""

    def __init__(self, storage: Storage, threads: Threads, max_pins: int) -> None:
        self._store = storage.store
        self._store_threads = storage.store_threads
        self._threads = threads
        self._max_pins = max_pins
        self._cache: LRUCache[CacheKey, Cached] = LRUCache(CACHE_BYTES, getsizeof=lambda cached: cached.nbytes)

    async def create(
        self, uid: str, label: str, source: Source, codebooks: Sequence[Codebook | None], request_id: str
    ) -> PinRow:
        """Pin codebooks to the map with this uid. The request's id becomes the pin's, by which a retry knows it."""
        data = await self._threads.run(_encode, codebooks)
        pin = PinRow(request_id, check_name("pin", label), source, time.time())
        holder = await self._store_threads.run(self._store.create_pin, uid, pin, data, self._max_pins)
        if holder.uid != request_id:
            raise AlreadyExists(f"the map has a pin {label!r}, and pins never change; choose another label")
        return holder

    async def for_export(self, entry: Entry) -> list[StoredPin]:
        """Every pin with its bytes. What an import would not take is refused now, while the map is still here."""
        pins = []
        nbytes = 0
        for pin in await self.all(entry):
            data = await self._store_threads.run(self._store.pin_data, entry.uid, pin)
            if data is None:  # It has just been deleted.
                continue
            nbytes += len(data)
            if nbytes > MAX_EXPORTED_PIN_BYTES:
                raise LimitExceeded(f"the pins take over {MAX_EXPORTED_PIN_BYTES // MIB} MiB; {WITHOUT_PINS}")
            try:
                await self._threads.run(decode_pin, entry, pin.label, data)
            except Damaged:
                raise Damaged(f"pin {pin.label!r} cannot be read; {WITHOUT_PINS}") from None
            pins.append(StoredPin(pin, data))
        return pins

    def check_count(self, count: int) -> None:
        check_limit("the pins of one map", count, self._max_pins)

    async def all(self, entry: Entry) -> list[PinRow]:
        return await self._store_threads.run(self._store.pins, entry.uid)

    async def newest(self, map_uids: Sequence[str], source: Source) -> dict[str, PinRow]:
        """Each map's newest pin of a source, by the map's uid."""
        return await self._store_threads.run(self._store.newest_pins, map_uids, source)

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
        if pin is None:
            raise _not_found(entry, label)
        key = CacheKey(entry.uid, pin, bool(entry.info.names))
        if key in self._cache:
            return self._cache[key].quantizer
        data = await self._store_threads.run(self._store.pin_data, entry.uid, pin)
        if data is None:
            raise _not_found(entry, label)
        quantizer = await self._threads.run(decode_pin, entry, label, data)
        nbytes = 2 * len(data) + CACHE_ENTRY_BYTES  # The codebooks, and the quantizer's own arrangement of them.
        if nbytes <= CACHE_BYTES:
            self._cache[key] = Cached(quantizer, nbytes)
        return quantizer

    async def _find(self, entry: Entry, label: str) -> PinRow | None:
        return await self._store_threads.run(self._store.pin, entry.uid, check_name("pin", label))


def _encode(codebooks: Sequence[Codebook | None]) -> bytes:
    return GetCodebooksResponse(codebooks=map(convert.codebook_to_message, codebooks)).SerializeToString()


def decode_pin(entry: Entry, label: str, data: bytes) -> Quantizer:
    """The quantizer of a stored pin, provided that every codebook is there and has its id."""
    options = entry.info.options
    columns = options.columns if options.kind == "scalar" else 1
    try:
        messages = GetCodebooksResponse.FromString(data).codebooks
        codebooks = convert.codebooks_from_messages(messages, {})
        intact = all(book is None or book.id == sent.id for book, sent in zip(codebooks, messages, strict=True))
        if intact and len(messages) == columns:
            return quantizer_of(entry.info.row_format, codebooks)
    except (DecodeError, ValueError):
        pass
    raise Damaged(f"pin {label!r} of map {entry.name!r} cannot be read, and its bytes are kept; restore a backup")


def _not_found(entry: Entry, label: str) -> NotFound:
    return NotFound(f"map {entry.name!r} has no pin {label!r}; list its pins")
