"""Finds maps by name, loads them, and takes them from other nodes."""

import asyncio
import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from equiquant.kinds import Model, state_bytes
from equiquant.server.lanes import Lane
from equiquant.server.registry.backups import Backup, Backups
from equiquant.server.registry.committer import CommitListener
from equiquant.server.registry.files import Files
from equiquant.server.registry.journal import Journal
from equiquant.server.registry.live import LiveMap
from equiquant.server.registry.memory import Memory
from equiquant.server.registry.producers import Producers
from equiquant.server.registry.storage import FOLDING_COPIES, SAVING_COPIES, Storage, most_bytes
from equiquant.server.registry.stored import Entry, Rebuilt, entry_of, folded, info_text
from equiquant.server.registry.upkeep import Upkeep
from equiquant.server.registry.workspace import Workspace
from equiquant.server.settings import Settings
from equiquant.server.threads import Result
from equiquant.store import FileKey, FileRow, MapRow, PinRow, ProducerRow, Store
from equiquant_api.checks import check_name
from equiquant_api.errors import AlreadyExists, EquiquantError, NotFound, Unavailable
from equiquant_api.limits import MIB
from equiquant_api.options import Options, satisfies

log = logging.getLogger(__name__)

# How long a node answers from memory before it asks a shared store whether another node has moved on.
TRUST_SECONDS = 0.9
UID_DIGITS = 32  # 128 bits, as in a UUID.
# How long a backup, an export or a stop waits for what is not yet acknowledged. They promise only what is.
PATIENCE_SECONDS = 2.0
STOPPING = "the server is stopping"


