"""Acknowledged means stored, whatever happens to the process or the disk."""

import resource
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile

from benchmarks.kills import MEMORY_MIB, kill_repeatedly
from equiquant import ScalarMap, VectorMap, from_bytes
from equiquant.store import FILE_NAME
from equiquant_client import Damaged, Displaced, Unavailable
from tests.data import recordings
from tests.servers import Server, eventually, free_address, run_cli

needs_linux = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit and /proc")


def edit_store(server, statement):
    with closing(sqlite3.connect(server.data / FILE_NAME)) as db, db:
        return db.execute(statement).fetchall()


def test_speech_in_room_noise_gives_both_codebooks_after_a_kill(own_server):
    speech = soundfile.read(recordings("speech/*.wav")[0])[0]
    room = soundfile.read(recordings("room_noise/*.wav")[-1])[0][: 2 * len(speech)].reshape(-1, 2) * 0.7
    with own_server.client() as client:
        mic = client.create_scalar("mic", levels=16)
        with mic.stream("rig") as stream:
            for part in np.array_split(np.arange(len(speech)), 50):
                stream.send(speech[part] + room[part, 0])
                stream.send(room[part, 1], "noise")
        before = mic.codebook()
        own_server.restart()
        assert mic.codebook() == before
        miss = [np.std(np.bincount(mic.quantize(speech, source).codes)) for source in ("clean", "observed")]
    assert miss[0] < miss[1] / 2


def test_a_restart_is_invisible(own_server, rng):
    rows = rng.normal(size=(9000, 2))
    with own_server.client() as client:
        pairs = [
            (ScalarMap(columns=2, half_life=2000), client.create_scalar("scalar", columns=2, half_life=2000)),
            (VectorMap(2, (4, 4), "kmeans"), client.create_vector("vector", 2, (4, 4), "kmeans")),
        ]
        for part in (rows[:3000], rows[3000:]):
            for local, remote in pairs:
                local.update(part)
                remote.update(part)
                remote.quantize(part)
            own_server.restart()
        assert [remote.to_bytes() for _, remote in pairs] == [local.to_bytes() for local, _ in pairs]


def test_kills_under_eight_producers_lose_and_repeat_nothing(tmp_path):
    with Server(tmp_path, "--memory-mib", MEMORY_MIB) as server:
        outcome = kill_repeatedly(server, kills=5, seed=0)
    assert min(outcome.sent, outcome.merges, outcome.resets) > 0
    assert (outcome.lost, outcome.repeated, outcome.wrong_resets) == (0, 0, 0)


def test_a_graceful_stop_stores_and_acknowledges_open_streams(own_server):
    with own_server.client() as client:
        model = client.create_scalar("mic")
        with model.stream("rig") as stream:
            stream.send([1, 2, 3])
            eventually(lambda: model.info().learned["observed"])
            assert own_server.stop() == 0
            assert eventually(lambda: stream.offset) == 3
            assert {event["level"] for event in own_server.events} == {"INFO"}
            own_server.start()
            stream.send([4])
        assert model.info().learned["observed"] == 4


def test_counts_stay_exact_past_32_bits(own_server):
    model = ScalarMap()
    model.update([1.0])
    for _ in range(40):
        model.merge(from_bytes(model.to_bytes()))
    with own_server.client() as client:
        client.import_map("big", model).update([2.0])
        own_server.restart()
        assert [info.learned["observed"] for info in client.list()] == [2**40 + 1]


@needs_linux
def test_a_failed_write_is_never_acknowledged_and_the_server_recovers(own_server, rng):
    with own_server.client() as patient, own_server.client(retry_seconds=0.5) as hasty:
        model = patient.create_scalar("mic")
        model.update([1, 2])
        with model.stream("rig") as stream:
            resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
            stream.send(rng.random(1000))
            with pytest.raises(Unavailable, match="the store failed") as refusal:
                hasty.map("mic").update([5])
            assert (refusal.value.stored_rows, stream.offset) == (0, 0)
            assert eventually(lambda: own_server.get("/healthz"))
            resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        own_server.restart()
        assert model.info().learned["observed"] == 1002


