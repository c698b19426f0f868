"""Past a limit the server refuses; below it, nobody starves."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from equiquant_api.limits import MAX_SNAPSHOT_BYTES
from equiquant_api.wire.tensors import fill_tensor
from equiquant_api.wire.v1 import codebooks_pb2, codebooks_pb2_grpc, ingest_pb2, ingest_pb2_grpc
from equiquant_client import LimitExceeded
from tests.servers import Server, eventually

LIMITS = {"max-maps": 40, "max-streams": 30, "max-producers": 3, "max-pins": 2, "memory-mib": 2, "queue-mib": 4}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    options = [f"--{name}={value}" for name, value in LIMITS.items()]
    with Server(tmp_path_factory.mktemp("small"), *options, "--stall-seconds=1", "--metrics-maps=2") as running:
        yield running


@pytest.fixture
def client(small):
    with small.client() as connected:
        yield connected
        for info in connected.list():
            connected.delete(info.name)


@pytest.mark.parametrize(
    "create",
    [
        lambda client: client.create_scalar("big", levels=4096, columns=4096),
        lambda client: client.create_scalar("big", columns=500),
        lambda client: client.create_vector("big", 4096, (256, 256)),
        lambda client: client.create_vector("big", 2, (257, 256)),
        lambda client: client.import_map("big", bytes(MAX_SNAPSHOT_BYTES + 1)),
    ],
)
def test_a_map_that_is_too_large_is_refused(client, create):
    with pytest.raises(LimitExceeded):
        create(client)
    assert client.list() == []


def test_maps_producers_and_pins_are_counted(client):
    models = [client.create_scalar(f"map-{index}") for index in range(40)]
    for _ in range(5):
        models[0].update([1])
    for name in "abc":
        models[0].stream(name).close()
    for label in "ab":
        models[0].pin(label)
    for call in (lambda: client.create_scalar("more"), lambda: models[0].stream("d"), lambda: models[0].pin("c")):
        with pytest.raises(LimitExceeded, match="at its limit"):
            call()
    models[0].delete_producer("a")
    models[0].stream("d").close()
    assert client.create_scalar("map-0", exist_ok=True).info().learned["observed"] == 5


def test_idle_streams_at_the_limit_starve_no_other_call(client, small):
    model = client.create_scalar("mic")
    with ExitStack() as streams:
        for _ in range(30):
            streams.enter_context(model.stream())
        assert small.metric("equiquant_open_streams") == [30]
        for call in (model.stream, lambda: next(model.watch())):
            with pytest.raises(LimitExceeded, match="30 open streams"):
                call()
        assert model.update([1, 2]).learned == 2
        assert model.quantize([2]).codes.tolist() == [1]
    eventually(lambda: small.metric("equiquant_open_streams") == [0])


def test_maps_beyond_the_memory_budget_are_unloaded_and_come_back(client, small):
    models = [client.create_scalar(f"map-{index}", columns=4) for index in range(25)]
    with ExitStack() as opened:
        streams = [opened.enter_context(model.stream("rig")) for model in models]
        for _ in range(3):
            for index, stream in enumerate(streams):
                stream.send(np.full((10, 4), index))
                stream.flush()
        assert small.metric("equiquant_loaded_maps")[0] < 25
        assert small.metric("equiquant_loaded_bytes")[0] <= 2 << 20
    for index, model in enumerate(models):
        assert (model.quantiles(0.5, column=3), model.info().learned["observed"]) == (index, 120)
    assert len(small.metric("equiquant_samples_learned_total", channel="noise")) <= 2
    assert small.metric("equiquant_unexported", kind="maps")[0] > 0


def test_senders_wait_for_room_in_the_queue(client, small):
    model, queued = client.create_scalar("mic"), []
    with ThreadPoolExecutor(12) as pool:
        sending = [pool.submit(model.update, np.arange(1_000_000.0)) for _ in range(12)]
        while not all(one.done() for one in sending):
            queued += small.metric("equiquant_queued_bytes")
    assert [one.result().learned for one in sending] == [1_000_000] * 12
    assert model.info().learned["observed"] == 12_000_000
    assert max(queued) <= 4 << 20
    assert small.metric("equiquant_queued_bytes") == [0]


def test_a_client_that_stops_reading_or_sending_is_dropped_and_blocks_nobody(client, small):
    model, done = client.create_scalar("mic"), threading.Event()
    model.update([1, 2])
    request = codebooks_pb2.EvaluateRequest(map={"name": "mic"}, function=codebooks_pb2.FUNCTION_CDF)
    fill_tensor(request.points, np.zeros(150_000, np.int8))

    def silent():
        done.wait(60)
        yield request

    with grpc.insecure_channel(small.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stub = codebooks_pb2_grpc.CodebookServiceStub(channel)
        calls = [stub.Evaluate(iter([request] * 20)) for _ in range(3)] + [stub.Evaluate(silent())]
        assert model.update(np.zeros(2_000_000)).learned == 2_000_000
        time.sleep(4)
        assert small.metric("equiquant_queued_bytes") == small.metric("equiquant_open_calls") == [0]
        for call in calls:
            with pytest.raises(grpc.RpcError, match=r"client (read|sent) nothing for 1 seconds"):
                list(call)
        done.set()


@pytest.mark.parametrize(
    "oversized",
    [{"segments": [{"rows": {"dtype": "DTYPE_INT8", "data": bytes(5 << 20)}}]}, {"segments": [{}] * 20_000}],
)
def test_an_oversized_request_is_refused(client, small, oversized):
    model = client.create_scalar("mic")
    request = ingest_pb2.IngestRequest(open={"map": {"name": "mic"}}, **oversized)
    with grpc.insecure_channel(small.address) as channel, pytest.raises(grpc.RpcError) as refusal:
        list(ingest_pb2_grpc.IngestServiceStub(channel).Ingest(iter([request])))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert model.info().learned["observed"] == 0
