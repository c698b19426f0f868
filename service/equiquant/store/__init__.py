"""Where maps, producers, pins and the records of pushed files are kept: one interface, on SQLite and PostgreSQL.

A store sees a map's info as text and its state as bytes, and knows nothing of what they mean.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from equiquant.store.postgres import PostgresStore
from equiquant.store.records import RANDOM, Commit, FileKey, FileRow, MapRow, PinRow, ProducerRow, StoredMap
from equiquant.store.sql import Store
from equiquant.store.sqlite import FILE_NAME, SqliteStore

__all__ = [
    "FILE_NAME",
    "RANDOM",
    "Commit",
    "FileKey",
    "FileRow",
    "MapRow",
    "PinRow",
    "PostgresStore",
    "ProducerRow",
    "SqliteStore",
    "Store",
    "StoredMap",
    "back_up",
    "open_backup",
    "open_store",
]


def open_store(folder: Path, url: str | None) -> Store:
    """The PostgreSQL store at `url`, or else the SQLite store in `folder`. Either is created if it is missing."""
    return PostgresStore(url) if url else SqliteStore(folder / FILE_NAME)


@contextmanager
def open_backup(path: Path) -> Iterator[Store]:
    """A SQLite store to read from. The file stays as it is: one of an earlier format is migrated in a copy."""
    with closing(SqliteStore(path, existing=True)) as original:
        if not original.outdated:
            yield original
            return
        with tempfile.TemporaryDirectory(prefix="equiquant-") as folder:
            original.copy_to(Path(folder, FILE_NAME))
            with closing(SqliteStore(Path(folder, FILE_NAME))) as migrated:
                yield migrated


def back_up(store: Store) -> IO[bytes]:
    """A copy of the store as an open SQLite file, which has no name and so goes when it is closed."""
    with tempfile.TemporaryDirectory(prefix="equiquant-") as folder:
        path = Path(folder, FILE_NAME)
        with closing(SqliteStore(path)) as copy:
            copy.restore(store.dump())
        return path.open("rb")
