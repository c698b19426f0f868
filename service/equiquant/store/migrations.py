"""Brings the tables of an earlier release up to date. All steps run in the transaction that opens the store."""

from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import Connection, bindparam, select

from equiquant.store.file_notes import FileNote, file_note
from equiquant.store.records import FileKey, FileRow
from equiquant.store.schema import VERSION, files, formats, journal, producers, snapshots


def _to_format_2(db: Connection) -> None:
    _add_file_records(db)
    _number_snapshot_pieces(db)
    journal.create(db)


def _number_snapshot_pieces(db: Connection) -> None:
    """A snapshot of format 1 becomes its own only piece. SQLite cannot change a key, so the table is made anew."""
    db.exec_driver_sql("ALTER TABLE equiquant_snapshots RENAME TO equiquant_whole_snapshots")
    snapshots.create(db)
    db.exec_driver_sql("INSERT INTO equiquant_snapshots SELECT map_uid, 0, data FROM equiquant_whole_snapshots")
    db.exec_driver_sql("DROP TABLE equiquant_whole_snapshots")


def set_aside_snapshots(db: Connection, readable: Iterable[str]) -> None:
    """Give a SQLite store of format 1 a new table of snapshots, with only those of the maps that have these uids.

    The old one stays under another name, since dropping it would have to follow its damaged pages.
    """
    db.exec_driver_sql("ALTER TABLE equiquant_snapshots RENAME TO equiquant_damaged_snapshots")
    db.exec_driver_sql("CREATE TABLE equiquant_snapshots (map_uid TEXT PRIMARY KEY, data BLOB NOT NULL)")
    copy = "INSERT INTO equiquant_snapshots SELECT map_uid, data FROM equiquant_damaged_snapshots WHERE map_uid = ?"
    for uid in readable:
        db.exec_driver_sql(copy, (uid,))


def _add_file_records(db: Connection) -> None:
    """Format 2 gives pushed files a table. Format 1 noted them in the names of producers."""
    files.create(db)
    records: dict[tuple[str, FileKey], FileRow] = {}
    replaced = []
    # Oldest first: where a crash left two notes of one kind, the later one holds.
    candidates = select(producers).where(producers.c.name.startswith("file.")).order_by(producers.c.expires_at)
    for producer in db.execute(candidates).all():
        note = file_note(producer.name)
        if note:
            key = (producer.map_uid, note.file)
            records[key] = _with_note(records.get(key, FileRow(*note.file)), note, producer)
            replaced.append({"uid": producer.map_uid, "producer": producer.name})
    if records:
        db.execute(files.insert(), [row._asdict() | {"map_uid": uid} for (uid, _), row in records.items()])
        each = (producers.c.map_uid == bindparam("uid")) & (producers.c.name == bindparam("producer"))
        db.execute(producers.delete().where(each), replaced)


def _with_note(record: FileRow, note: FileNote, producer: Any) -> FileRow:
    record = record._replace(expires_at=producer.expires_at)
    match note.kind:
        case "begun":
            return record._replace(begun=note.digest)
        case "stopped":
            return record._replace(stopped=note.digest)
        case "done":
            return record._replace(finished=note.digest)
        case _:
            return record._replace(
                token=producer.token, offset=producer.offset, learned=producer.learned, skipped=producer.skipped
            )


# Each step, by the format that it leads to.
STEPS: dict[int, Callable[[Connection], None]] = {
    2: _to_format_2,
}


def migrate(db: Connection, version: int) -> None:
    """Take a store of this format to the present one."""
    for target in range(version + 1, VERSION + 1):
        STEPS[target](db)
        db.execute(formats.update().values(version=target))
