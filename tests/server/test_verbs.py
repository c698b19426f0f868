"""Through the server, every verb gives what the library gives."""

import threading
import time

import numpy as np
import pandas as pd
import pytest

import equiquant
import equiquant_client
from equiquant import ScalarMap, VectorMap
from equiquant_api.wire.v1 import codebooks_pb2
from equiquant_client import AlreadyExists, Codebook, InvalidArgument, NotFound, NotReady

VECTOR_RULES = ["dsom", "mer", "som", "neural-gas", "kmeans", "balanced", "neural-field"]


@pytest.fixture
def twins(client, name, mixture):
    pair = ScalarMap(levels=16), client.create_scalar(name, levels=16)
    for model in pair:
        assert model.update(mixture[0]) == (40_000, 0)
        model.update(mixture[1], "noise")
    return pair


def test_both_packages_export_the_same_errors_and_results():
    for name in equiquant_client.public.__all__:
        assert getattr(equiquant, name) is getattr(equiquant_client, name)


@pytest.mark.parametrize("source", ["observed", "noise", "clean"])
def test_reads_agree_with_the_library(twins, mixture, source):
    local, remote = twins
    for objective in ("entropy", "distortion"):
        assert remote.codebook(source, objective=objective) == local.codebook(source, objective=objective)
    for verb, points in (("quantiles", [[0, 0.3], [0.9, 1]]), ("cdf", 0.5), ("density", [-1, 0, 9]), ("cdf", [])):
        np.testing.assert_array_equal(*(getattr(model, verb)(points, source) for model in twins), strict=True)
    ours, theirs = (model.quantize(mixture[0], source) for model in twins)
    np.testing.assert_array_equal(ours.codes, theirs.codes, strict=True)
    assert ours.codebooks == theirs.codebooks


def test_clean_verbs_agree_with_the_library(twins, mixture):
    local, remote = twins
    for method in ("shortcut", "cepstrum", "likelihood"):
        assert remote.codebook("clean", method=method) == local.codebook("clean", method=method)
    np.testing.assert_array_equal(remote.denoise(mixture[0]), local.denoise(mixture[0]))
    assert (remote.report(), remote.reports()) == (local.report(), local.reports())
    np.testing.assert_array_equal(remote.intervals(0.8).lower, local.intervals(0.8).lower)


def test_named_columns_and_an_empty_one(client, name, rng):
    model = client.create_scalar(name, levels=4, columns=["dead", "live"])
    frame = pd.DataFrame({"live": rng.random(100), "dead": np.nan, "note": "text"})
    assert model.update(frame) == (100, 100)
    result = model.quantize(frame)
    assert (set(result.codes[:, 0]), set(result.codes[:, 1])) == ({-1}, {0, 1, 2, 3})
    assert result.codebooks == (None, model.codebook(column="Live")) == model.codebooks()
    with pytest.raises(NotReady):
        model.codebook(column="dead")


def test_complex_columns(client, name, mixture):
    spectrum, noise = (samples.view(complex).reshape(-1, 2) for samples in mixture)
    twins = ScalarMap(columns=2, complex=True), client.create_scalar(name, columns=2, complex=True)
    for model in twins:
        model.update(spectrum)
        model.update(noise, "noise")
    np.testing.assert_array_equal(*(model.quantize(spectrum).decode() for model in twins), strict=True)
    np.testing.assert_array_equal(*(model.denoise(spectrum) for model in twins), strict=True)


def test_timestamps_fade_as_in_the_library(client, name, rng):
    local, remote = ScalarMap(half_life_seconds=10), client.create_scalar(name, half_life_seconds=10)
    with remote.stream() as stream:
        for timestamp in (100, 130, 110, 130.001):
            local.update(batch := rng.normal(timestamp, 1, 500), timestamp=timestamp)
            stream.send(batch, timestamp=timestamp)
        with pytest.raises(InvalidArgument, match="day ahead"):
            stream.send([1], timestamp=time.time() + 90_000)
    assert remote.codebook() == local.codebook()
    remote.update([0.0, 1.0])
    assert remote.quantiles(0.99) <= 1


