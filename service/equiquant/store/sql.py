"""The store's operations, in SQL that both databases speak."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import Connection, Engine, Select, bindparam, exc, func, inspect, select

from equiquant.store.records import RANDOM, Commit, MapRow, PinRow, ProducerRow, StoredMap
from equiquant.store.schema import VERSION, formats, maps, metadata, pins, producers, snapshots
from equiquant_api.errors import AlreadyExists, InvalidArgument, LimitExceeded, NotFound, Unavailable

log = logging.getLogger(__name__)

MAP_BY_NAME = select(maps).where(maps.c.name == bindparam("name"))
PRODUCERS = select(*producers.c[ProducerRow._fields]).where(producers.c.map_uid == bindparam("uid"))
PRODUCER = PRODUCERS.where(producers.c.name == bindparam("name"))
NAMED_PRODUCERS = PRODUCERS.where(producers.c.name < RANDOM)
PINS = select(*pins.c[PinRow._fields]).where(pins.c.map_uid == bindparam("uid"))
PIN = PINS.where(pins.c.label == bindparam("label"))
FENCED_UPDATE = maps.update().where(maps.c.uid == bindparam("own_uid"), maps.c.epoch == bindparam("own_epoch"))
SNAPSHOT_UPDATE = snapshots.update().where(snapshots.c.map_uid == bindparam("uid"))


class Store(ABC):
    """Each method is one transaction, which is durable when it returns, and raises `Unavailable` if it fails."""

    shared: ClassVar[bool]
    """Whether other servers may write to the store too."""
    connections: ClassVar[int]
    """How many threads can use it at once."""

    def __init__(self, engine: Engine, insert: Callable[..., Any]) -> None:
        self._engine = engine
        upsert = insert(producers)
        replaced = {name: upsert.excluded[name] for name in ProducerRow._fields if name != "name"}
        self._save_producer = upsert.on_conflict_do_update(index_elements=producers.primary_key, set_=replaced)
        self._add_map = insert(maps).on_conflict_do_nothing().returning(maps.c.uid)
        self._add_pin = insert(pins).on_conflict_do_nothing()
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def create(self, row: MapRow, snapshot: bytes, max_maps: int) -> MapRow | None:
        """Add a map. If its name is taken, change nothing and return the map that has it."""
        with self._transaction() as db:
            if not db.execute(self._add_map, row._asdict()).first():
                if holder := db.execute(MAP_BY_NAME, {"name": row.name}).first():
                    return MapRow(*holder)
                raise Unavailable(f"map {row.name!r} was deleted during the call; try again")
            if _count(db, select(maps)) > max_maps:
                raise LimitExceeded(f"the store is at its limit of {max_maps:,} maps; delete some, or raise --max-maps")
            db.execute(snapshots.insert(), {"map_uid": row.uid, "data": snapshot})
        return None

    def get(self, name: str) -> MapRow | None:
        with self._transaction() as db:
            found = db.execute(MAP_BY_NAME, {"name": name}).first()
        return MapRow(*found) if found else None

    def page(self, after: str, limit: int) -> list[MapRow]:
        """The first maps whose names sort after `after`."""
        with self._transaction() as db:
            found = db.execute(select(maps).where(maps.c.name > after).order_by(maps.c.name).limit(limit))
            return [MapRow(*row) for row in found]

    def load(self, uid: str) -> tuple[MapRow, bytes]:
        with self._transaction(patient=True) as db:
            return _load(db, uid)

    def take(self, uid: str) -> MapRow:
        """Raise the map's epoch, so that whoever had it can no longer commit."""
        with self._transaction() as db:
            raised = maps.update().where(maps.c.uid == uid).values(epoch=maps.c.epoch + 1).returning(maps)
            return MapRow(*_still_there(db.execute(raised).first()))

    def delete(self, uid: str) -> None:
        with self._transaction() as db:
            db.execute(maps.delete().where(maps.c.uid == uid))

    def commit(self, commits: Sequence[Commit]) -> set[str]:
        """Store many maps' changes together. Returns the uids of those left out, as taken or deleted since."""
        fenced = set()
        with self._transaction() as db:
            # Every node locks rows in the same order, so that none deadlock.
            for row, snapshot, changed in sorted(commits, key=lambda commit: commit.row.uid):
                values = {name: getattr(row, name) for name in ("info", "revision", "observed_at", "noise_at")}
                if not db.execute(FENCED_UPDATE, values | {"own_uid": row.uid, "own_epoch": row.epoch}).rowcount:
                    fenced.add(row.uid)
                    continue
                if snapshot is not None:
                    db.execute(SNAPSHOT_UPDATE, {"uid": row.uid, "data": snapshot})
                self._save_producers(db, row.uid, filter(None, changed.values()))
                if deleted := [name for name, producer in changed.items() if producer is None]:
                    db.execute(producers.delete().where(producers.c.map_uid == row.uid, producers.c.name.in_(deleted)))
        return fenced

    def producer(self, uid: str, name: str) -> ProducerRow | None:
        with self._transaction() as db:
            found = db.execute(PRODUCER, {"uid": uid, "name": name}).first()
        return ProducerRow(*found) if found else None

    def named_producers(self, uid: str, prefix: str = "") -> list[ProducerRow]:
        starting = NAMED_PRODUCERS.where(producers.c.name >= prefix, producers.c.name < prefix + RANDOM)
        with self._transaction() as db:
            return [ProducerRow(*row) for row in db.execute(starting.order_by(producers.c.name), {"uid": uid})]

    def count_named_producers(self, uid: str) -> int:
        with self._transaction() as db:
            return _count(db, NAMED_PRODUCERS.params(uid=uid))

    def expire_producers(self, now: float) -> None:
        with self._transaction() as db:
            db.execute(producers.delete().where(producers.c.expires_at < now))

    def create_pin(self, uid: str, pin: PinRow, data: bytes, max_pins: int) -> PinRow:
        """Add a pin unless its label is taken, and return the one that has the label."""
        with self._transaction() as db:
            _hold(db, uid)
            db.execute(self._add_pin, pin._asdict() | {"map_uid": uid, "data": data})
            if _count(db, PINS.params(uid=uid)) > max_pins:
                raise LimitExceeded(f"the map is at its limit of {max_pins:,} pins; delete some")
            return PinRow(*db.execute(PIN, {"uid": uid, "label": pin.label}).one())

    def pin(self, uid: str, label: str) -> PinRow | None:
        with self._transaction() as db:
            found = db.execute(PIN, {"uid": uid, "label": label}).first()
        return PinRow(*found) if found else None

    def pin_data(self, uid: str, pin: PinRow) -> bytes | None:
        with self._transaction() as db:
            query = PIN.with_only_columns(pins.c.data).where(pins.c.uid == pin.uid)
            return db.scalar(query, {"uid": uid, "label": pin.label})  # type: ignore[no-any-return]

    def pins(self, uid: str) -> list[PinRow]:
        with self._transaction() as db:
            return [PinRow(*row) for row in db.execute(PINS.order_by(pins.c.label), {"uid": uid})]

    def delete_pin(self, uid: str, pin: PinRow) -> None:
        with self._transaction() as db:
            db.execute(pins.delete().where(pins.c.map_uid == uid, pins.c.label == pin.label, pins.c.uid == pin.uid))

    def dump(self) -> Iterator[StoredMap]:
        """Every map, each from one moment. Each is a transaction of its own, so that commits go on meanwhile."""
        after = ""
        while page := self.page(after, 1000):
            after = page[-1].name
            for row in page:
                try:
                    yield self._dump(row.uid)
                except NotFound:
                    continue

    def restore(self, stored_maps: Iterable[StoredMap]) -> int:
        """Add the maps of a `dump`, all or none, and return their number."""
        count = 0
        with self._transaction(patient=True) as db:
            for row, snapshot, its_producers, its_pins in stored_maps:
                if not db.execute(self._add_map, row._asdict()).first():
                    raise AlreadyExists(f"the store already has a map named {row.name!r}; restore into an empty one")
                db.execute(snapshots.insert(), {"map_uid": row.uid, "data": snapshot})
                self._save_producers(db, row.uid, its_producers)
                for pin, data in its_pins:
                    db.execute(self._add_pin, pin._asdict() | {"map_uid": row.uid, "data": data})
                count += 1
        return count

    def _dump(self, uid: str) -> StoredMap:
        with self._transaction(patient=True) as db:
            _hold(db, uid)
            its_producers = [ProducerRow(*row) for row in db.execute(PRODUCERS, {"uid": uid})]
            its_pins = [(PinRow(*pin), data) for *pin, data in db.execute(PINS.add_columns(pins.c.data), {"uid": uid})]
            return StoredMap(*_load(db, uid), its_producers, its_pins)

    def _save_producers(self, db: Connection, uid: str, rows: Iterable[ProducerRow]) -> None:
        if values := [row._asdict() | {"map_uid": uid} for row in rows]:
            db.execute(self._save_producer, values)

    def _prepare(self, db: Connection, *, create: bool = True) -> None:
        """Create the tables of a new store, and refuse one from a newer release before anything is written."""
        if not inspect(db).has_table(formats.name):
            if not create:
                raise InvalidArgument("this file is not an equiquant store; give a backup file or a --data folder")
            metadata.create_all(db)
            db.execute(formats.insert(), {"version": VERSION})
        elif (version := db.scalar(select(formats.c.version))) != VERSION:
            raise InvalidArgument(
                f"the store has format {version}, and this release reads {VERSION}; upgrade equiquant"
            )

    @contextmanager
    def _transaction(self, *, patient: bool = False) -> Iterator[Connection]:
        try:
            with self._engine.begin() as db:
                if patient:
                    self._allow_pauses(db)
                yield db
        except exc.DBAPIError as error:
            # A driver's message may name hosts and paths, so it goes to the log and not to clients.
            log.error("the store failed", extra={"cause": str(error.orig)})
            cause = "its disk is full" if self._is_full(error.orig) else "the server's log has the cause"
            raise Unavailable(f"the store failed ({cause}); try again") from error

    @abstractmethod
    def _open(self) -> None:
        """Connect and `_prepare`, with errors that tell an operator what to do."""

    @abstractmethod
    def _allow_pauses(self, db: Connection) -> None:
        """Let this transaction wait between statements for longer than a commit may."""

    @abstractmethod
    def _is_full(self, error: BaseException | None) -> bool: ...


def _count(db: Connection, query: Select[Any]) -> int:
    return db.execute(query.with_only_columns(func.count(), maintain_column_froms=True)).scalar_one()


def _load(db: Connection, uid: str) -> tuple[MapRow, bytes]:
    query = select(maps, snapshots.c.data).join(snapshots).where(maps.c.uid == uid)
    *row, data = _still_there(db.execute(query).first())
    return MapRow(*row), data


def _hold(db: Connection, uid: str) -> None:
    """Keep commits and deletion away from a map until the transaction ends."""
    _still_there(db.execute(select(maps.c.uid).where(maps.c.uid == uid).with_for_update(read=True)).first())


def _still_there(row: Any) -> Any:
    if row is None:
        raise NotFound("the map was deleted during the call")
    return row
