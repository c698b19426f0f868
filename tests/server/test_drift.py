"""What only a server has of drift, weights and times: pins, streams and gauges."""

import numpy as np
import pytest

from equiquant import InvalidArgument, NotFound, ScalarMap
from equiquant.server.monitor.drift import drift_from_pin
from equiquant.server.monitor.latest import drawn_by_weight
from equiquant_api.codebooks import ScalarCodebook
from equiquant_api.drift import drift_of_codes
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from tests.servers import eventually


@pytest.fixture(scope="module")
def server(quiet_server):
    return quiet_server


def test_a_pin_is_compared_with_its_own_source(client, name, rng):
    model = client.create_scalar(name)
    model.update(rng.normal(0, 3, 20_000))
    model.update(rng.normal(size=20_000), "noise")
    model.pin("quiet", "noise", levels=10)
    assert len(model.codebook(pin="quiet")) == 10
    assert model.drift("quiet")[0].psi == pytest.approx(0, abs=1e-9)
    assert model.drift("quiet", "observed")[0].psi > 0.5
    with pytest.raises(NotFound, match="no pin"):
        model.drift("absent")
    with pytest.raises(InvalidArgument, match="leave them out"):
        model.codebook(pin="quiet", levels=4)


def test_a_stream_keeps_each_sends_weights_and_times(client, name, rng):
    model, local = client.create_scalar(name, half_life_seconds=60), ScalarMap(half_life_seconds=60)
    with model.stream("rig") as stream:
        for _ in range(40):
            x = rng.integers(0, 50, 10)
            times = 1.7e9 + 60 * rng.random(rng.choice([10, 1])).squeeze()
            weights = rng.random(10) if rng.random() < 0.6 else None
            stream.send(x, timestamp=times, weights=weights)
            local.update(x, timestamp=times, weights=weights)
    assert stream.offset == 400
    assert model.cdf(np.arange(50)) == pytest.approx(local.cdf(np.arange(50)))


def test_an_automatic_half_life_sees_the_sends_as_they_were(client, name, rng):
    model, local = client.create_scalar(name, half_life="auto"), ScalarMap(half_life="auto")
    with model.stream() as stream:
        for rows in rng.normal(size=6000).cumsum().reshape(-1, 20):
            stream.send(rows)
            local.update(rows)
    assert model.codebook() == local.codebook()


def test_the_worst_column_shows_past_the_cap(server, client, name, rng):
    def gauge(metric, column):
        return server.metric(f"equiquant_{metric}", map=name, column=str(column))

    model = client.create_scalar(name, columns=12)
    model.update(rng.normal(5, 1, (1000, 12)))
    model.pin("older")
    model.reset("observed")
    model.update(rng.normal(size=(200_000, 12)).astype(np.float32))
    model.pin("newest")
    model.update(rng.normal(size=(1000, 12)), "noise")
    model.pin("noise", "noise")
    model.update(rng.normal(np.arange(12) == 9, 1, (5000, 12)))
    eventually(lambda: gauge("pin_psi", 9) == [pytest.approx(1, rel=0.15)])
    assert gauge("pin_ks_ratio", 9) == [pytest.approx(0.383, abs=0.03)]
    assert gauge("drift_ratio", 9) == [pytest.approx(0.375, abs=0.03)]
    assert gauge("pin_psi", 0)[0] < 0.02
    assert len(server.metric("equiquant_pin_psi", map=name)) == 5


def test_the_gauges_count_rows_by_their_weights(server, client, name, rng):
    model, x = client.create_scalar(name), rng.normal(size=60_000)
    model.update(x[:50_000], weights=np.exp(x[:50_000]))
    model.pin("v1")
    with model.stream() as stream:
        for rows in x[50_000:].reshape(-1, 100):
            stream.send(rows, weights=np.exp(rows))
    for metric in ("pin_ks_ratio", "drift_ratio"):  # Without the weights they would be 0.38.
        assert eventually(lambda metric=metric: server.metric(f"equiquant_{metric}", map=name))[0] < 0.07


def test_a_vector_map_has_the_pin_gauges(server, client, name, rng):
    model = client.create_vector(name, 2, (64,), "kmeans")
    model.update(rng.normal(size=(20_000, 2)))
    model.pin("v1")
    model.update(rng.normal([1, 0], 1, (5000, 2)))
    eventually(lambda: server.metric("equiquant_pin_psi", map=name) == [pytest.approx(1, rel=0.2)])


@pytest.mark.parametrize(("cells", "rows"), [(32, 256), (1024, 4096), (4096, 4096)])
def test_chance_alone_gives_no_psi(rng, cells, rows):
    book = ScalarCodebook(np.arange(cells), np.full(cells, 1 / cells), np.arange(1, cells))
    found = [drift_of_codes(0, book, rng.integers(0, cells, rows)).psi for _ in range(40)]
    assert np.median(found) < 0.01
    assert max(found) < 0.15


@pytest.mark.parametrize("value", [0.0, 0.1, np.float32(-0.1), 1e15 + 1])
def test_a_column_that_was_constant_drifts_when_it_moves(value):
    rows = np.full((1000, 3), value)
    model = ScalarMap(columns=3)
    model.update(rows)
    pin = model.quantizer()
    rows[:300, 1] += 1
    rows[:, 2] -= 1
    model.reset("observed")
    model.update(rows)
    drifts = model.drift(pin.codebooks)
    gauges = [reading.value for reading in drift_from_pin(pin, rows, 3)]
    for psi, ks in [([each.psi for each in drifts], [each.ks for each in drifts]), (gauges[::2], gauges[1::2])]:
        assert ks == pytest.approx([0, 0.3, 1])
        assert psi[0] == 0
        assert 1 < psi[1] < psi[2]


def test_rows_are_drawn_by_weight():
    assert drawn_by_weight(np.ones(5)).tolist() == [0, 1, 2, 3, 4]
    assert drawn_by_weight(np.array([0, 1e300, 0, 1e300])).tolist() == [1, 3]
    assert drawn_by_weight(np.zeros(3)).tolist() == []


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"pin": "v1", "codebooks": [pb.Codebook(values=[1], probabilities=[1])]},
        {"codebooks": [pb.Codebook()]},
        {"codebooks": [pb.Codebook(values=[1, 2], probabilities=[1])]},
        {"codebooks": [pb.Codebook(values=[1, 2], probabilities=[0.5, 0.5], thresholds=[np.nan])]},
        {"codebooks": [pb.Codebook(values=[1, 2, 3], shape=[2])]},
    ],
)
def test_a_wrong_reference_on_the_wire_is_refused(client, name, fields):
    model = client.create_scalar(name)
    model.update([1, 2])
    with pytest.raises(InvalidArgument, match=r"reference|codebook"):
        model._calls.drift(pb.GetDriftRequest(map=model._ref, **fields), ())