@pytest.mark.parametrize("rule", VECTOR_RULES)
def test_vector_maps_agree_with_the_library(client, name, rng, rule):
    rows = rng.random((600, 2))
    rows[7, 1] = np.nan
    local, remote = VectorMap(2, (3, 4), rule, seed=5), client.create_vector(name, 2, (3, 4), rule, seed=5)
    for model in (local, remote):
        assert model.update(rows) == (599, 1)
        model.update(rows / 10, "noise")
    assert remote.options == local.options
    assert remote.codebook("clean") == local.codebook("clean")
    ours, theirs = (model.quantize(rows, distances=True) for model in (remote, local))
    np.testing.assert_array_equal(ours.positions(), theirs.positions())
    np.testing.assert_array_equal(ours.distances, theirs.distances)
    np.testing.assert_equal(vars(remote.report("noise")), vars(local.report("noise")))
    assert equiquant.from_bytes(remote.to_bytes()).to_bytes() == local.to_bytes()


@pytest.mark.parametrize(
    "options", [{"rule": "balanced"}, {"rule": "som", "metric": "cosine", "topology": "hexagonal"}]
)
def test_penalties_and_metrics_reach_only_clients_that_heed_them(client, name, rng, monkeypatch, options):
    rows = rng.lognormal(size=(600, 3))
    rows[7] = 0
    local, remote = VectorMap(3, (3, 4), **options), client.create_vector(name, 3, (3, 4), **options)
    assert remote.update(rows) == local.update(rows)
    remote.pin("v1")
    assert remote.codebook() == remote.codebook(pin="v1") == local.codebook()
    np.testing.assert_equal(vars(remote.report()), vars(local.report()))
    expected = local.quantize(rows, distances=True)
    for result in remote.quantize(rows, distances=True), remote.quantizer()(rows, distances=True):
        np.testing.assert_array_equal(result.codes, expected.codes)
        np.testing.assert_allclose(result.distances, expected.distances)

    view = codebooks_pb2.View
    monkeypatch.setattr(codebooks_pb2, "View", lambda heeds_penalties_and_metric, **fields: view(**fields))
    for read in remote.codebook, lambda: remote.quantize(rows, pin="v1"), lambda: next(iter(remote.watch())):
        with pytest.raises(InvalidArgument, match="upgrade the client"):
            read()


def test_exist_ok_compares_options_with_their_defaults(client, name):
    client.create_vector(name, 2, rule="som", horizon=500).update([[1, 2]])
    assert client.create_vector(name, 2, rule="som", horizon=500, exist_ok=True).info().learned["observed"] == 1
    with pytest.raises(AlreadyExists, match="already exists"):
        client.create_vector(name, 2, rule="som", horizon=500)
    with pytest.raises(AlreadyExists, match="other options"):
        client.create_vector(name, 2, rule="som", exist_ok=True)
    with pytest.raises(AlreadyExists, match="kind='vector'"):
        client.create_scalar(name, exist_ok=True)


def test_a_verb_or_option_that_does_not_apply_is_refused(client, name, twins):
    scalar, vector = twins[1], client.create_vector(f"{name}-v", 1, (4,))
    vector.update([1, 2, 3])
    for call in (
        lambda: vector.merge(vector),
        lambda: VectorMap(1).merge(VectorMap(1)),
        lambda: vector.update([1], timestamp=5),
        lambda: scalar.merge(vector),
        lambda: scalar.codebook("observed", method="shortcut"),
        lambda: scalar.codebook("signal"),
        lambda: scalar.quantiles([1.5]),
        lambda: scalar.update([1], "clean"),
        lambda: client.create_vector(f"{name}-x", 2, rule="kmeans", elasticity=2),
        lambda: client.create_scalar(f"{name}-x", rule="nonesuch"),
    ):
        with pytest.raises(InvalidArgument):
            call()
    assert scalar.to_bytes() == twins[0].to_bytes()


