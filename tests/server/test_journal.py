"""Small changes to a large map are stored as a journal, whose replay gives the very same map."""

import shutil
import sqlite3
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

from equiquant.server.registry import Delivery, journal
from equiquant.server.registry.journal import Journal
from equiquant.store import FILE_NAME
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest
from equiquant_client import Damaged, InvalidArgument
from tests.servers import Server, run_cli

COLUMNS = 16


def query(file, statement):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement).fetchall()


def journaled_maps(file):
    names = query(file, "SELECT DISTINCT name FROM equiquant_journal JOIN equiquant_maps ON uid = map_uid")
    return {name for (name,) in names}


def fill(model, rng):
    """A snapshot, and a few commits of journal."""
    model.update(rng.normal(size=(3000, COLUMNS)))
    for rows in (1, 30, 7):
        model.update(rng.normal(size=(rows, COLUMNS)))
    return model


@pytest.mark.usefixtures("server")  # It fills the cache. A kernel that was just compiled may round differently.
def test_replay_gives_the_bytes_that_learning_gave(own_server, rng, tmp_path):
    with own_server.client() as client:
        models = [
            client.create_scalar("auto", columns=COLUMNS, half_life="auto"),
            client.create_vector("balanced", COLUMNS, (8,), "balanced"),
            client.create_scalar("rows", columns=COLUMNS, half_life=500),
            client.create_scalar("seconds", columns=COLUMNS, half_life_seconds=0.5),
            client.create_scalar("stepping", 256, COLUMNS, rule="mer-fast"),
            client.create_vector("vector", COLUMNS, (4, 4), "kmeans"),
            client.create_scalar("waveform", columns=COLUMNS, sample_rate=1000),
        ]
        for model in models:
            with fill(model, rng).stream("rig") as stream:
                stream.send(pd.DataFrame(rng.normal(size=(5, COLUMNS))).add_prefix("named"))
                stream.send(np.full((2, COLUMNS), np.nan), "noise")
                stream.send(rng.integers(9, size=(20, COLUMNS)), "noise")
        client.map("seconds").update(
            rng.normal(size=(3, COLUMNS)), timestamp=time.time() - np.arange(3), weights=[1, 2, 0.5]
        )
        exported = [model.to_bytes() for model in models]
        client.backup(tmp_path / "backup")
        data = own_server.data
        # A stop writes what is in memory, which no replay has touched. A copy of the files is as after a crash.
        crashed = Server(tmp_path / "crashed")
        own_server.pause()
        shutil.copytree(data, crashed.data)
        own_server.resume()
        assert own_server.stop() == 0
    assert journaled_maps(crashed.data / FILE_NAME) == {model.name for model in models}
    assert journaled_maps(data / FILE_NAME) == journaled_maps(tmp_path / "backup") == set()
    states = "SELECT data FROM equiquant_snapshots JOIN equiquant_maps ON uid = map_uid ORDER BY name, piece"
    assert b"".join(piece for (piece,) in query(data / FILE_NAME, states)) == b"".join(exported)
    assert query(tmp_path / "backup", states) == query(data / FILE_NAME, states)
    assert run_cli("restore", crashed.data, "--data", tmp_path / "moved").returncode == 0
    assert query(tmp_path / "moved" / FILE_NAME, states) == query(data / FILE_NAME, states)
    with crashed, crashed.client() as client:
        for model in models:
            client.map(model.name).codebooks()
        assert crashed.stop() == 0
    assert query(crashed.data / FILE_NAME, states) == query(data / FILE_NAME, states)


def test_a_reset_a_merge_and_a_copy_drop_the_journal_and_damage_to_one_is_found(own_server, rng):
    names = ("reset", "merged", "copied", "flipped", "gapped")
    with own_server.client() as client:
        reset, merged, copied, flipped, gapped = (fill(client.create_scalar(n, columns=COLUMNS), rng) for n in names)
        reset.reset("noise")
        merged.merge(reset)
        copied.copy_channel(reset, "observed")
        own_server.kill()
        file = own_server.data / FILE_NAME
        assert journaled_maps(file) == {"flipped", "gapped"}
        of = "map_uid = (SELECT uid FROM equiquant_maps WHERE name = '{}')".format
        spoiled = "CAST(substr(data, 1, 99) || zeroblob(8) || substr(data, 108) AS BLOB)"
        query(file, f"UPDATE equiquant_journal SET data = {spoiled} WHERE {of('flipped')}")
        query(file, f"DELETE FROM equiquant_journal WHERE {of('gapped')} AND revision = 4")
        own_server.start()
        for model, cause in ((flipped, "checksum"), (gapped, "counts")):
            with pytest.raises(Damaged, match=cause):
                model.codebook()
        assert merged.info().learned["observed"] == 2 * 3038 * COLUMNS


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of bytes written")
def test_a_map_writes_a_small_multiple_of_what_it_is_sent(server, client, name, rng):
    def written():
        return psutil.Process(server.process.pid).io_counters().write_chars

    model = client.create_scalar(name, columns=64)
    model.update(rng.normal(size=(5000, 64)))
    rows = rng.normal(size=(100, 64))
    commits = 5 * len(model.to_bytes()) // rows.nbytes
    before = written()
    for _ in range(commits):
        model.update(rows)
    assert written() - before < commits * (6 * rows.nbytes + 32_768)


def test_entries_decode_as_they_were_and_no_flipped_bit_or_cut_goes_unseen():
    request = IngestRequest(offset=7, segments=[{"rows": {"values": [1, 2]}, "batch_rows": [1, 1]}])
    deliveries = [Delivery(request, "rig", 1.5e9), Delivery(IngestRequest(), "", 0.0)]
    entries = b"".join(map(journal.encode, deliveries))
    assert list(journal.decode(entries)) == deliveries
    for place in range(len(entries)):
        flipped = bytearray(entries)
        flipped[place] ^= 1
        with pytest.raises(InvalidArgument, match="journal"):
            list(journal.decode(flipped))
    with pytest.raises(InvalidArgument, match="cut short"):
        list(journal.decode(entries[:-1]))


def test_a_journal_takes_entries_until_it_outgrows_its_snapshot_or_is_slow_to_replay():
    kept = Journal(snapshot_bytes=100_000)
    kept.add(bytes(60_000), seconds=0.6)
    kept.take_unsaved()
    assert kept.takes(40_000, seconds=0.3)
    assert not kept.takes(40_001, seconds=0)
    assert not kept.takes(1, seconds=0.5)
    kept.give_up()
    assert not kept.takes(1, seconds=0)
