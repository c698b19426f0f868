"""Damage fails only what it touches, and is never passed off as sound. A full disk leaves a way out."""

import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from equiquant import ScalarMap
from equiquant.server.registry.backups import restore
from equiquant.store import FILE_NAME, open_backup, open_store
from equiquant_client import Damaged
from tests.servers import eventually, run_cli
from tests.store.test_migrations import FORMAT_1

PAGE_BYTES = 4096


def taught(rng, columns=8):
    model = ScalarMap(columns=columns)
    model.update(rng.normal(size=(5000, columns)))
    return model


def test_a_zeroed_page_fails_one_map_which_a_backup_names_and_which_can_be_deleted(own_server, rng, tmp_path):
    models = {name: taught(rng) for name in ("before", "broken", "later")}
    with own_server.client(retry_seconds=20) as client:
        remote = {name: client.import_map(name, model) for name, model in models.items()}
        remote["later"].pin("sound")
        remote["later"].pin("spoiled")
        own_server.stop()
        with closing(sqlite3.connect(own_server.data / FILE_NAME)) as db, db:
            db.execute("UPDATE equiquant_pins SET data = substr(data, 1, 40) WHERE label = 'spoiled'")
        with (own_server.data / FILE_NAME).open("r+b") as file:
            content = file.read()
            middle = len(models["broken"].to_bytes()) // 3
            places = (content.find(models["broken"].to_bytes()[start:][:32]) for start in (middle, middle + 64))
            file.seek(max(places) // PAGE_BYTES * PAGE_BYTES)
            file.write(bytes(PAGE_BYTES))
        own_server.start()

        for call in (remote["broken"].codebook, lambda: remote["broken"].update([[1] * 8])):
            with pytest.raises(Damaged, match="store is damaged"):
                call()
        with pytest.raises(Damaged, match=r"all but 2 damaged: map 'broken', pin 'spoiled' of map 'later'$"):
            client.backup(tmp_path / "backup")
        with open_backup(tmp_path / "backup") as backup:
            saved = {row.name: backup.load(row.uid).snapshot for row in backup.rows()}
            assert [pin.label for pin in backup.pins(backup.get("later").uid)] == ["sound"]
        assert saved == {name: models[name].to_bytes() for name in ("before", "later")}

        client.delete("broken")
        remote["later"].delete_pin("spoiled")
        assert client.create_scalar("broken").update([1]).learned == 1
        assert remote["before"].update(rng.normal(size=(9000, 8))).learned == 72_000
        client.backup(tmp_path / "backup")


def test_no_flipped_bit_of_a_backup_is_restored(own_server, rng, tmp_path):
    path = tmp_path / "backup"
    with own_server.client() as client:
        client.import_map("mic", taught(rng)).stream("rig").close()
        client.backup(path)
    whole = path.read_bytes()
    for place in [0, whole.index(b"rig"), *rng.integers(len(whole), size=50), len(whole) - 1]:
        flipped = bytearray(whole)
        flipped[place] ^= 1
        path.write_bytes(flipped)
        with pytest.raises(Damaged, match="checksum"), open_backup(path):
            pass
    refused = run_cli("restore", path, "--data", tmp_path / "restored")
    assert (refused.returncode, "nothing was restored" in refused.stderr) == (1, True)


def test_a_flipped_bit_in_a_snapshot_of_format_1_restores_nothing(tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "backup")
    with closing(sqlite3.connect(path)) as db, db:
        uid, data = db.execute("SELECT map_uid, data FROM equiquant_snapshots").fetchall()[-1]
        db.execute(
            "UPDATE equiquant_snapshots SET data = ? WHERE map_uid = ?", (data[:-1] + bytes([data[-1] ^ 1]), uid)
        )
    with open_backup(path) as origin, closing(open_store(tmp_path / "restored", None)) as target:
        with pytest.raises(Damaged, match="checksum"):
            restore(origin, target)
        assert list(target.rows()) == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_an_export_needs_no_disk_and_a_deletion_gives_it_back(own_server, rng):
    def stored_bytes():
        return sum(path.stat().st_size for path in own_server.data.glob(f"{FILE_NAME}*"))

    model = taught(rng, columns=400)
    with own_server.client(retry_seconds=5) as client:
        remote = client.import_map("wide", model)
        resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
        assert remote.to_bytes() == model.to_bytes()
        resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert stored_bytes() > len(model.to_bytes()) > 4_000_000
        client.delete("wide")
        eventually(lambda: stored_bytes() < 200_000)
