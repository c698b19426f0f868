"""The store's operations, in SQL that both databases speak."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import Connection, Engine, Select, bindparam, exc, func, inspect, select

from equiquant.store import states
from equiquant.store.commits import CommitWriter, NotNew
from equiquant.store.migrations import migrate
from equiquant.store.records import RANDOM, Commit, FileKey, FileRow, MapRow, PinRow, ProducerRow, State, StoredMap
from equiquant.store.schema import VERSION, files, formats, journal, maps, metadata, pins, producers
from equiquant.store.states import still_there
from equiquant_api.errors import (
    AlreadyExists,
    Damaged,
    EquiquantError,
    InvalidArgument,
    LimitExceeded,
    Unavailable,
)

log = logging.getLogger(__name__)

MAP_BY_NAME = select(maps).where(maps.c.name == bindparam("name"))
PRODUCERS = select(*producers.c[ProducerRow._fields]).where(producers.c.map_uid == bindparam("uid"))
PRODUCER = PRODUCERS.where(producers.c.name == bindparam("name"))
NAMED_PRODUCERS = PRODUCERS.where(producers.c.name < RANDOM)
FILES = select(*files.c[FileRow._fields]).where(files.c.map_uid == bindparam("uid"))
CHANNEL_FILES = FILES.where(files.c.channel == bindparam("channel"))
FILE = CHANNEL_FILES.where(files.c.id == bindparam("id"))
PINS = select(*pins.c[PinRow._fields]).where(pins.c.map_uid == bindparam("uid"))
PIN = PINS.where(pins.c.label == bindparam("label"))
PINS_OF_MAPS = (
    select(pins.c.map_uid, *pins.c[PinRow._fields])
    .where(pins.c.map_uid.in_(bindparam("uids", expanding=True)), pins.c.source == bindparam("source"))
    .order_by(pins.c.created_at, pins.c.label)
)

FULL = "the store failed (its disk is full); try again"
PAGE_MAPS = 1000  # How many maps' rows a walk through all of them holds in memory at once.


class Store(ABC):
    """Each method is one transaction, which is durable when it returns.

    One that fails raises `Unavailable`, or `Damaged` where trying again cannot help.
    """

    shared: ClassVar[bool]
    """Whether other servers may write to the store too."""
    connections: ClassVar[int]
    """How many threads can use it at once."""

    def __init__(self, engine: Engine, insert: Callable[..., Any]) -> None:
        """`insert` is the dialect's own, which knows ON CONFLICT."""
        self._engine = engine
        self._writer = CommitWriter(insert)
        self._add_map = insert(maps).on_conflict_do_nothing().returning(maps.c.uid)
        self._add_pin = insert(pins).on_conflict_do_nothing()
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def create(
        self, row: MapRow, snapshot: bytes, max_maps: int, its_pins: Iterable[tuple[PinRow, bytes]] = ()
    ) -> MapRow | None:
        """Add a map with its pins. If its name is taken, change nothing and return the map that has it."""
        self._check_room(len(snapshot))
        with self._transaction() as db:
            if not db.execute(self._add_map, row._asdict()).first():
                if holder := db.execute(MAP_BY_NAME, {"name": row.name}).first():
                    return MapRow(*holder)
                raise Unavailable(f"map {row.name!r} was deleted during the call; try again")
            if _count(db, select(maps)) > max_maps:
                raise LimitExceeded(f"the store is at its limit of {max_maps:,} maps; delete some, or raise --max-maps")
            states.add_snapshot(db, row.uid, snapshot)
            for pin, data in its_pins:
                db.execute(self._add_pin, pin._asdict() | {"map_uid": row.uid, "data": data})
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

    def rows(self) -> Iterator[MapRow]:
        """Every map. Each page of them is a transaction of its own."""
        after = ""
        while page := self.page(after, PAGE_MAPS):
            after = page[-1].name
            yield from page

    def load(self, uid: str) -> State:
        with self._transaction(patient=True, steady=True) as db:
            return states.read(db, uid)

    def take(self, uid: str) -> MapRow:
        """Raise the map's epoch, so that whoever had it can no longer commit."""
        with self._transaction() as db:
            raised = maps.update().where(maps.c.uid == uid).values(epoch=maps.c.epoch + 1).returning(maps)
            return MapRow(*still_there(db.execute(raised).first()))

    def delete(self, uid: str) -> None:
        with self._transaction() as db:
            db.execute(maps.delete().where(maps.c.uid == uid))

    def commit(self, commits: Sequence[Commit]) -> set[str]:
        """Store many maps' changes together, and return the uids of those that were left out.

        Those have been taken or deleted since, or took a producer for new that is not.
        """
        self._check_room(sum(commit.nbytes for commit in commits))
        try:
            with self._transaction() as db:
                return self._writer.write(db, commits)
        except NotNew as mistake:
            return mistake.uids | self.commit([commit for commit in commits if commit.row.uid not in mistake.uids])

    def with_journal(self, before: float) -> list[MapRow]:
        """The maps whose journal began before this time."""
        uids = select(journal.c.map_uid).where(journal.c.written_at < before)
        with self._transaction() as db:
            return [MapRow(*row) for row in db.execute(select(maps).where(maps.c.uid.in_(uids)))]

    def fold(self, row: MapRow, commits: int, snapshot: bytes) -> None:
        """Put a snapshot in place of the old one and the journal of so many commits, as `load` gave them with this row.

        The state stays what it was, so any node may do this at any time. If a snapshot has been written since, nothing
        changes.
        """
        self._check_room(len(snapshot))
        with self._transaction() as db:
            still_there(db.execute(states.ROW.with_for_update(), {"uid": row.uid}).first())
            if commits and states.drop_journal(db, row) == commits:
                states.replace_snapshots(db, {row.uid: snapshot})
            else:
                db.rollback()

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

    def file(self, uid: str, key: FileKey) -> FileRow | None:
        with self._transaction() as db:
            found = db.execute(FILE, {"uid": uid, **key._asdict()}).first()
        return FileRow(*found) if found else None

    def file_keys(self, uid: str, channel: str) -> list[FileKey]:
        with self._transaction() as db:
            found = db.execute(CHANNEL_FILES, {"uid": uid, "channel": channel})
            return [FileKey(row.channel, row.id) for row in found]

    def count_files(self, uid: str) -> int:
        with self._transaction() as db:
            return _count(db, FILES.params(uid=uid))

    def expire(self, now: float) -> None:
        """Forget the producers and files whose time has passed."""
        for table in (producers, files):
            with self._transaction() as db:
                db.execute(table.delete().where(table.c.expires_at < now))

    @abstractmethod
    def shrink(self) -> bool:
        """Give a little of the free space back to the system, and say whether more is left."""

    @abstractmethod
    def check(self) -> None:
        """Raise `Unavailable` unless the database answers within seconds. It needs none of the `connections`."""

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

    def newest_pins(self, uids: Sequence[str], source: str) -> dict[str, PinRow]:
        """The newest pin of this source, for each of the maps that has any."""
        newest = {}
        with self._transaction() as db:
            for start in range(0, len(uids), PAGE_MAPS):
                for uid, *pin in db.execute(PINS_OF_MAPS, {"uids": uids[start : start + PAGE_MAPS], "source": source}):
                    newest[uid] = PinRow(*pin)
        return newest

    def delete_pin(self, uid: str, pin: PinRow) -> None:
        with self._transaction() as db:
            db.execute(pins.delete().where(pins.c.map_uid == uid, pins.c.label == pin.label, pins.c.uid == pin.uid))

    def dump(self, uid: str) -> StoredMap:
        """One map from one moment, without its pins, which never change and can be read one by one."""
        with self._transaction(patient=True, steady=True) as db:
            of_map = {"uid": uid}
            return StoredMap(
                state=states.read(db, uid),
                producers=[ProducerRow(*found) for found in db.execute(PRODUCERS, of_map)],
                files=[FileRow(*found) for found in db.execute(FILES, of_map)],
            )

    def restore(self, stored_maps: Iterable[StoredMap]) -> int:
        """Add maps as `dump` gives them, all or none, and return their number."""
        count = 0
        with self._transaction(patient=True) as db:
            for stored in stored_maps:
                row = stored.state.row
                if not db.execute(self._add_map, row._asdict()).first():
                    raise AlreadyExists(f"the store already has a map named {row.name!r}; restore into an empty one")
                states.add_snapshot(db, row.uid, stored.state.snapshot)
                if stored.state.journal:
                    states.add_to_journals(db, [(row, b"".join(stored.state.journal))])
                self._writer.save(db, producers, row.uid, stored.producers)
                self._writer.save(db, files, row.uid, stored.files)
                for pin, data in stored.pins:
                    db.execute(self._add_pin, pin._asdict() | {"map_uid": row.uid, "data": data})
                count += 1
        return count

    def _prepare(self, db: Connection) -> None:
        """Create the tables of a new store, or bring those of an earlier release up to date."""
        version = stored_version(db)
        if version is None:
            metadata.create_all(db)
            db.execute(formats.insert(), {"version": VERSION})
        else:
            migrate(db, version)

    @contextmanager
    def _transaction(self, *, patient: bool = False, steady: bool = False) -> Iterator[Connection]:
        """A `patient` one may pause between its statements, as one that moves large values does.

        A `steady` one sees the store as it was at one moment.
        """
        try:
            with self._connect() as db, db.begin():
                self._set_up(db, patient, steady)
                yield db
        except exc.DBAPIError as error:
            # A driver's message may name hosts and paths, so it goes to the log and not to clients.
            log.error("the store failed", extra={"cause": str(error.orig)})
            raise self._translate(error.orig) from error

    def _connect(self) -> Connection:
        return self._engine.connect()

    @abstractmethod
    def _open(self) -> None:
        """Connect and `_prepare`, with errors that tell an operator what to do."""

    @abstractmethod
    def _set_up(self, db: Connection, patient: bool, steady: bool) -> None:
        """Give a transaction that has just begun its settings."""

    def _translate(self, error: BaseException | None) -> EquiquantError:
        """What clients are told of the driver's error."""
        if self._is_damage(error):
            return Damaged(
                "the store is damaged where it keeps this map; delete the map, or restore a backup into a new store"
            )
        if self._is_full(error):
            return Unavailable(FULL)
        return Unavailable("the store failed (the server's log has the cause); try again")

    @abstractmethod
    def _check_room(self, nbytes: int) -> None:
        """Refuse to write so much if that could leave the store unable to delete anything."""

    @abstractmethod
    def _is_full(self, error: BaseException | None) -> bool:
        """Whether the driver's error means that the disk is full."""

    @abstractmethod
    def _is_damage(self, error: BaseException | None) -> bool:
        """Whether it means that the database's own files are corrupt."""


def found_no_room(error: BaseException | None) -> bool:
    """Whether a transaction failed on a full disk. It has then stored nothing, and a smaller one may fit."""
    return isinstance(error, Unavailable) and error.args == (FULL,)


def stored_version(db: Connection) -> int | None:
    """The store's format; None for a database without our tables. A newer release's is refused."""
    if not inspect(db).has_table(formats.name):
        return None
    version: int | None = db.scalar(select(formats.c.version))
    if version not in range(1, VERSION + 1):
        raise InvalidArgument(f"the store has format {version}, and this release reads {VERSION}; upgrade equiquant")
    return version


def _count(db: Connection, query: Select[Any]) -> int:
    return db.execute(query.with_only_columns(func.count(), maintain_column_froms=True)).scalar_one()


def _hold(db: Connection, uid: str) -> None:
    """Keep commits and deletion away from a map until the transaction ends."""
    still_there(db.execute(select(maps.c.uid).where(maps.c.uid == uid).with_for_update(read=True)).first())