class Registry:
    """The way to every map. Where a method takes a `uid`, an empty one stands for whichever map has the name."""

    def __init__(self, store: Store, settings: Settings, on_commit: CommitListener) -> None:
        self.store = store
        self.memory = Memory(settings.memory_mib * MIB)
        self.storage = Storage(store, Workspace(settings.memory_mib * MIB // 2), on_commit)
        self.upkeep = Upkeep(self.storage)
        self.on_use: Callable[[LiveMap], None] = lambda live: None
        """Called whenever a call reads or writes a map."""
        self.on_unload: Callable[[LiveMap], None] = lambda live: None
        self._settings = settings
        self._store_threads = self.storage.store_threads
        self._learning_threads = self.storage.learning_threads
        self._backups = Backups(self.storage)
        self._creating = asyncio.Semaphore(2)  # Bounds the memory of imported maps that wait for room.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # By uid. Reads may outlive the copy of a map that they began on, so all of its copies share a lane.
        self._lanes: WeakValueDictionary[str, Lane] = WeakValueDictionary()
        self._closed = False

    async def create(
        self,
        name: str,
        make: Callable[[], Model],
        request_id: str,
        exist_ok: bool = False,
        pins: Sequence[tuple[PinRow, bytes]] = (),
    ) -> Entry:
        """Store the map that `make` returns. Its uid derives from the request's id, by which a retry knows it."""
        uid = hashlib.sha256(f"{check_name('map', name)}/{request_id}".encode()).hexdigest()[:UID_DIGITS]
        async with self._lock(name), self._creating:
            model = await self._learning_threads.run(make)
            row = MapRow(uid, name, info_text(model.info()))
            holder = await self._store_threads.run(self.store.get, name) or await self._insert(row, model, pins)
        entry = self._entry(holder or row)
        if entry.uid == uid or (exist_ok and satisfies(entry.info.options, model.options)):
            return entry
        raise _already_exists(entry, wanted=model.options)

    async def entry(self, name: str, uid: str = "") -> Entry:
        return self._entry(await self._row(name, uid))

    async def entries(self, after: str, limit: int) -> list[Entry]:
        """The first maps whose names sort after `after`."""
        return [self._entry(row) for row in await self._store_threads.run(self.store.page, after, limit)]

    async def delete(self, name: str, uid: str = "") -> None:
        async def delete() -> None:
            async with self._lock(name):
                row = await self._row(name, uid)
                await self._store_threads.run(self.store.delete, row.uid)
                if lane := self._lanes.pop(row.uid, None):
                    lane.fault = _not_found(name)
                self._unload(name, _not_found(name))
                log.info("deleted a map", extra={"map": name})
                self.upkeep.shrink()

        await asyncio.shield(delete())  # Once the store has lost the map, memory must lose it too.

    async def reading(self, name: str, uid: str = "", *, latest: bool = False) -> LiveMap:
        """The map as it is, or as another node stored it under a second ago; with `latest`, just now.

        The rest of the call reads in the map's lane.
        """
        self._learning_threads.note_question()
        live = await self._acquire(name, uid, write=False, trust_seconds=0 if latest else TRUST_SECONDS)
        await self.memory.room_to_read(live)
        live.readers.lane.enter()
        return live

    async def writing(self, name: str, uid: str = "") -> LiveMap:
        """The map, taken from whichever node had it."""
        return await self._acquire(name, uid, write=True, trust_seconds=TRUST_SECONDS)

    async def export(self, name: str, uid: str, keep: Callable[[bytes], Result]) -> Result:
        """Call `keep` in a thread with a snapshot of the stored map. A damaged one is given as it is."""
        await self._store_soon([self.memory.maps[name]] if name in self.memory.maps else [])
        row = await self._row(name, uid)
        async with self.storage.workspace.reserve(FOLDING_COPIES * most_bytes(row)):
            state = await self._store_threads.run(self.store.load, row.uid)
            if state.journal:
                state = await self._learning_threads.run(folded, state)
            return await self._learning_threads.run(keep, state.snapshot)

    async def producers(self, name: str, uid: str, prefix: str) -> list[ProducerRow]:
        row = await self._row(name, uid)
        return await self._store_threads.run(self.store.named_producers, row.uid, prefix)

    async def file(self, name: str, uid: str, key: FileKey) -> FileRow:
        """A pushed file's stored record, which is empty if the map does not know the file."""
        row = await self._row(name, uid)
        return await self._store_threads.run(self.store.file, row.uid, key) or FileRow(*key)

    async def back_up(self) -> Backup:
        await self._store_soon(self.memory.maps.values())
        return await self._backups.make()

    async def close(self) -> None:
        """Store every map as a snapshot, and end its streams."""
        self._closed = True
        await asyncio.gather(
            *(live.retire(STOPPING, PATIENCE_SECONDS, fold=True) for live in self.memory.maps.values())
        )
        if not self.store.shared:  # Or they are other nodes' maps too.
            with suppress(EquiquantError, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self.upkeep.fold_journals(before=math.inf)

    async def _store_soon(self, maps: Iterable[LiveMap]) -> None:
        """Give what these maps have learned a chance to be stored."""
        waits = [live.stored() for live in maps if not live.idle]
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.gather(*waits, return_exceptions=True)

    async def _insert(self, row: MapRow, model: Model, pins: Sequence[tuple[PinRow, bytes]]) -> MapRow | None:
        """Store a new map and keep it loaded, or return the one that another node has just given its name."""
        nbytes = SAVING_COPIES * state_bytes(model.options)
        async with self.memory.room_for(model.options), self.storage.workspace.reserve(nbytes):
            snapshot = await self._learning_threads.run(model.to_bytes)
            asked = time.monotonic()
            holder = await self._store_threads.run(self.store.create, row, snapshot, self._settings.max_maps, pins)
            if holder is None:
                log.info("created a map", extra={"map": row.name})
                rebuilt = Rebuilt(row, model, Journal(len(snapshot)))
                self.on_use(self._admit(rebuilt, asked, owned=True, loading_since=asked))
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
            row = await self._store_threads.run(self.store.take, row.uid)
            live = self._loaded(row)
            if live:
                live.row = row
                live.owned = True
        if live:
            live.confirmed_at = max(live.confirmed_at, asked)
            return live
        self._unload(name, Unavailable(f"map {name!r} was taken by another node; try again"))
        async with self.memory.room_for(self._entry(row).info.options):
            loading_since = time.monotonic()
            rebuilt = await self.storage.load(row)
            rebuilt = rebuilt._replace(row=rebuilt.row._replace(epoch=row.epoch))
            return self._admit(rebuilt, asked, owned=write, loading_since=loading_since)

    def _admit(self, rebuilt: Rebuilt, confirmed_at: float, *, owned: bool, loading_since: float) -> LiveMap:
        """Put a map into memory, in place of any that had its name."""
        if self._closed:
            raise Unavailable(f"{STOPPING}; try again")
        row = rebuilt.row
        self._unload(row.name, _not_found(row.name))
        live = LiveMap(
            rebuilt,
            self.storage,
            producers=Producers(row.uid, self.store, self._store_threads, self._settings.max_producers),
            files=Files(row.uid, self.store, self._store_threads, self._settings.max_producers),
            on_close=self._discard,
        )
        live.readers.lane = self._lanes.setdefault(row.uid, live.readers.lane)
        live.owned = owned
        live.confirmed_at = confirmed_at
        self.memory.add(live, time.monotonic() - loading_since)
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
        row = await self._store_threads.run(self.store.get, check_name("map", name))
        if row is None:
            raise _not_found(name)
        if uid not in ("", row.uid):
            raise NotFound(f"map {name!r} was deleted, and another has its name; ask the client for the new one")
        return row

    def _entry(self, row: MapRow) -> Entry:
        live = self._loaded(row)
        return Entry(row.name, row.uid, live.info) if live else entry_of(row)

    def _loaded(self, row: MapRow) -> LiveMap | None:
        """The map in memory, unless this row from the store shows that it is out of date."""
        live = self.memory.maps.get(row.name)
        return live if live and live.mirrors(row) else None


def _already_exists(entry: Entry, wanted: Options) -> AlreadyExists:
    present = entry.info.options.model_dump()
    differing = [f"{key}={present[key]!r:.80}" for key, value in wanted if key in present and present[key] != value]
    detail = f" with other options ({', '.join(differing)})" if differing else ""
    return AlreadyExists(
        f"map {entry.name!r} already exists{detail}; use it as it is, delete it, or choose another name"
    )


def _not_found(name: str) -> NotFound:
    return NotFound(f"there is no map named {name!r}; create it, or list the maps")
