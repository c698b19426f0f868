"""HAProxy, PostgreSQL and three nodes, with TLS on both hops."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import equiquant
from equiquant_client import Unauthenticated
from tests.deploy.cluster import Cluster
from tests.deploy.programs import needs
from tests.servers import eventually

pytestmark = needs("haproxy")

MAPS = 30
BATCH_ROWS, PAUSE_SECONDS, MAX_ROUNDS = 64, 0.1, 2400
# Each batch repeats one of these values, in turn. A map holds so few exactly, so their shares show any batch
# that was learned in another's place, which the total would not.
VALUES = 16


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres.database(), size=3, spares=1) as running:
        yield running


@contextmanager
def feeding(streams):
    """Send a batch to every stream, round after round. Gives the value of each round so far."""
    sent, stop = [], threading.Event()

    def feed():
        while not stop.wait(PAUSE_SECONDS) and len(sent) < MAX_ROUNDS:
            value = len(sent) % VALUES
            for stream in streams:
                stream.send(np.full(BATCH_ROWS, value))
            sent.append(value)

    with ThreadPoolExecutor(1) as thread:
        feeder = thread.submit(feed)
        try:
            yield sent
        finally:
            stop.set()
            feeder.result()


def calls(cluster, kind):
    return np.array([int(cluster.status(node)[kind]) for node in cluster.nodes])


def test_all_calls_about_a_map_reach_one_node(cluster, name):
    before = calls(cluster, "stot")
    for _ in range(3):
        with cluster.client() as client:
            model = client.create_scalar(name, exist_ok=True)
            model.update(range(100))
            model.quantize([1.0])
    assert np.count_nonzero(calls(cluster, "stot") - before) == 1


def test_the_nodes_check_tokens_behind_the_proxy(cluster):
    with cluster.client(token="not-the-right-token") as client, pytest.raises(Unauthenticated):
        client.list()


def test_one_client_may_have_more_streams_than_the_proxy_allows_by_default(cluster, name):
    with cluster.client() as client:
        model = client.create_scalar(name)
        with ExitStack() as streams:
            for _ in range(110):
                streams.enter_context(model.stream()).send([1.0])
        assert model.info().learned["observed"] == 110


def test_every_sample_is_learned_once_through_every_kind_of_failure(cluster, postgres):
    killed, paused, drained, added = cluster.nodes

    def recovers():
        """Wait until each stream has had rows acknowledged that were sent after this moment."""
        rows = (len(sent) + 2) * BATCH_ROWS
        eventually(lambda: all(stream.offset >= rows for stream in streams), 60)

    def open_calls(node):
        return int(cluster.status(node)["scur"])

    with cluster.client() as client:
        models = [client.create_scalar(f"sensor-{index}", levels=VALUES) for index in range(MAPS)]
        with ExitStack() as closing:
            streams = [closing.enter_context(model.stream("rig")) for model in models]
            sent = closing.enter_context(feeding(streams))
            recovers()
            assert all(open_calls(node) >= 5 for node in (killed, paused, drained))

            killed.kill()
            recovers()

            paused.pause()
            recovers()
            paused.resume()
            eventually(lambda: cluster.status(paused)["status"] == "UP")
            recovers()

            # Streams stay where they are until a write, sent to the map's new node, takes it from under them.
            cluster.start(added)
            for model in models:
                model.update([0.0], "noise")
            recovers()
            assert open_calls(added) > 0

            postgres.stop()
            try:
                eventually(lambda: all("the store failed" in node.log for node in (paused, drained, added)))
            finally:
                postgres.start()
            recovers()

            # The streams went to whichever nodes were healthy first. Writes bring each back to its map's own.
            eventually(lambda: cluster.status(drained)["status"] == "UP")
            for model in models:
                model.update([0.0], "noise")
            recovers()
            assert open_calls(drained) > 0
            assert drained.stop() == 0
            recovers()

    counts = np.bincount(sent)
    with cluster.client(added.address) as client:  # An export is what the database holds.
        for model, stream in zip(models, streams, strict=True):
            stored = equiquant.from_bytes(client.map(model.name).to_bytes())
            assert stream.offset == len(sent) * BATCH_ROWS
            assert stored.info().learned == {"observed": stream.offset, "noise": 2}
            assert stored.codebook().probabilities == pytest.approx(counts / len(sent), abs=1e-9)
