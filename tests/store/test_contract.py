"""What every store must do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from equiquant.store import RANDOM, Commit, FileKey, FileRow, MapRow, PinRow, ProducerRow, SqliteStore
from equiquant_api.errors import AlreadyExists, InvalidArgument, LimitExceeded, NotFound, Unavailable

FILE = FileKey("observed", "a")


@pytest.fixture
def store(reopen):
    with closing(reopen()) as opened:
        yield opened


def created(store, name, snapshot=b"empty"):
    row = MapRow(f"uid-{name}", name, "{}")
    assert store.create(row, snapshot, max_maps=10_000) is None
    return row


def dumped(store):
    """Every map, with its pins."""
    return [
        store.dump(row.uid)._replace(pins=[(pin, store.pin_data(row.uid, pin)) for pin in store.pins(row.uid)])
        for row in store.rows()
    ]


def journaled(store, row, *entries):
    for entry in entries:
        row = row._replace(revision=row.revision + 1)
        store.commit([Commit(row, None, {}, journal=entry)])
    return row


def producer(name, offset=0, expires_at=4e9):
    return ProducerRow(name, "token", expires_at, offset)


def test_a_commit_outlives_the_store(reopen):
    with closing(reopen()) as store:
        row = created(store, "mic")._replace(info="new", revision=2, noise_at=1.5e9)
        assert store.commit([Commit(row, bytes(range(256)) * 20_000, {"rig": producer("rig", 2**53 + 1)})]) == set()
    with closing(reopen()) as store:
        assert store.load(row.uid) == (row, bytes(range(256)) * 20_000, [])
        assert store.producer(row.uid, "rig").offset == 2**53 + 1


def test_a_map_that_takes_a_stored_producer_for_new_is_left_out_whole(store):
    right, wrong = created(store, "right"), created(store, "wrong")
    store.commit([Commit(wrong, None, {"~old": producer("~old", 1)})])
    positions = {name: producer(name, 2) for name in ("~new", "~old")}
    commits = [Commit(row, b"changed", positions, presumed_new=set(positions)) for row in (right, wrong)]
    assert store.commit(commits) == {wrong.uid}
    assert store.dump(right.uid) == ((right, b"changed", []), list(positions.values()), [], ())
    assert store.dump(wrong.uid) == ((wrong, b"empty", []), [producer("~old", 1)], [], ())


def test_a_group_of_commits_may_need_several_statements_of_each_kind(store, monkeypatch):
    monkeypatch.setattr("equiquant.store.commits.MAPS_AT_ONCE", 4)
    rows = [created(store, f"map-{index}")._replace(revision=2) for index in range(10)]
    snapshots = [bytes([index]) * 400_000 * index or None for index in range(10)]
    commits = [Commit(row, data, {}, journal=row.name.encode()) for row, data in zip(rows, snapshots, strict=True)]
    assert store.commit(commits) == set()
    for row, data in zip(rows, snapshots, strict=True):
        assert store.load(row.uid) == (row, data or b"empty", [row.name.encode()])


def test_a_taken_name_gives_its_holder(store):
    row = created(store, "mic")
    assert store.create(MapRow("other", "mic", "{}"), b"other", max_maps=1) == row
    assert store.load(row.uid).snapshot == b"empty"


def test_a_map_past_the_limit_is_not_created(store):
    created(store, "first")
    with pytest.raises(LimitExceeded, match="limit of 1 maps"):
        store.create(MapRow("uid", "second", "{}"), b"", max_maps=1)
    assert store.get("second") is None


def test_pages_follow_byte_order(store):
    names = ["B", "a", "a-b", "a.a", "a_", "ab", "0"]
    for name in names:
        created(store, name)
    first = store.page("", 4)
    assert [row.name for row in first + store.page(first[-1].name, 4)] == sorted(names)


def test_a_fenced_map_does_not_fail_its_group(store):
    taken, deleted, kept = (created(store, name) for name in ("taken", "deleted", "kept"))
    assert store.take(taken.uid).epoch == taken.epoch + 1
    store.delete(deleted.uid)
    commits = [Commit(row, b"late", {"rig": producer("rig", 5)}) for row in (taken, deleted, kept)]
    assert store.commit(commits) == {taken.uid, deleted.uid}
    assert (store.load(taken.uid).snapshot, store.producer(taken.uid, "rig")) == (b"empty", None)
    assert (store.load(kept.uid).snapshot, store.producer(kept.uid, "rig").offset) == (b"late", 5)


def test_the_fence_is_on_the_uid_and_not_the_name(store):
    old = created(store, "mic")
    store.delete(old.uid)
    store.create(MapRow("new", "mic", "{}"), b"new", max_maps=1)
    assert store.commit([Commit(old, b"stale", {})]) == {old.uid}
    assert store.load("new").snapshot == b"new"


def test_rivals_never_get_the_same_epoch(store):
    row = created(store, "mic")
    with ThreadPoolExecutor(4) as pool:
        epochs = [taken.epoch for taken in pool.map(store.take, [row.uid] * 40)]
    assert sorted(epochs) == list(range(2, 42))


def test_a_failed_commit_stores_nothing(store):
    first, second = created(store, "a"), created(store, "b")
    broken = Commit(second, b"new", {"rig": producer("rig")._replace(token=None)})
    with pytest.raises(Unavailable):
        store.commit([Commit(first, b"new", {}), broken])
    assert store.load(first.uid).snapshot == b"empty"


def test_a_commit_without_a_snapshot_keeps_the_old_one(store):
    row = created(store, "mic")
    store.commit([Commit(row, None, {"a": producer("a"), "b": producer("b")})])
    store.commit([Commit(row, None, {"a": None, "b": producer("b", 7)})])
    assert store.load(row.uid).snapshot == b"empty"
    assert store.named_producers(row.uid) == [producer("b", 7)]


def test_the_journal_grows_until_a_snapshot_replaces_it(store):
    other = journaled(store, created(store, "other"), b"kept")
    row = journaled(store, created(store, "mic"), b"one", b"two")
    assert store.load(row.uid) == (row, b"empty", [b"one", b"two"])
    assert (store.with_journal(before=0), set(store.with_journal(before=4e9))) == ([], {row, other})
    row = row._replace(revision=9)
    store.commit([Commit(row, b"new", {})])
    assert store.load(row.uid) == (row, b"new", [])
    assert store.load(other.uid).journal == [b"kept"]


def test_a_fenced_commit_adds_nothing_to_the_journal(store):
    row = created(store, "mic")
    store.take(row.uid)
    journaled(store, row, b"late")
    assert store.load(row.uid).journal == []


def test_folding_keeps_later_entries_and_yields_to_a_later_snapshot(store):
    loaded = journaled(store, created(store, "mic"), b"one", b"two")
    row = journaled(store, loaded, b"three")
    store.fold(loaded, 2, b"one and two")
    assert store.load(row.uid) == (row, b"one and two", [b"three"])
    store.fold(row, 3, b"a rival's, from before that")
    assert store.load(row.uid) == (row, b"one and two", [b"three"])
    latest = row._replace(revision=9)
    store.commit([Commit(latest, b"the owner's", {})])
    store.fold(row, 1, b"stale")
    assert store.load(row.uid) == (latest, b"the owner's", [])


def test_producers_are_listed_by_prefix_and_expire(store):
    row = created(store, "mic")
    rows = [producer("rig_1"), producer("rig-2", expires_at=10), producer("rigs"), producer(RANDOM + "x")]
    store.commit([Commit(row, None, {one.name: one for one in rows})])
    assert [one.name for one in store.named_producers(row.uid, "rig_")] == ["rig_1"]
    assert store.count_named_producers(row.uid) == 3
    store.expire(now=11)
    assert [one.name for one in store.named_producers(row.uid)] == ["rig_1", "rigs"]


def test_file_records_are_kept_by_channel_until_deleted_or_expired(store):
    row, noise = created(store, "mic"), FILE._replace(channel="noise")
    records = {FILE: FileRow(*FILE, "token", 4e9, 7, 6, 1, "new", "rows", "old"), noise: FileRow(*noise, expires_at=10)}
    store.commit([Commit(row, None, {}, records)])
    assert {key: store.file(row.uid, key) for key in records} == records
    assert (store.file_keys(row.uid, "noise"), store.count_files(row.uid)) == ([noise], 2)
    store.expire(now=11)
    assert store.file(row.uid, noise) is None
    taken = store.take(row.uid)
    assert store.commit([Commit(row, None, {}, {FILE: None})]) == {row.uid}
    assert store.count_files(row.uid) == 1
    store.commit([Commit(taken, None, {}, {FILE: None})])
    assert store.count_files(row.uid) == 0


def test_a_pin_never_changes(store):
    row, first = created(store, "mic"), PinRow("one", "v1", "clean", 1.0)
    assert store.create_pin(row.uid, first, b"first", max_pins=1) == first
    assert store.create_pin(row.uid, first._replace(uid="two"), b"second", max_pins=1) == first
    assert store.pin_data(row.uid, store.pin(row.uid, "v1")) == b"first"
    with pytest.raises(LimitExceeded):
        store.create_pin(row.uid, first._replace(label="v2"), b"", max_pins=1)
    assert store.pins(row.uid) == [first]
    store.delete_pin(row.uid, first._replace(uid="two"))
    assert store.pins(row.uid) == [first]
    store.delete_pin(row.uid, first)
    assert store.pins(row.uid) == []


def test_the_newest_pins_are_of_one_source_and_of_the_maps_asked_for(store):
    pinned, other, bare = (created(store, name).uid for name in ("pinned", "other", "bare"))
    newest = PinRow("2", "a", "observed", 2.0)
    for pin in newest, PinRow("1", "b", "observed", 1.0), PinRow("3", "c", "clean", 3.0):
        store.create_pin(pinned, pin, b"", max_pins=9)
    store.create_pin(other, newest, b"", max_pins=9)
    unknown = [f"no map {index}" for index in range(1500)]
    assert store.newest_pins([bare, *unknown, pinned], "observed") == {pinned: newest}


def test_deleting_a_map_takes_its_pins_and_producers(store):
    row = created(store, "mic")
    store.commit([Commit(row, None, {"rig": producer("rig")})])
    store.create_pin(row.uid, PinRow("one", "v1", "clean", 1.0), b"", max_pins=9)
    store.delete(row.uid)
    assert (store.get("mic"), store.pins(row.uid), store.producer(row.uid, "rig")) == (None, [], None)
    for call in (store.load, store.take, lambda uid: store.create_pin(uid, PinRow("a", "b", "clean", 1), b"", 9)):
        with pytest.raises(NotFound):
            call(row.uid)


def test_a_dump_restores_whole_or_not_at_all(store, tmp_path):
    with closing(SqliteStore(tmp_path / "source")) as source:
        for name in "abc":
            row = journaled(source, created(source, name, name.encode()), b"rows")
            source.commit([Commit(row, None, {"rig": producer("rig", 3)}, {FILE: FileRow(*FILE, offset=4)})])
            source.create_pin(row.uid, PinRow("one", "v1", "noise", 1.0), b"pin", max_pins=9)
        clash = created(store, "c")
        with pytest.raises(AlreadyExists, match="'c'"):
            store.restore(dumped(source))
        assert store.page("", 9) == [clash]
        store.delete(clash.uid)
        assert store.restore(dumped(source)) == 3
        assert dumped(store) == dumped(source)
        assert store.file(row.uid, FILE).offset == 4


def test_a_store_from_a_newer_release_is_refused(reopen):
    with closing(reopen()) as store, store._transaction() as db:
        db.execute(text("UPDATE equiquant_format SET version = 99"))
    with pytest.raises(InvalidArgument, match=r"format 99.*upgrade"):
        reopen()
