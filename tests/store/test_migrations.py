"""Stores and backups of earlier formats open with all that they held."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

from equiquant.server.registry.backups import restore
from equiquant.store import FILE_NAME, Commit, FileRow, MapRow, ProducerRow, migrations, open_backup, open_store, schema
from equiquant_api.errors import Damaged

FORMAT_1 = Path(__file__).parents[1] / "formats" / "snapshot-1-store-1" / FILE_NAME
ONE, TWO, THREE, OLD, NEW, ROWS = (digit * 20 for digit in "123abc")

# As the `push` of release 0.1.0 leaves them: each producer's name and offset, oldest first.
NOTES = {
    f"file.observed.done_csv.{ONE}.rows": 30,
    f"file.observed.done_csv.{ONE}.done.{OLD}": 0,
    f"file.noise.done_csv.{ONE}.begun.{OLD}": 0,
    f"file.noise.done_csv.{ONE}.rows": 10,
    f"file.observed.bad_csv.{TWO}.begun.{OLD}": 0,
    f"file.observed.bad_csv.{TWO}.rows": 20,
    f"file.observed.bad_csv.{TWO}.stopped.{ROWS}": 0,
    # A crash came between writing a new note and deleting the one that it replaces.
    f"file.observed._again.{THREE}.done.{NEW}": 0,
    f"file.observed._again.{THREE}.done.{OLD}": 0,
}
ORDINARY = {"file.observed.mine": 5, "rig": 7}


@pytest.fixture
def format_1(reopen):
    """Makes the store one of format 1, with two maps that have the same producers."""
    producers = {
        name: ProducerRow(name, "token", expires_at=4e9 + age, offset=offset)
        for age, (name, offset) in enumerate((NOTES | ORDINARY).items())
    }
    with closing(reopen()) as store:
        for name in "ab":
            row = MapRow(name, name, "{}")
            store.create(row, b"state", max_maps=9)
            store.commit([Commit(row, None, producers)])
        with store._transaction() as db:
            binary = "BYTEA" if store.shared else "BLOB"
            for table in ("files", "journal", "snapshots"):
                db.execute(text(f"DROP TABLE equiquant_{table}"))
            uid = "map_uid TEXT PRIMARY KEY REFERENCES equiquant_maps (uid) ON DELETE CASCADE"
            db.execute(text(f"CREATE TABLE equiquant_snapshots ({uid}, data {binary} NOT NULL)"))
            db.execute(
                text("INSERT INTO equiquant_snapshots SELECT uid, :data FROM equiquant_maps"), {"data": b"state"}
            )
            db.execute(text("UPDATE equiquant_format SET version = 1"))


def check_records(store):
    maps = [store.dump(row.uid) for row in store.rows()]
    assert len(maps) == 2
    for stored in maps:
        assert (stored.state.snapshot, stored.state.journal) == (b"state", [])
        assert {producer.name: producer.offset for producer in stored.producers} == ORDINARY
        assert all(record.expires_at >= 4e9 for record in stored.files)
        assert {record._replace(expires_at=0) for record in stored.files} == {
            FileRow("observed", ONE, "token", offset=30, finished=OLD),
            FileRow("noise", ONE, "token", offset=10, begun=OLD),
            FileRow("observed", TWO, "token", offset=20, begun=OLD, stopped=ROWS),
            FileRow("observed", THREE, finished=OLD),
        }


def test_there_is_a_step_to_every_format():
    assert list(migrations.STEPS) == list(range(2, schema.VERSION + 1))


@pytest.mark.usefixtures("format_1")
def test_the_producers_of_pushed_files_become_records(reopen):
    for _ in range(2):
        with closing(reopen()) as store:
            check_records(store)


@pytest.mark.usefixtures("format_1")
def test_a_migration_that_fails_changes_nothing(reopen, monkeypatch):
    to_format_2 = migrations.STEPS[2]

    def fail_at_the_end(db):
        to_format_2(db)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(migrations.STEPS, 2, fail_at_the_end)
        with pytest.raises(KeyboardInterrupt):
            reopen()
    with closing(reopen()) as store:
        check_records(store)


def test_a_backup_of_format_1_restores_and_stays_as_it_was(reopen, tmp_path):
    backup = Path(shutil.copy(FORMAT_1, tmp_path / "nightly.backup"))
    with open_backup(backup) as origin, closing(reopen()) as store:
        assert restore(origin, store) == 2
        assert [producer.offset for producer in store.named_producers(store.get("scalar-mer").uid)] == [7]
    assert backup.read_bytes() == FORMAT_1.read_bytes()


def test_a_damaged_page_in_format_1_fails_only_its_map(tmp_path):
    path = Path(shutil.copyfile(FORMAT_1, tmp_path / FILE_NAME))
    with closing(sqlite3.connect(path)) as db:
        (page_bytes,) = db.execute("PRAGMA page_size").fetchone()
        by_size = db.execute("SELECT map_uid, data FROM equiquant_snapshots ORDER BY length(data)").fetchall()
    (sound, sound_snapshot), (broken, broken_snapshot) = by_size
    content = path.read_bytes()
    # The snapshot's first page of its own. It begins with the number of the next, without which the rest is lost.
    starts = range(0, len(content), page_bytes)
    places = {start: broken_snapshot.find(content[start + 4 : start + page_bytes]) for start in starts}
    with path.open("r+b") as file:
        file.seek(min((start for start in starts if places[start] >= 0), key=places.get))
        file.write(bytes(page_bytes))

    for _ in range(2):
        with closing(open_store(tmp_path, None)) as store:
            assert store.load(sound).snapshot == sound_snapshot
            with pytest.raises(Damaged, match="no snapshot"):
                store.load(broken)
    with closing(open_store(tmp_path, None)) as store:
        assert store.commit([Commit(store.take(sound), b"later", {})]) == set()
        store.delete(broken)
        assert store.load(sound).snapshot == b"later"
        store.delete(sound)
        assert list(store.rows()) == []
