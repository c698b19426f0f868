"""A distant sender spreads its requests over several calls, and the map learns them in order."""

import queue

import grpc
import numpy as np
import pytest

from equiquant import ScalarMap
from equiquant_api.wire.tensors import fill_tensor
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest, Open
from equiquant_api.wire.v1.ingest_pb2_grpc import IngestServiceStub
from equiquant_client import side_calls
from tests.servers import Server, eventually


class Call:
    """An ingest call that has been opened, and has had its first response."""

    def __init__(self, channel, name, token="token", side=False):
        self._requests = queue.SimpleQueue()
        self._requests.put(IngestRequest(open=Open(map={"name": name}, token=token, claim=not side, side=side)))
        self.responses = IngestServiceStub(channel).Ingest(iter(self._requests.get, None), timeout=60)
        next(self.responses)

    def send(self, offset, values=None, flush=False):
        request = IngestRequest(offset=offset, flush=flush)
        if values is not None:
            fill_tensor(request.segments.add().rows, values)
        self._requests.put(request)

    def close(self):
        self._requests.put(None)
        return list(self.responses)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has room for two side calls."""
    with Server(tmp_path_factory.mktemp("server"), "--queue-mib", 48, "--stall-seconds", 2) as running:
        yield running


def refusal(action):
    with pytest.raises(grpc.RpcError) as failure:
        action()
    return failure.value.code().name, failure.value.details()


def test_requests_that_overtake_one_another_are_learned_in_order(client, channel, name, rng):
    remote, local = client.create_scalar(name, half_life=500), ScalarMap(half_life=500)
    batches = rng.normal(size=(3, 2000)) + np.c_[[0, 5, 10]]
    stream, first, second = (Call(channel, name, side=side) for side in (False, True, True))
    stream.send(6000, flush=True)
    second.send(4000, batches[2])
    first.send(0, batches[0])
    first.send(2000, batches[1])
    assert next(each.offset for each in stream.responses if each.offset == 6000)
    assert first.close() == second.close() == []
    stream.close()
    for batch in batches:
        local.update(batch)
    assert remote.to_bytes() == local.to_bytes()


def test_a_side_call_needs_its_stream_and_room(client, channel, name):
    client.create_scalar(name)
    assert "not open here" in refusal(lambda: Call(channel, name, side=True))[1]
    stream = Call(channel, name)
    assert "not open here" in refusal(lambda: Call(channel, name, token="other", side=True))[1]
    sides = [Call(channel, name, side=True) for _ in range(2)]
    assert refusal(lambda: Call(channel, name, side=True)) == (
        "UNAVAILABLE",
        "the server has no room for another side call",
    )
    for call in (*sides, stream):
        call.close()


def test_rows_that_never_come_end_the_stream_in_a_way_that_resumes(client, channel, name):
    model = client.create_scalar(name)
    stream = Call(channel, name)
    Call(channel, name, side=True).close()
    stream.send(10, np.ones(5))
    assert refusal(stream.close)[0] == "UNAVAILABLE"
    assert model.info().learned["observed"] == 0


def test_a_side_call_that_outlives_its_stream_teaches_nothing(client, channel, name):
    model = client.create_scalar(name)
    stream, side = Call(channel, name), Call(channel, name, side=True)
    stream.close()
    resumed = Call(channel, name)
    for call in (resumed, side):
        call.send(0, np.ones(100))
        call.close()
    assert model.info().learned["observed"] == 100


@pytest.mark.parametrize(("seconds", "helps"), [(0.005, False), (0.16, True), (0.7, True), (5, False)])
def test_side_calls_are_for_a_long_link_and_not_for_a_slow_one(seconds, helps):
    assert side_calls.is_held_up_by_distance(2**21, seconds) == helps


def test_a_side_calls_bad_request_is_refused_on_the_streams_own_call(client, channel, name):
    client.create_scalar(name)
    stream, side = Call(channel, name), Call(channel, name, side=True)
    side.send(0, np.ones((5, 3)))
    assert refusal(lambda: list(stream.responses))[0] == "INVALID_ARGUMENT"
    side.close()


def test_the_client_teaches_the_same_through_side_calls(server, client, name, rng, monkeypatch):
    def calls():
        return sum(server.metric("equiquant_calls_total", method="Ingest", code="OK"))

    samples = np.cumsum(rng.standard_normal(2**23, np.float32))
    near, far = (client.create_scalar(name + where, half_life=1e6) for where in ("near", "far"))

    def used_side_calls():
        """They open only while requests wait, which on a busy machine may never be so."""
        for model, slow_seconds in ((near, np.inf), (far, 0)):
            monkeypatch.setattr(side_calls, "SLOW_WRITE_SECONDS", slow_seconds)
            before = calls()
            assert model.update(samples).learned == len(samples)
        return calls() - before > 1

    eventually(used_side_calls)
    assert far.quantiles([0.1, 0.5, 0.9]) == pytest.approx(
        near.quantiles([0.1, 0.5, 0.9]), abs=0.01 * float(samples.std())
    )