def test_a_damaged_snapshot_fails_its_own_map_and_is_kept(own_server):
    with own_server.client() as client:
        sound, broken = client.create_scalar("sound"), client.create_scalar("broken")
        for model in (sound, broken):
            model.update([1, 2])
        whole = broken.to_bytes()  # Before the pin, which an export would hold too.
        for model in (sound, broken):
            model.pin("v1")
        own_server.stop()
        where = "WHERE map_uid = (SELECT uid FROM equiquant_maps WHERE name = 'broken')"
        edit_store(own_server, f"UPDATE equiquant_snapshots SET data = substr(data, 1, 200) {where}")
        edit_store(own_server, f"UPDATE equiquant_pins SET data = substr(data, 1, 40) {where}")
        own_server.start()
        for call in (broken.codebook, lambda: broken.update([3]), lambda: broken.codebook(pin="v1")):
            with pytest.raises(Damaged, match=r"'broken' cannot be read.*kept"):
                call()
        assert sound.update([3]).learned == 1
        with pytest.raises(Damaged, match="without its pins"):
            broken.to_bytes()
        assert broken.export(pins=False) == whole[:200]
        client.delete("broken")
        assert [info.name for info in client.list()] == ["sound"]


def test_damaged_options_fail_their_own_map_which_can_be_deleted(own_server):
    with own_server.client() as client:
        for name in "abc":
            client.create_scalar(name)
        own_server.stop()
        edit_store(own_server, "UPDATE equiquant_maps SET info = '{' WHERE name = 'b'")
        own_server.start()
        assert [info.name for info in client.list()] == ["a", "c"]
        with pytest.raises(Damaged, match="'b'"):
            client.map("b")
        client.delete("b")
        assert client.create_scalar("b").update([1]).learned == 1


def test_a_second_server_on_the_same_folder_or_port_is_refused(server, tmp_path):
    for data, listen, http, message in (
        (server.data, free_address(), free_address(), "another server is using"),
        (tmp_path, server.address, free_address(), f"cannot listen on {server.address}"),
        (tmp_path, free_address(), server.http, f"cannot listen on {server.http}"),
    ):
        second = run_cli("serve", "--data", data, "--listen", listen, "--http", http)
        assert second.returncode == 1
        assert [message in line for line in second.stderr.splitlines()] == [True]


def test_a_store_from_a_newer_release_is_refused_untouched(own_server):
    own_server.stop()
    edit_store(own_server, "UPDATE equiquant_format SET version = version + 1")
    before = {path.name: path.read_bytes() for path in own_server.data.iterdir()}
    refused = run_cli("serve", "--data", own_server.data, "--listen", free_address(), "--http", free_address())
    assert (refused.returncode, "upgrade equiquant" in refused.stderr) == (1, True)
    assert {path.name: path.read_bytes() for path in own_server.data.iterdir()} == before


def test_a_backup_of_a_running_server_restores(own_server, tmp_path, rng):
    with own_server.client() as client:
        model = client.create_scalar("mic")
        stream = model.stream("rig")
        stream.send(rng.random(5000))
        eventually(lambda: model.info().learned["observed"])
        client.backup(tmp_path / "backup")
        state, backup = model.to_bytes(), (tmp_path / "backup").read_bytes()
        model.pin("later")
        streams = [stream, model.stream()]
        for stream in streams:
            stream.send([1])
            stream.flush()
        own_server.kill()
        own_server.data.rename(tmp_path / "lost")
        assert run_cli("restore", tmp_path / "backup", "--data", own_server.data).returncode == 0
        assert "already has a map" in run_cli("restore", tmp_path / "backup", "--data", own_server.data).stderr
        assert (tmp_path / "backup").read_bytes() == backup
        own_server.start()
        assert (model.to_bytes(), model.pins(), model.producers()[0].offset) == (state, [], 5000)
        for stream in streams:
            with pytest.raises(Displaced, match="restore from backup"), stream:
                stream.send([2])


def test_only_a_store_can_be_restored(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("not a database " * 20)
    for source in ("empty", "text", "."):
        refused = run_cli("restore", tmp_path / source, "--data", tmp_path / "target")
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "text"]
