"""Work that takes minutes holds up nobody, and stops when it is no longer wanted."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from equiquant_client import NotFound, Unavailable
from tests.servers import Server, eventually

HOURS_OF_ROWS = 200_000


def falls_idle(server):
    """Whether the server comes to use under a tenth of a core. Even a loaded machine gives busy threads more."""
    process = psutil.Process(server.process.pid)
    return eventually(lambda: process.cpu_percent(1) < 10, 15)


def slow_field(client, rng, name):
    """A map with 5 rows stored, and a stream whose next request is being learned."""
    field = client.create_vector(name, 2, (64, 64), "neural-field", steps=5000)
    stream = field.stream("rig")
    stream.send(rng.random((5, 2)))
    stream.flush()
    stream.send(rng.random((HOURS_OF_ROWS, 2)))
    time.sleep(1)
    return field, stream


def test_a_map_that_learns_slowly_is_read_saved_deleted_and_stopped(own_server, rng, tmp_path):
    with own_server.client(timeout=30) as client:
        field, stream = slow_field(client, rng, "deleted")
        assert field.quantize([[0.1, 0.2]]).codes.shape == (1,)
        field.pin("early")
        assert field.report().rows == 5
        assert client.import_map("exported", field).info().learned["observed"] == 5
        client.backup(tmp_path / "backup")
        client.delete("deleted")
        with pytest.raises(NotFound):
            stream.close()
        assert falls_idle(own_server)

        field, stream = slow_field(client, rng, "stopped")
        assert own_server.stop() == 0
        stream.abort()
        own_server.start()
        assert field.info().learned["observed"] == field.producers()[0].offset == 5


def test_a_solve_stops_when_its_caller_has_gone(own_server, rng):
    shape = (2000, 1000)
    with own_server.client() as client, own_server.client(timeout=1) as hasty:
        wide = client.create_scalar("wide", columns=shape[1])
        wide.update((rng.choice([-1, 1], shape) + rng.normal(0, 0.6, shape)).astype(np.float32))
        wide.update(rng.normal(0, 0.6, shape).astype(np.float32), "noise")
        with pytest.raises(Unavailable, match="timeout"):
            hasty.map("wide").codebooks("clean")
        process = psutil.Process(own_server.process.pid)
        before = process.cpu_times().user
        assert falls_idle(own_server)
        assert process.cpu_times().user - before < 2  # Of a minute or so.
        assert len(wide.codebook("clean", column=999).values) == 32


def test_the_writers_of_a_slow_map_leave_room_for_those_of_another(tmp_path, rng):
    with Server(tmp_path, "--queue-mib", "32") as server, server.client(timeout=30) as client:
        other = client.create_scalar("other")
        field, stream = slow_field(client, rng, "slow")
        rows = rng.random((100_000, 2))  # Twenty of these are more than the whole queue.
        with ThreadPoolExecutor(20) as writers:
            for _ in range(20):
                writers.submit(field.update, rows)
            try:
                eventually(lambda: server.metric("equiquant_queued_bytes")[0] > 16_000_000)
                assert other.update(np.ones(300_000)).learned == 300_000
            finally:
                stream.abort()
                client.delete("slow")
        eventually(lambda: server.metric("equiquant_queued_bytes")[0] == 0)
