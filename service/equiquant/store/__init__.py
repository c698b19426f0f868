"""Where maps, producers, pins and the records of pushed files are kept: one interface, on SQLite and PostgreSQL.

A store sees a map's info as text and its state as bytes, and knows nothing of what they mean.
"""

from pathlib import Path

from equiquant.store.backups import NewBackup, open_backup
from equiquant.store.postgres import PostgresStore
from equiquant.store.records import RANDOM, Commit, FileKey, FileRow, MapRow, PinRow, ProducerRow, State, StoredMap
from equiquant.store.sql import Store, found_no_room
from equiquant.store.sqlite import FILE_NAME, SqliteStore

__all__ = [
    "FILE_NAME",
    "RANDOM",
    "Commit",
    "FileKey",
    "FileRow",
    "MapRow",
    "NewBackup",
    "PinRow",
    "PostgresStore",
    "ProducerRow",
    "SqliteStore",
    "State",
    "Store",
    "StoredMap",
    "found_no_room",
    "open_backup",
    "open_store",
]


def open_store(folder: Path, url: str | None) -> Store:
    """The PostgreSQL store at `url`, or else the SQLite store in `folder`. Either is created if it is missing."""
    return PostgresStore(url) if url else SqliteStore(folder / FILE_NAME)
