"""Two nodes on one PostgreSQL database."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from sqlalchemy import text

from equiquant.store import PostgresStore
from equiquant_client import Displaced, NotFound, Unavailable
from tests.servers import Server, eventually, run_cli


@pytest.fixture(scope="module")
def nodes(postgres, tmp_path_factory):
    url = postgres.database()
    with (
        Server(tmp_path_factory.mktemp("left"), store=url) as left,
        Server(tmp_path_factory.mktemp("right"), store=url) as right,
        left.client() as first,
        right.client() as second,
    ):
        yield SimpleNamespace(url=url, left=left, right=right, first=first, second=second)


@pytest.fixture
def pair(nodes, name):
    """One map, through each node."""
    return nodes.first.create_scalar(name, levels=4), nodes.second.map(name)


def learned(model):
    return model.info().learned["observed"]


def test_updates_and_streams_that_fight_over_a_map_all_land_once(pair):
    def produce(model):
        with model.stream() as stream:
            for _ in range(20):
                stream.send(np.arange(1000))
                model.update(np.arange(10))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(produce, pair))
    assert [learned(model) for model in pair] == [40_400] * 2


def test_a_displaced_node_stops_answering_from_its_old_state(pair):
    pair[0].update([1])
    assert pair[1].quantiles(1) == 1
    pair[1].update([2])
    time.sleep(1)
    assert pair[0].quantiles(1) == 2


def test_reads_do_not_take_a_map(nodes, pair, name):
    pair[0].update([1])
    pair[1].quantize([1])
    pair[1].pin("v1")
    with closing(PostgresStore(nodes.url)) as store:
        assert store.get(name).epoch == 1


def test_a_paused_node_cannot_overwrite_its_successor(nodes, pair):
    with pair[0].stream("rig") as stream:
        stream.send([1, 1, 1])
        eventually(lambda: learned(pair[0]))
        nodes.left.pause()
        try:
            pair[1].update([2, 2, 2])
        finally:
            nodes.left.resume()
    assert eventually(lambda: learned(pair[1])) == 6
    assert pair[0].codebook().probabilities.tolist() == [0.5, 0.5]


def test_a_node_paused_inside_a_transaction_loses_its_locks(nodes, pair, name):
    def pause_inside(store):
        with store._transaction() as db:
            db.execute(text("UPDATE equiquant_maps SET revision = 99 WHERE name = :name"), {"name": name})
            assert pair[1].update([1]).learned == 1

    with closing(PostgresStore(nodes.url)) as paused, pytest.raises(Unavailable) as failure:
        pause_inside(paused)
    assert "idle-in-transaction" in str(failure.value.__cause__)
    assert learned(pair[1]) == 1


def test_a_rival_on_another_node_displaces_a_stream(pair):
    first = pair[0].stream("rig")
    with pair[1].stream("rig") as second:
        with pytest.raises(Displaced), first:
            first.send([1])
        second.send([2, 2])
    assert learned(pair[0]) == 2


def test_lists_pins_and_deletion_are_right_from_any_node(nodes, pair, name):
    pair[0].update([1])
    pair[1].codebook()
    pair[0].update([2])
    pair[1].pin("v1")
    assert pair[0].codebook(pin="v1").values.tolist() == [1, 2]
    pair[1].delete_pin("v1")
    assert pair[0].pins() == []
    nodes.second.delete(name)
    assert name not in [info.name for info in nodes.first.list()]
    with pytest.raises(NotFound):
        pair[0].update([3])
    nodes.second.create_scalar(name, columns=2).update([[5, 6]])
    assert nodes.first.map(name).quantiles(0, column=1) == 6


def test_the_nodes_ride_out_a_crash_of_the_database(postgres, pair):
    with pair[0].stream("rig") as stream, ThreadPoolExecutor(1) as pool:
        stream.send(np.ones(100))
        postgres.stop()
        try:
            stream.send(np.ones(100))
            updating = pool.submit(pair[1].update, [2])
            time.sleep(1.5)
            assert not updating.done()
        finally:
            postgres.start()
    assert (updating.result().learned, learned(pair[0])) == (1, 201)


def test_a_sqlite_store_moves_into_postgres_and_back(nodes, own_server, tmp_path, name):
    with own_server.client() as client:
        model = client.create_scalar(name)
        with model.stream("rig") as stream:
            stream.send(np.arange(50))
        model.pin("v1")
        before = model.to_bytes(), model.pins(), model.producers()
    assert "another server is using" in run_cli("restore", own_server.data, "--store", nodes.url).stderr
    own_server.kill()
    assert run_cli("restore", own_server.data, "--store", nodes.url).stderr == "Restored 1 map.\n"
    nodes.second.backup(tmp_path / "backup")
    back = Server(tmp_path / "back")
    run_cli("restore", tmp_path / "backup", "--data", back.data)
    with back, back.client() as client:
        for moved in (nodes.first.map(name), client.map(name)):
            assert (moved.to_bytes(), moved.pins(), moved.producers()) == before


def test_a_database_that_cannot_be_opened_is_named_without_its_password(postgres):
    refused = run_cli("serve", "--store", f"postgresql://equiquant:hunter2@{postgres.address}/absent")
    assert (refused.returncode, '"absent"' in refused.stderr, "hunter2" in refused.stderr) == (1, True, False)
