"""The embedded store: one file, which one process holds."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine, event, exc
from sqlalchemy.dialects.sqlite import insert

from equiquant.store.schema import VERSION
from equiquant.store.sql import Store, stored_version
from equiquant_api.errors import InvalidArgument, Unavailable

FILE_NAME = "equiquant.sqlite"

PRAGMAS = (
    "locking_mode = EXCLUSIVE",  # Keeps a second server out, and is released when this one dies.
    "synchronous = FULL",  # In WAL mode nothing less survives a power loss.
    "foreign_keys = ON",
    "secure_delete = FAST",  # Some builds would write zeros over every replaced snapshot.
    "journal_size_limit = 67108864",  # 64 MiB. The log would otherwise keep the size of its largest transaction.
)


class SqliteStore(Store):
    shared = False
    connections = 1  # SQLite before 3.51.3 has a rare race between connections that corrupts a WAL file.

    def __init__(self, path: Path, *, existing: bool = False) -> None:
        """With `existing`, the file must be a store already, and opening it changes nothing."""
        self._path = path
        self._existing = existing
        self.outdated = False
        """Whether an `existing` file has an earlier format. Then only a copy of it can be read."""
        engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            pool_size=self.connections,
            max_overflow=0,
            pool_timeout=3600,
        )
        # Python's driver starts no transaction for SELECT or CREATE, so it is done here.
        event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN EXCLUSIVE"))
        super().__init__(engine, insert)

    def copy_to(self, path: Path) -> None:
        """Write the database, as it is, to a new file."""
        with closing(self._engine.raw_connection()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _open(self) -> None:
        try:
            if self._existing and not self._path.is_file():
                raise InvalidArgument(f"there is no store at {self._path}; give a backup file or a --data folder")
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._engine.connect() as db:
                if self._existing:
                    self._examine(db)
                else:
                    with db.begin():
                        self._prepare(db)
                    db.connection.execute("PRAGMA journal_mode = WAL")
        except (OSError, sqlite3.Error, exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise Unavailable(f"another server is using {self._path}; stop it, or choose another folder") from None
            raise Unavailable(f"cannot open the store {self._path}: {cause}") from None

    def _examine(self, db: Connection) -> None:
        with db.begin():
            version = stored_version(db)
        if version is None:
            raise InvalidArgument("this file is not an equiquant store; give a backup file or a --data folder")
        self.outdated = version < VERSION

    def _allow_pauses(self, db: Connection) -> None:
        """SQLite sets no limit."""

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
