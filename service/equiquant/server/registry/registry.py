"""Finds maps by name, loads them, and takes them from other nodes."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple
from weakref import WeakValueDictionary

import pydantic

from equiquant import kinds
from equiquant.kinds import Model
from equiquant.server.registry.committer import CommitListener, Committer
from equiquant.server.registry.files import Files
from equiquant.server.registry.live import LiveMap
from equiquant.server.registry.memory import Memory
from equiquant.server.registry.producers import Producers
from equiquant.server.settings import Settings
from equiquant.server.threads import BulkThreads, Threads, give_way
from equiquant.store import FileKey, FileRow, MapRow, ProducerRow, Store, back_up
from equiquant_api.checks import check_name
from equiquant_api.errors import AlreadyExists, Damaged, InvalidArgument, LimitExceeded, NotFound, Unavailable
from equiquant_api.limits import MIB
from equiquant_api.options import Options, satisfies
from equiquant_api.results import MapInfo

log = logging.getLogger(__name__)

# How long a node answers from memory before it asks a shared store whether another node has moved on.
TRUST_SECONDS = 0.9
EXPIRY_SECONDS = 3600  # Between sweeps for expired producers and files, whose lives are counted in days.
LEARNING_THREADS = 32  # How many maps can learn at once. Threads start only as they are needed.
UID_DIGITS = 32  # 128 bits, as in a UUID.


class Entry(NamedTuple):
    """What is known of a map without loading it."""

    name: str
    uid: str
    known: MapInfo | None
    """None if the stored text is damaged. Such a map can still be listed and deleted."""

    @property
    def info(self) -> MapInfo:
        if self.known is None:
            raise Damaged(f"the stored options of map {self.name!r} cannot be read; delete it, or restore a backup")
        return self.known


class Registry:
    """The way to every map. Where a method takes a `uid`, an empty one stands for whichever map has the name."""

    def __init__(self, store: Store, settings: Settings, on_commit: CommitListener) -> None:
        self.store = store
        self.store_threads = Threads(store.connections, "store")
        self.memory = Memory(settings.memory_mib * MIB)
        self.on_use: Callable[[LiveMap], None] = lambda live: None
        """Called whenever a call reads or writes a map."""
        self.on_unload: Callable[[LiveMap], None] = lambda live: None
        self._settings = settings
        self._committer = Committer(store, self.store_threads, on_commit)
        self._learning_threads = BulkThreads(LEARNING_THREADS, "learn")
        self._backup_thread = Threads(1, "backup", give_way)
        self._loading = asyncio.Semaphore(2)  # Bounds the memory of snapshots on their way in or out.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._closed = False

    async def create(self, name: str, make: Callable[[], Model], request_id: str, exist_ok: bool = False) -> Entry:
        """Store the map that `make` returns. Its uid derives from the request's id, by which a retry knows it."""
        uid = hashlib.sha256(f"{check_name('map', name)}/{request_id}".encode()).hexdigest()[:UID_DIGITS]
        async with self._lock(name), self._loading:
            model = await self._learning_threads.run(make)
            row = MapRow(uid, name, model.info().model_dump_json())
            holder = await self.store_threads.run(self.store.get, name) or await self._insert(row, model)
        entry = self._entry(holder or row)
        if entry.uid == uid or (exist_ok and satisfies(entry.info.options, model.options)):
            return entry
        raise _already_exists(entry, wanted=model.options)

    async def entry(self, name: str, uid: str = "") -> Entry:
        return self._entry(await self._row(name, uid))

    async def entries(self, after: str, limit: int) -> list[Entry]:
        """The first maps whose names sort after `after`."""
        return [self._entry(row) for row in await self.store_threads.run(self.store.page, after, limit)]

    async def delete(self, name: str, uid: str = "") -> None:
        async def delete() -> None:
            async with self._lock(name):
                row = await self._row(name, uid)
                await self.store_threads.run(self.store.delete, row.uid)
                self._unload(name, _not_found(name))
                log.info("deleted a map", extra={"map": name})

        await asyncio.shield(delete())  # Once the store has lost the map, memory must lose it too.

    async def reading(self, name: str, uid: str = "", *, latest: bool = False) -> LiveMap:
        """The map as it is, or as another node stored it under a second ago; with `latest`, just now."""
        self._learning_threads.note_question()
        return await self._acquire(name, uid, write=False, trust_seconds=0 if latest else TRUST_SECONDS)

    async def writing(self, name: str, uid: str = "") -> LiveMap:
        """The map, taken from whichever node had it."""
        return await self._acquire(name, uid, write=True, trust_seconds=TRUST_SECONDS)

    async def export(self, name: str, uid: str, sink: IO[bytes]) -> None:
        """Write the stored snapshot, once it is up to date. A damaged map has one too."""
        if live := self.memory.maps.get(name):
            await live.flush()
        row = await self._row(name, uid)
        async with self._loading:
            _, snapshot = await self.store_threads.run(self.store.load, row.uid)
            await self._learning_threads.run(sink.write, snapshot)

    async def producers(self, name: str, uid: str, prefix: str) -> list[ProducerRow]:
        row = await self._row(name, uid)
        return await self.store_threads.run(self.store.named_producers, row.uid, prefix)

    async def file(self, name: str, uid: str, key: FileKey) -> FileRow:
        """A pushed file's stored record, which is empty if the map does not know the file."""
        row = await self._row(name, uid)
        return await self.store_threads.run(self.store.file, row.uid, key) or FileRow(*key)

    async def back_up(self) -> IO[bytes]:
        """A SQLite store with all that has been learned, in a file that goes when it is closed or dropped."""

        async def flush(live: LiveMap) -> None:
            with suppress(NotFound):
                await live.flush()

        await asyncio.gather(*(flush(live) for live in self.memory.maps.values() if not live.idle))
        return await self._backup_thread.run(back_up, self.store)

    async def keep_expiring(self) -> None:
        """Forget the producers and files that have been idle too long. Runs until cancelled."""
        while True:
            with suppress(Unavailable):
                await self.store_threads.run(self.store.expire, time.time())
            await asyncio.sleep(EXPIRY_SECONDS)

    async def close(self) -> None:
        """Store every map, and end its streams."""
        self._closed = True
        await asyncio.gather(*(live.retire("the server is stopping") for live in self.memory.maps.values()))

    async def _insert(self, row: MapRow, model: Model) -> MapRow | None:
        """Store a new map and keep it loaded, or return the one that another node has just given its name."""
        async with self.memory.room_for(model.options):
            snapshot = await self._learning_threads.run(model.to_bytes)
            asked = time.monotonic()
            holder = await self.store_threads.run(self.store.create, row, snapshot, self._settings.max_maps)
            if holder is None:
                log.info("created a map", extra={"map": row.name})
                self.on_use(self._admit(row, model, asked, owned=True))
            return holder

    async def _acquire(self, name: str, uid: str, *, write: bool, trust_seconds: float) -> LiveMap:
        """The loaded map, if the store has vouched for it within `trust_seconds`. Otherwise ask the store."""
        since = time.monotonic() - trust_seconds

        def usable() -> LiveMap | None:
            live = self.memory.use(name)
            if live is None or uid not in ("", live.row.uid) or (write and not live.owned):
                return None
            return live if live.confirmed_at >= since or not self.store.shared else None

        live = usable()
        if live is None:
            async with self._lock(name):
                live = usable() or await self._refresh(name, uid, write)
        self.on_use(live)
        return live

    async def _refresh(self, name: str, uid: str, write: bool) -> LiveMap:
        """Ask the store about the map, take it if need be, and load it unless memory has it right."""
        asked = time.monotonic()
        row = await self._row(name, uid)
        live = self._loaded(row)
        if write and not (live and live.owned):
            row = await self.store_threads.run(self.store.take, row.uid)
            live = self._loaded(row)
            if live:
                live.row = row
                live.owned = True
        if live:
            live.confirmed_at = max(live.confirmed_at, asked)
            return live
        self._unload(name, Unavailable(f"map {name!r} was taken by another node; try again"))
        async with self._loading, self.memory.room_for(self._entry(row).info.options):
            stored, snapshot = await self.store_threads.run(self.store.load, row.uid)
            model = await self._learning_threads.run(_restore, name, snapshot)
            return self._admit(stored._replace(epoch=row.epoch), model, asked, owned=write)

    def _admit(self, row: MapRow, model: Model, confirmed_at: float, owned: bool) -> LiveMap:
        """Put a map into memory, in place of any that had its name."""
        if self._closed:
            raise Unavailable("the server is stopping; try again")
        self._unload(row.name, _not_found(row.name))
        live = LiveMap(
            row,
            model,
            producers=Producers(row.uid, self.store, self.store_threads, self._settings.max_producers),
            files=Files(row.uid, self.store, self.store_threads, self._settings.max_producers),
            committer=self._committer,
            threads=self._learning_threads,
            on_close=self._discard,
        )
        live.owned = owned
        live.confirmed_at = confirmed_at
        self.memory.add(live)
        return live

    def _discard(self, live: LiveMap) -> None:
        self.memory.discard(live)
        self.on_unload(live)

    def _unload(self, name: str, fault: NotFound | Unavailable) -> None:
        if live := self.memory.maps.get(name):
            live.close(fault)

    def _lock(self, name: str) -> asyncio.Lock:
        """Held while a name's map is created, loaded or deleted."""
        return self._locks.setdefault(name, asyncio.Lock())

    async def _row(self, name: str, uid: str) -> MapRow:
        """The map as the store has it now."""
        row = await self.store_threads.run(self.store.get, check_name("map", name))
        if row is None:
            raise _not_found(name)
        if uid not in ("", row.uid):
            raise NotFound(f"map {name!r} was deleted, and another has its name; ask the client for the new one")
        return row

    def _entry(self, row: MapRow) -> Entry:
        live = self._loaded(row)
        return Entry(row.name, row.uid, live.info if live else _stored_info(row))

    def _loaded(self, row: MapRow) -> LiveMap | None:
        """The map in memory, unless this row from the store shows that it is out of date."""
        live = self.memory.maps.get(row.name)
        return live if live and live.mirrors(row) else None


def _stored_info(row: MapRow) -> MapInfo | None:
    try:
        return MapInfo.model_validate_json(row.info)
    except (pydantic.ValidationError, LimitExceeded):
        log.error("a map's stored options cannot be read", extra={"map": row.name})
        return None


def _restore(name: str, snapshot: bytes) -> Model:
    try:
        return kinds.from_bytes(snapshot)
    except (InvalidArgument, LimitExceeded) as error:
        log.error("a stored map cannot be read", extra={"map": name, "cause": str(error)})
        raise Damaged(f"map {name!r} cannot be read, and its bytes are kept: {error}") from None


def _already_exists(entry: Entry, wanted: Options) -> AlreadyExists:
    present = entry.info.options.model_dump()
    differing = [f"{key}={present[key]!r:.80}" for key, value in wanted if key in present and present[key] != value]
    detail = f" with other options ({', '.join(differing)})" if differing else ""
    return AlreadyExists(
        f"map {entry.name!r} already exists{detail}; use it as it is, delete it, or choose another name"
    )


def _not_found(name: str) -> NotFound:
    return NotFound(f"there is no map named {name!r}; create it, or list the maps")