def test_a_large_quantize_uses_one_codebook_while_the_map_moves(client, name, rng):
    model, samples = client.create_scalar(name, half_life=1000), rng.normal(size=3_000_000)
    model.update(samples[:1000])
    with model.stream() as stream:
        for shift in range(30):
            stream.send(samples[:200_000] + shift / 30)
        result = model.quantize(samples)
    np.testing.assert_array_equal(result.codes, result.codebooks[0].quantize(samples))


def test_replies_and_snapshots_larger_than_a_message(client, name, rng):
    model, rows = client.create_scalar(name, levels=128, columns=2000), rng.random((300, 2000), np.float32)
    model.update(rows)
    result, snapshot = model.quantize(rows), model.to_bytes()
    assert len(snapshot) > 4 << 20
    assert result.codebooks == equiquant.from_bytes(snapshot).codebooks()
    assert model.quantize(rows[:1]).codebooks[-1] is result.codebooks[-1]
    assert client.import_map(f"{name}-copy", snapshot).codebook(column=1999) == result.codebooks[-1]


def test_merge_copy_and_reset_agree_with_the_library(client, name, twins, rng):
    other = ScalarMap(levels=16)
    other.update(rng.normal(3, 1, 5000))
    other.update(rng.normal(0, 0.1, 5000), "noise")
    for change in (
        lambda model: model.merge(other),
        lambda model: model.copy_channel(other),
        lambda model: model.reset("observed"),
    ):
        for model in twins:
            change(model)
        assert twins[1].to_bytes() == twins[0].to_bytes()
    with pytest.raises(NotReady, match="observed"):
        twins[1].codebook()


def test_a_pin_stays_while_the_map_moves(twins, mixture):
    model = twins[1]
    book = model.codebook("clean")
    assert model.pin("v1", "clean").source == "clean"
    model.update(mixture[0] + 5)
    offline = Codebook.from_json(model.codebook(pin="v1").to_json())
    assert offline == book
    np.testing.assert_array_equal(model.quantize(mixture[0], pin="v1").codes, offline.quantize(mixture[0]))
    with pytest.raises(AlreadyExists, match="never change"):
        model.pin("v1")
    with pytest.raises(InvalidArgument, match="its own source"):
        model.quantize([1], "observed", pin="v1")
    model.delete_pin("v1")
    for call in (lambda: model.quantize([1], pin="v1"), lambda: model.delete_pin("v1")):
        with pytest.raises(NotFound, match="no pin 'v1'"):
            call()
    model.pin("v1")
    assert [(pin.label, pin.source) for pin in model.pins()] == [("v1", "observed")]
    assert model.codebooks(pin="v1") == model.codebooks()


def test_watch_waits_for_a_codebook_and_follows_it(client, name):
    model = client.create_scalar(name, levels=2)
    with model.watch(interval=0.05) as watch:
        threading.Timer(0.2, model.update, [[1, 2]]).start()
        assert next(watch).values.tolist() == [1, 2]
        model.update([9], "noise")
        time.sleep(0.2)
        model.update([3, 3])
        assert next(watch).thresholds.tolist() == [2.5]
        client.delete(name)
        with pytest.raises(NotFound):
            next(watch)


def test_a_list_spans_pages(client, name):
    columns = [f"{index:0200}" for index in range(2000)]
    for index in range(7):
        client.create_scalar(f"{name}-{index}", levels=2, columns=columns)
    listed = [info for info in client.list() if info.name.startswith(name)]
    assert [(info.name, len(info.options.names)) for info in listed] == [(f"{name}-{i}", 2000) for i in range(7)]
    for info in listed:
        client.delete(info.name)
