"""A map's state in the tables: a snapshot in pieces, and the journal that follows it."""

import io
import time
from typing import Any

from sqlalchemy import Connection, bindparam, select

from equiquant.store.records import MapRow, State
from equiquant.store.schema import journal, maps, snapshots
from equiquant_api.errors import Damaged, NotFound
from equiquant_api.limits import MIB

PIECE_BYTES = MIB  # A statement for each costs little beside writing so much.

ROW = select(maps).where(maps.c.uid == bindparam("uid"))
PIECES = select(snapshots.c.data).where(snapshots.c.map_uid == bindparam("uid")).order_by(snapshots.c.piece)
JOURNAL = select(journal.c.data).where(journal.c.map_uid == bindparam("uid")).order_by(journal.c.revision)
DELETE_PIECES = snapshots.delete().where(snapshots.c.map_uid == bindparam("uid"))
DELETE_JOURNAL = journal.delete().where(journal.c.map_uid == bindparam("uid"), journal.c.revision <= bindparam("last"))


def read(db: Connection, uid: str) -> State:
    """The transaction must see one moment throughout."""
    row = MapRow(*still_there(db.execute(ROW, {"uid": uid}).first()))
    snapshot = io.BytesIO()
    for piece in db.scalars(PIECES, {"uid": uid}):
        snapshot.write(piece)
    if not snapshot.tell():
        raise Damaged(f"the store is damaged, and has no snapshot of map {row.name!r}; delete it, or restore a backup")
    return State(row, snapshot.getvalue(), db.scalars(JOURNAL, {"uid": uid}).all())


def add_snapshot(db: Connection, uid: str, snapshot: bytes) -> None:
    whole = memoryview(snapshot)
    for piece, start in enumerate(range(0, len(whole), PIECE_BYTES)):
        db.execute(snapshots.insert(), {"map_uid": uid, "piece": piece, "data": whole[start : start + PIECE_BYTES]})


def replace_snapshot(db: Connection, uid: str, snapshot: bytes) -> None:
    db.execute(DELETE_PIECES, {"uid": uid})
    add_snapshot(db, uid, snapshot)


def add_to_journal(db: Connection, uid: str, revision: int, data: bytes) -> None:
    db.execute(journal.insert(), {"map_uid": uid, "revision": revision, "written_at": time.time(), "data": data})


def drop_journal(db: Connection, row: MapRow) -> int:
    """Delete the journal up to the row's revision, and return of how many commits it was."""
    return db.execute(DELETE_JOURNAL, {"uid": row.uid, "last": row.revision}).rowcount


def still_there(row: Any) -> Any:
    """What a query about a map found, unless that is nothing."""
    if row is None:
        raise NotFound("the map was deleted during the call")
    return row
