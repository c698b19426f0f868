"""A map's state in the tables: a snapshot in pieces, and the journal that follows it."""

import io
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, select

from equiquant.store.batches import Values, execute_all
from equiquant.store.records import MapRow, State
from equiquant.store.schema import journal, maps, snapshots
from equiquant_api.errors import Damaged, NotFound
from equiquant_api.limits import MIB

PIECE_BYTES = MIB  # A statement for each costs little beside writing so much.

ROW = select(maps).where(maps.c.uid == bindparam("uid"))
PIECES = select(snapshots.c.data).where(snapshots.c.map_uid == bindparam("uid")).order_by(snapshots.c.piece)
JOURNAL = select(journal.c.data).where(journal.c.map_uid == bindparam("uid")).order_by(journal.c.revision)
ADD_PIECE = snapshots.insert()
ADD_TO_JOURNAL = journal.insert()
DELETE_SNAPSHOTS = snapshots.delete().where(snapshots.c.map_uid.in_(bindparam("uids", expanding=True)))
DELETE_JOURNALS = journal.delete().where(journal.c.map_uid.in_(bindparam("uids", expanding=True)))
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
    execute_all(db, ADD_PIECE, _pieces({uid: snapshot}))


def replace_snapshots(db: Connection, by_uid: Mapping[str, bytes]) -> None:
    db.execute(DELETE_SNAPSHOTS, {"uids": list(by_uid)})
    execute_all(db, ADD_PIECE, _pieces(by_uid))


def replace_states(db: Connection, by_uid: Mapping[str, bytes]) -> None:
    """Put snapshots in place of these maps' old ones and their whole journals."""
    if by_uid:
        db.execute(DELETE_JOURNALS, {"uids": list(by_uid)})
        replace_snapshots(db, by_uid)


def add_to_journals(db: Connection, entries: Iterable[tuple[MapRow, bytes]]) -> None:
    """Add to each map's journal, under its row's revision."""
    now = time.time()
    rows = ({"map_uid": row.uid, "revision": row.revision, "written_at": now, "data": data} for row, data in entries)
    execute_all(db, ADD_TO_JOURNAL, rows)


def drop_journal(db: Connection, row: MapRow) -> int:
    """Delete the journal up to the row's revision, and return of how many commits it was."""
    return db.execute(DELETE_JOURNAL, {"uid": row.uid, "last": row.revision}).rowcount


def still_there(row: Any) -> Any:
    """What a query about a map found, unless that is nothing."""
    if row is None:
        raise NotFound("the map was deleted during the call")
    return row


def _pieces(by_uid: Mapping[str, bytes]) -> Iterator[Values]:
    for uid, snapshot in by_uid.items():
        whole = memoryview(snapshot)
        for piece, start in enumerate(range(0, len(whole), PIECE_BYTES)):
            yield {"map_uid": uid, "piece": piece, "data": whole[start : start + PIECE_BYTES]}
