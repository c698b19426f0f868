"""Retries and resumed streams teach nothing twice."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest

from equiquant import ScalarMap
from equiquant.store import open_store
from equiquant_client import Client, Displaced, InvalidArgument, NotFound, Unavailable, sender
from tests.server.relay import Relay
from tests.servers import eventually


@pytest.fixture
def relay(server):
    with Relay(server.address) as running:
        yield running


@pytest.fixture
def with_lost_reply(relay):
    """Makes a call whose first reply never arrives, though `took_effect` shows that the server acted."""

    def run(method, call, took_effect):
        relay.lose_replies(after=f"Service/{method}".encode())
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(call)
            eventually(took_effect)
            assert not pending.done()
            relay.cut()
            return pending.result()

    return run


@pytest.fixture
def flaky(relay):
    with Client(relay.address) as client:
        client.list()
        yield client


def learned(model):
    return model.info().learned["observed"]


def test_additions_survive_a_lost_reply(client, flaky, with_lost_reply, name):
    def exists(name):
        return lambda: name in [info.name for info in client.list()]

    other = ScalarMap()
    other.update(np.arange(10))
    model = with_lost_reply("CreateMap", lambda: flaky.create_scalar(name), exists(name))
    direct = client.map(name)
    assert with_lost_reply("Update", lambda: model.update([1, 2, np.nan]), lambda: learned(direct)) == (2, 1)
    with_lost_reply("MergeMap", lambda: model.merge(other), lambda: learned(direct) > 2)
    assert learned(model) == 12
    many = np.zeros(70_000, np.int8)  # Too many for a plain call, and few enough bytes to need no wider window.
    assert with_lost_reply("Ingest", lambda: model.update(many), lambda: learned(direct) > 12) == (70_000, 0)
    assert learned(model) == 70_012
    assert with_lost_reply("CreatePin", lambda: model.pin("v1"), direct.pins).label == "v1"
    assert learned(with_lost_reply("ImportMap", lambda: flaky.import_map(f"{name}2", other), exists(f"{name}2"))) == 10


def test_a_retried_removal_spares_what_was_made_since(client, flaky, with_lost_reply, name):
    direct = client.create_scalar(name)
    with direct.stream("rig") as stream:
        stream.send([1])
    direct.pin("v1")
    model, before = flaky.map(name), direct.to_bytes()
    with_lost_reply(
        "Reset", lambda: model.reset("observed"), lambda: direct.to_bytes() != before and direct.update([7])
    )
    assert direct.quantiles([0, 1]).tolist() == [7, 7]
    with_lost_reply("DeletePin", lambda: model.delete_pin("v1"), lambda: not direct.pins() and direct.pin("v1"))
    assert direct.codebook(pin="v1").values.tolist() == [7]
    with_lost_reply(
        "DeleteProducer", lambda: model.delete_producer("rig"), lambda: not direct.producers() and direct.stream("rig")
    )
    assert len(direct.producers()) == 1


def test_a_retried_delete_spares_a_new_map_of_that_name(client, flaky, with_lost_reply, name):
    def replaced():
        return name not in [info.name for info in client.list()] and client.create_scalar(name, levels=5)

    client.create_scalar(name)
    with_lost_reply("DeleteMap", lambda: flaky.delete(name), replaced)
    assert client.map(name).options.levels == 5


def test_a_stream_through_many_broken_connections(client, relay, name, rng):
    client.create_scalar(name, levels=4)
    done = threading.Event()

    def disturb():
        while not done.wait(0.15):
            relay.lose_replies()
            done.wait(0.05)
            relay.cut()

    with Client(relay.address) as flaky, ThreadPoolExecutor(1) as pool, flaky.map(name).stream("rig") as stream:
        pool.submit(disturb)
        try:
            for size in (sizes := rng.integers(1, 60_000, 300)):
                stream.send(np.ones(size))
                done.wait(0.003)
        finally:
            done.set()
    assert stream.offset == stream.counts.learned == learned(client.map(name)) == sizes.sum()


def test_the_offset_counts_rows_of_both_channels_and_outlives_a_reset(client, name):
    model = client.create_scalar(name, columns=2)
    with model.stream("rig") as stream:
        assert stream.offset == 0
        stream.send([[1, np.nan]] * 3)
        stream.send([[1, 2]] * 4, "noise")
        stream.flush()
        assert (stream.offset, stream.counts) == (7, (11, 3))
    model.reset("noise")
    with model.stream("rig") as stream:
        assert stream.offset == 7
        stream.send([[0, 0]])
    assert [(producer.name, producer.offset) for producer in model.producers()] == [("rig", 8)]


def test_an_idle_stream_is_stored_without_a_flush(client, name):
    with client.create_scalar(name).stream() as stream:
        stream.send([1, 2, 3])
        assert eventually(lambda: stream.offset) == 3


def test_a_send_is_copied_and_a_bad_one_changes_nothing(client, name):
    model, buffer = client.create_scalar(name), np.zeros(5)
    with model.stream() as stream:
        stream.send(buffer)
        buffer += 1
        with pytest.raises(InvalidArgument):
            stream.send([[1, 2]])
        stream.send(buffer.astype(np.int16))
    assert model.codebook().probabilities.tolist() == [0.5, 0.5]
    with pytest.raises(InvalidArgument, match="closed"):
        stream.send(buffer)


def test_what_was_sent_is_stored_when_the_block_fails_or_the_client_closes(server, client, name):
    model = client.create_scalar(name)
    with pytest.raises(KeyError), model.stream() as stream:  # noqa: PT012
        stream.send([1])
        raise KeyError
    with server.client() as other:
        other.map(name).stream().send([2])
    assert learned(model) == 2


def test_a_second_stream_displaces_the_first(client, name):
    model = client.create_scalar(name)
    first = model.stream("rig")
    first.send([1, 2])
    first.flush()
    with model.stream("rig") as second:
        assert second.offset == 2
        with pytest.raises(Displaced, match="'rig' was taken over") as refusal, first:
            first.send([3])
        assert refusal.value.stored_rows == 2
        second.send([4])
    assert learned(model) == 3


def test_a_stream_that_was_away_learns_that_it_is_displaced(client, relay, name):
    model = client.create_scalar(name)
    with Client(relay.address) as flaky:
        away = flaky.map(name).stream("rig")
        relay.cut()
        model.stream("rig").close()
        with pytest.raises(Displaced), away:
            away.send([1])
    assert learned(model) == 0


def test_deleting_a_producer_ends_its_stream_and_restarts_its_offset(client, name):
    model = client.create_scalar(name)
    stream = model.stream("rig")
    stream.send([1])
    stream.flush()
    model.delete_producer("rig")
    with pytest.raises(Displaced, match="was deleted"), stream:
        stream.send([2])
    with pytest.raises(NotFound, match="no producer"):
        model.delete_producer("rig")
    with model.stream("rig") as again:
        assert again.offset == 0


def test_a_map_created_again_is_new_to_an_old_stream(client, relay, name):
    client.create_scalar(name)
    with Client(relay.address) as flaky:
        old = flaky.map(name)
        stream = old.stream("rig")
        relay.cut()
        client.delete(name)
        new = client.create_scalar(name)
        with pytest.raises(NotFound, match="was deleted"), stream:
            stream.send([1])
        with pytest.raises(NotFound):
            old.update([1])
    assert learned(new) == 0


def test_giving_up_says_how_much_is_stored(own_server):
    with own_server.client(retry_seconds=0.3) as client:
        stream = client.create_scalar("mic").stream()
        stream.send(np.zeros(1200))
        stream.flush()
        own_server.kill()
        with pytest.raises(Unavailable, match=r"gave up.*1,200 of the 1,205 rows"), stream:
            stream.send(np.zeros(5))


def test_a_sender_waits_while_its_buffer_is_full(own_server):
    with own_server.client() as client, ThreadPoolExecutor(1) as pool:
        model = client.create_scalar("mic")
        with model.stream() as stream:
            own_server.pause()
            sending = pool.submit(stream.send, np.zeros(10_000_000))
            eventually(lambda: stream.full)
            assert not sending.done()
            own_server.resume()
            sending.result()
        assert learned(model) == 10_000_000


def test_time_spent_idle_does_not_count_as_an_outage(relay, name):
    with Client(relay.address, retry_seconds=2) as client, client.create_scalar(name).stream() as stream:
        relay.cut()
        time.sleep(2.5)
        relay.lose_replies()
        stream.send([1])
        time.sleep(0.3)
        relay.cut()
    assert stream.offset == 1


def test_an_unnamed_stream_goes_on_after_the_server_has_forgotten_it(own_server, monkeypatch):
    with own_server.client() as client, client.create_scalar("mic").stream() as stream:
        stream.send([1, 2])
        stream.flush()
        own_server.kill()
        with closing(open_store(own_server.data, None)) as store:
            store.expire(time.time() + 86_401)
            assert store.dump(next(store.rows()).uid).producers == []
        monkeypatch.setattr(sender, "FORGOTTEN_SECONDS", 0)
        own_server.start()
        stream.send([3])
    assert stream.offset == 3


def test_hundreds_of_streams_share_one_thread(client, name):
    model, before = client.create_scalar(name), threading.active_count()
    with ExitStack() as opened:
        for _ in range(200):
            opened.enter_context(model.stream()).send([1])
        assert threading.active_count() < before + 5
    assert learned(model) == 200
