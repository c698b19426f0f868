"""The embedded store: one file, which one process holds."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, PoolProxiedConnection, QueuePool, create_engine, event, exc, select
from sqlalchemy.dialects.sqlite import insert

from equiquant.store.migrations import set_aside_snapshots
from equiquant.store.schema import VERSION, maps, metadata, snapshots
from equiquant.store.sql import FULL, Store, stored_version
from equiquant_api.errors import Damaged, InvalidArgument, Unavailable
from equiquant_api.limits import MIB

FILE_NAME = "equiquant.sqlite"
OLDEST_VERSION = (3, 35)  # The first with RETURNING.

PRAGMAS = (
    "locking_mode = EXCLUSIVE",  # Keeps a second server out, and is released when this one dies.
    "synchronous = FULL",  # In WAL mode nothing less survives a power loss.
    "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "foreign_keys = ON",
    "secure_delete = FAST",  # Some builds would write zeros over every replaced snapshot.
    "journal_size_limit = 67108864",  # 64 MiB. The log would otherwise keep the size of its largest transaction.
)
INCREMENTAL = 2  # The value of `auto_vacuum` with which a file can shrink a little at a time.
SHRINK_PAGES = 256  # 1 MiB: commits wait only milliseconds for it, and it fits in the reserve.
# The log holds up to 4 MiB that the file has yet to grow by. A small commit and a deletion each add up to 1 MiB.
RESERVE_BYTES = 8 * MIB
SMALL_COMMIT_BYTES = MIB
PRIMARY_CODE = 0xFF  # The bits that an extended result code shares with its primary one.


class SqliteStore(Store):
    shared = False
    connections = 1  # SQLite before 3.51.3 has a rare race between connections that corrupts a WAL file.

    def __init__(self, path: Path, *, existing: bool = False, scratch: bool = False) -> None:
        """With `existing`, the file must be a store already, and opening it changes nothing.

        A `scratch` store is quicker, and does not survive a crash.
        """
        self._path = path
        self._reserve = path.with_suffix(".reserve")
        self._existing = existing
        self._scratch = scratch
        self.outdated = False
        """Whether an `existing` file has an earlier format. Then only a copy of it can be read."""
        engine = create_engine(
            "sqlite://",
            creator=self._new_connection,
            poolclass=QueuePool,
            pool_size=self.connections,
            max_overflow=0,
            pool_timeout=3600,
        )
        # Python's driver starts no transaction for SELECT or CREATE, so it is done here.
        event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN EXCLUSIVE"))
        super().__init__(engine, insert)

    def delete(self, uid: str) -> None:
        try:
            super().delete(uid)
        except Damaged:
            self._delete_around_damage(uid)
        except Unavailable:
            self._reserve.unlink(missing_ok=True)  # Even a deletion must be written, and the disk may be full.
            super().delete(uid)

    def shrink(self) -> bool:
        try:
            with closing(self._engine.raw_connection()) as db:
                before = _free_pages(db)
                db.executescript(f"PRAGMA incremental_vacuum({SHRINK_PAGES})")
                left = _free_pages(db)
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Only this makes either file shorter.
        except sqlite3.Error:
            return False  # A damaged file cannot shrink, and a full disk may not let it.
        if 0 < left < before:
            return True
        self._keep_reserve()
        return False

    def check(self) -> None:
        """The database is in this process."""

    def verify(self) -> None:
        """Raise `Damaged` unless the file's pages and indexes are sound. This reads all of it."""
        with self._transaction() as db:
            if db.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
                raise Damaged("the store's file is damaged")

    def copy_to(self, path: Path) -> None:
        """Write the database, as it is, to a new file."""
        with closing(self._engine.raw_connection()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)

    def _delete_around_damage(self, uid: str) -> None:
        """Delete a map's row, and as much as can be reached of the rest. Nothing leads to what is left."""
        self._pragma("foreign_keys = OFF")
        try:
            super().delete(uid)
            for table in metadata.tables.values():
                if table is not maps and "map_uid" in table.c:
                    with suppress(Damaged), self._transaction() as db:
                        db.execute(table.delete().where(table.c.map_uid == uid))
        finally:
            self._pragma("foreign_keys = ON")

    def _keep_reserve(self) -> None:
        """Hold some of the disk for `delete`, if there is room. Random bytes cannot be compressed away."""
        with suppress(OSError):
            is_kept = self._reserve.exists() and self._reserve.stat().st_size == RESERVE_BYTES
            if not is_kept and self._free_bytes() > 2 * RESERVE_BYTES:
                self._reserve.write_bytes(os.urandom(RESERVE_BYTES))

    def _pragma(self, pragma: str) -> None:
        """Outside a transaction, within which these have no effect."""
        with closing(self._engine.raw_connection()) as db:
            db.execute(f"PRAGMA {pragma}")

    def _new_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _open(self) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise Unavailable(
                f"this Python has SQLite {sqlite3.sqlite_version}, and equiquant needs 3.35 or later; use a newer build"
            )
        try:
            if self._existing:
                self._examine()
            else:
                self._open_for_writing()
        except (OSError, sqlite3.Error, exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            if _code(cause) == sqlite3.SQLITE_BUSY:
                raise Unavailable(f"another server is using {self._path}; stop it, or choose another folder") from None
            raise Unavailable(f"cannot open the store {self._path}: {cause}") from None

    def _open_for_writing(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._scratch:
            self._pragma("synchronous = OFF")
            self._pragma("journal_mode = MEMORY")
        try:
            with self._engine.begin() as db:
                self._prepare(db)
        except exc.DBAPIError as error:
            if not self._is_damage(error.orig):
                raise
            self._prepare_around_damage()
        if not self._scratch:
            self._let_shrink()
            self._pragma("journal_mode = WAL")
            self._keep_reserve()

    def _prepare_around_damage(self) -> None:
        """Migrate a store of format 1 without the snapshots that cannot be read. Only their maps are then damaged."""
        with self._engine.begin() as db:
            uids = db.scalars(select(maps.c.uid)).all() if stored_version(db) == 1 else []
        readable = [uid for uid in uids if self._has_readable_snapshot(uid)]
        with self._engine.begin() as db:
            if len(readable) < len(uids):
                set_aside_snapshots(db, readable)
            self._prepare(db)

    def _has_readable_snapshot(self, uid: str) -> bool:
        """In a transaction of its own, since SQLite lets none write that has met damage."""
        try:
            with self._transaction() as db:
                db.execute(select(snapshots.c.data).where(snapshots.c.map_uid == uid)).all()
        except Damaged:
            return False
        return True

    def _let_shrink(self) -> None:
        """This rewrites a new or migrated file, once. Without room for that, it is tried again at the next start."""
        with closing(self._engine.raw_connection()) as db, suppress(sqlite3.DatabaseError):
            if db.execute("PRAGMA auto_vacuum").fetchone() != (INCREMENTAL,):
                db.executescript(f"PRAGMA auto_vacuum = {INCREMENTAL}; VACUUM")

    def _examine(self) -> None:
        if not self._path.is_file():
            raise InvalidArgument(f"there is no store at {self._path}; give a backup file or a --data folder")
        with self._engine.begin() as db:
            version = stored_version(db)
        if version is None:
            raise InvalidArgument("this file is not an equiquant store; give a backup file or a --data folder")
        self.outdated = version < VERSION

    def _set_up(self, db: Connection, patient: bool, steady: bool) -> None:
        """SQLite sets no limit on a pause, and the only connection is always steady."""

    def _check_room(self, nbytes: int) -> None:
        """A commit that fits in the log, but not in the file too, would keep the log from ever being emptied."""
        if nbytes > SMALL_COMMIT_BYTES and self._free_bytes() < 2 * nbytes:
            raise Unavailable(FULL)

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def _is_full(self, error: BaseException | None) -> bool:
        return _code(error) == sqlite3.SQLITE_FULL

    def _is_damage(self, error: BaseException | None) -> bool:
        return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _free_pages(db: PoolProxiedConnection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & PRIMARY_CODE
