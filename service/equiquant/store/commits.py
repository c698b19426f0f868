"""Writes the commits of many maps in one transaction, with a statement for each table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select

from equiquant.store import states
from equiquant.store.batches import Values, delete_by_key, execute_all, upsert
from equiquant.store.records import Commit, FileRow, ProducerRow
from equiquant.store.schema import files, maps, producers

MAPS_AT_ONCE = 1000  # Both databases limit the parameters of a statement.

# Every node locks rows in the same order, so that none deadlock.
LOCK_MAPS = (
    select(maps.c.uid, maps.c.epoch)
    .where(maps.c.uid.in_(bindparam("uids", expanding=True)))
    .order_by(maps.c.uid)
    .with_for_update(key_share=True)
)
DELETE_PRODUCER = delete_by_key(producers)
DELETE_FILE = delete_by_key(files)


class NotNew(Exception):
    """The store already has producers that these maps took for new. The transaction must be rolled back."""

    def __init__(self, uids: set[str]) -> None:
        self.uids = uids


class CommitWriter:
    def __init__(self, insert: Callable[[Table], Any]) -> None:
        """`insert` is the dialect's own, which knows ON CONFLICT."""
        self._upserts = {table: upsert(insert, table) for table in (maps, producers, files)}
        self._add_producer = insert(producers).on_conflict_do_nothing().returning(*producers.primary_key)

    def write(self, db: Connection, commits: Sequence[Commit]) -> set[str]:
        """Write those whose maps are still theirs, and return the uids of the others."""
        commits = sorted(commits, key=lambda commit: commit.row.uid)
        fenced = set()
        for start in range(0, len(commits), MAPS_AT_ONCE):
            some = commits[start : start + MAPS_AT_ONCE]
            uids = [commit.row.uid for commit in some]
            epochs = {row.uid: row.epoch for row in db.execute(LOCK_MAPS, {"uids": uids})}
            owned = [commit for commit in some if epochs.get(commit.row.uid) == commit.row.epoch]
            fenced |= set(uids) - {commit.row.uid for commit in owned}
            self._write_positions(db, owned)
            self._write_states(db, owned)
        return fenced

    def save(self, db: Connection, table: Table, uid: str, rows: Iterable[ProducerRow | FileRow]) -> None:
        """Add or replace some of one map's positions."""
        execute_all(db, self._upserts[table], _of_map(uid, rows))

    def _write_states(self, db: Connection, commits: Sequence[Commit]) -> None:
        execute_all(db, self._upserts[maps], (commit.row._asdict() for commit in commits))
        states.replace_states(db, {commit.row.uid: commit.snapshot for commit in commits if commit.snapshot})
        states.add_to_journals(db, [(commit.row, commit.journal) for commit in commits if commit.journal])

    def _write_positions(self, db: Connection, commits: Sequence[Commit]) -> None:
        new_producers: list[Values] = []
        kept_producers: list[Values] = []
        deleted_producers: list[Values] = []
        kept_files: list[Values] = []
        deleted_files: list[Values] = []
        for commit in commits:
            uid = commit.row.uid
            for name, producer in commit.producers.items():
                if producer is None:
                    deleted_producers.append({"map_uid": uid, "name": name})
                else:
                    rows = new_producers if name in commit.presumed_new else kept_producers
                    rows.extend(_of_map(uid, [producer]))
            kept_files.extend(_of_map(uid, filter(None, commit.files.values())))
            deleted_files.extend({"map_uid": uid, **key._asdict()} for key, kept in commit.files.items() if not kept)
        self._add_new(db, new_producers)
        execute_all(db, self._upserts[producers], kept_producers)
        execute_all(db, self._upserts[files], kept_files)
        execute_all(db, DELETE_PRODUCER, deleted_producers)
        execute_all(db, DELETE_FILE, deleted_files)

    def _add_new(self, db: Connection, rows: Sequence[Values]) -> None:
        if not rows:
            return
        added = {(row.map_uid, row.name) for row in db.execute(self._add_producer, rows)}
        if mistaken := {row["map_uid"] for row in rows if (row["map_uid"], row["name"]) not in added}:
            raise NotNew(mistaken)


def _of_map(uid: str, rows: Iterable[ProducerRow | FileRow]) -> Iterator[Values]:
    return (row._asdict() | {"map_uid": uid} for row in rows)
