"""A map's clean source: its samples, its codebook for every rule, and what it makes of format 1."""

import math

import numpy as np
import pytest
from scipy.stats import kurtosis

from equiquant import NotReady, VectorMap, from_bytes, snapshot
from equiquant.vector.channel import VectorChannel
from equiquant.vector.rules import RULES
from equiquant_api.limits import MAX_STATE_BYTES, MIB
from equiquant_api.options import VectorOptions
from tests.mixture.signals import clusters, corners


def fed(observed, noise, rule="kmeans", shape=(20,), **options):
    model = VectorMap(observed.shape[1], shape, rule, **options)
    model.update(observed)
    model.update(noise, "noise")
    return model


def ring(rng, count):
    angles = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(1, 0.1, (count, 1)) + 5


def noise(rng, count):
    return rng.normal([3, -1], 0.35, (count, 2))


def kept(model, channel="observed"):
    return model._channels[channel].sample()


@pytest.mark.parametrize("rule", RULES)
def test_the_clean_codebook_is_what_the_rule_learns_from_clean_rows(rng, rule):
    options = {"rule": rule, "shape": (8, 8)} | ({"steps": 100} if rule == "neural-field" else {})
    count = 8192 if rule == "neural-field" else 40_000
    model = fed(ring(rng, count) + noise(rng, count) / 2, noise(rng, 8192) / 2, **options)
    truth = ring(rng, 50_000)
    ours = model.report("clean", samples=truth)
    theirs = fed(ring(rng, count), noise(rng, 0), **options).report(samples=truth)
    assert ours.distortion < 1.3 * theirs.distortion
    assert ours.entropy == pytest.approx(theirs.entropy, abs=0.2)
    assert ours.topographic_error < theirs.topographic_error + 0.12
    assert np.abs(model.codebook("clean").probabilities - ours.hit_shares.ravel()).sum() / 2 < 0.15


def test_balanced_cells_that_cut_through_narrow_clusters_are_equally_likely(rng):
    def signal(count):
        return clusters(8, 10, size=2)(rng, count) + rng.normal(0, 0.15, (count, 8))

    model = fed(signal(65_000) + rng.normal(size=(65_000, 8)), rng.normal(size=(32_000, 8)), "balanced", (32,))
    assert 32 * np.sum(model.report("clean", signal(20_000)).hit_shares ** 2) < 1.15


def test_a_long_schedule_is_run_to_its_end(rng):
    channels = ring(rng, 9000) + noise(rng, 9000), noise(rng, 9000)
    truth = ring(rng, 5000)
    usual, long = (fed(*channels, "som", (6, 6), horizon=rows).report("clean", truth) for rows in (20_000, 10**9))
    assert long.distortion < 1.1 * usual.distortion


def test_clean_units_have_a_gaussian_signals_moments(rng):
    clean = rng.normal(size=(60_000, 3)) @ [[1, -0.8, 0], [0, 0.6, 0], [0, 0, 0]] + [10, 20, 0.1]
    added, alone = rng.normal(size=(2, 60_000, 3)) @ [[0.7, 0.5, 0], [0, 0.9, 0], [0, 0, 0]] + [3, 0, 0.3]
    book = fed(clean + added, alone, shape=(400,)).codebook("clean")
    np.testing.assert_allclose(book.probabilities @ book.values, [10, 20, 0.1], atol=0.025)
    np.testing.assert_allclose(np.cov(book.values.T, aweights=book.probabilities), np.cov(clean.T), atol=0.04)


def test_a_direction_that_holds_only_noise_is_flattened(rng):
    model = fed(rng.normal(size=(50_000, 2)) * [3, 1], rng.normal(size=(50_000, 2)))
    assert model.codebook("clean").values[:, 1].std() < 0.1


def test_very_wide_rows_have_a_clean_source(rng):
    signal = clusters(2000, 3)
    model = fed(signal(rng, 300) + rng.normal(size=(300, 2000)), rng.normal(size=(200, 2000)), shape=(3,))
    assert model.report("clean", signal(rng, 30)).distortion < 0.08 * 2000


@pytest.mark.parametrize("options", [{"rule": "dsom"}, {"rule": "kmeans", "half_life": 3000}])
def test_the_clean_source_fades_as_the_map_does(rng, options):
    model = fed(corners(2, 3)(rng, 30_000) + noise(rng, 30_000), noise(rng, 5000), **options)
    assert np.abs(model.sample(1000, "clean", seed=0)).mean() == pytest.approx(3, abs=0.05)
    model.update(corners(2, 1)(rng, 40_000) + 2 * noise(rng, 40_000))
    model.update(2 * noise(rng, 30_000 if options["rule"] == "dsom" else 3000), "noise")
    assert model.report().noise_level == pytest.approx(0.7, rel=0.05)
    assert np.abs(model.sample(1000, "clean", seed=0)).mean() == pytest.approx(1, abs=0.06)


def test_without_a_half_life_the_sample_spans_a_sorted_stream():
    model = VectorMap(1, (2,), "kmeans")
    model.update(np.arange(300_000))
    assert len(kept(model)) == 65_536
    np.testing.assert_allclose(np.quantile(kept(model), [0.1, 0.5, 0.9]), [30_000, 150_000, 270_000], atol=2000)


@pytest.mark.parametrize("count", [3000, 9000])
def test_a_half_life_holds_before_the_rule_starts_and_after(count):
    model = VectorMap(1, (2,), "kmeans", half_life=200)
    model.update(np.arange(count))
    assert count - kept(model).mean() == pytest.approx(200 / math.log(2), rel=0.2)


def test_batches_reads_and_snapshots_leave_no_trace_in_the_samples(rng):
    turns = [(rng.normal(size=(count, 2)), channel) for count in (5000, 700, 1500) for channel in ("observed", "noise")]
    whole = VectorMap(2, (3,), "kmeans", half_life=900)
    pieces = VectorMap(2, (3,), "kmeans", half_life=900)
    for rows, channel in turns:
        whole.update(rows, channel)
        for part in np.split(rows, np.sort(rng.integers(len(rows), size=4))):
            pieces.update(part, channel)
            kept(pieces, channel)
        pieces = from_bytes(pieces.to_bytes())
    assert pieces.to_bytes() == whole.to_bytes()


def test_the_codebook_stays_while_its_model_holds_and_goes_with_a_channel(rng):
    model = fed(ring(rng, 20_000) + noise(rng, 20_000), noise(rng, 20_000))
    book = model.codebook("clean")
    denoiser = model.denoiser()
    model.update(ring(rng, 50) + noise(rng, 50))
    assert model.codebook("clean") is book
    model.reset("noise")
    with pytest.raises(NotReady, match="noise channel is empty"):
        model.codebook("clean")
    model.update(noise(rng, 20_000) + 10, "noise")
    np.testing.assert_allclose(model.codebook("clean").values.mean(axis=0), -5, atol=0.15)
    np.testing.assert_allclose(denoiser([[9, 4]]), [[6, 5]], atol=0.1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_denoise_keeps_the_shape_of_single_values(rng, dtype):
    model = fed(corners(1, 20)(rng, 5000) + rng.normal(100, 5, (5000, 1)), rng.normal(0, 5, (5000, 1)))
    np.testing.assert_allclose(model.denoise(np.array([75, 126], dtype)), np.array([80.0, 120]), atol=0.6, strict=True)


@pytest.mark.parametrize("dim", [1, 12, 64, 4096])
def test_the_samples_take_at_most_eight_mebibytes(dim):
    options = VectorMap(dim, (4,), "kmeans").options
    assert 0 < VectorMap.state_bytes(options) - 2 * VectorChannel.state_bytes(options) <= 8 * MIB


@pytest.mark.parametrize("rule", RULES)
def test_a_sample_has_room_for_all_that_its_rule_remembers(rng, rule):
    model = VectorMap(2, (9, 9), rule, **({"steps": 2} if rule == "neural-field" else {}))
    model.update(rng.random((20_000, 2)))
    half_life = model._channels["observed"].rule().half_life
    assert len(kept(model)) == pytest.approx(np.sum(0.5 ** (np.arange(20_000) / half_life)), abs=1)


def test_the_samples_give_way_in_a_map_at_the_state_limit(rng):
    def rest(units):
        options = VectorMap.settle(VectorOptions(dim=600, shape=(units,), rule="kmeans"))
        return 2 * VectorChannel.state_bytes(options)

    units = next(units for units in range(9000, 0, -1) if rest(units) <= MAX_STATE_BYTES)
    for fewer in 0, 100:
        model = VectorMap(600, (units - fewer,), "kmeans")
        assert VectorMap.state_bytes(model.options) <= MAX_STATE_BYTES
        model.update(rng.normal(0, 3, (20, 600)))
        model.update(rng.normal(0, 1, (20, 600)), "noise")
        assert model.noise_levels().snr_db == pytest.approx(9, abs=0.3)


def in_format_1(observed, alone):
    """A map that has learned these rows, opened from the arrays that format 1 kept of them."""
    model = fed(observed, alone)
    arrays = {name: array for name, array in model._arrays().items() if ".sample." not in name}
    for channel, rows in ("observed", observed), ("noise", alone):
        arrays[f"{channel}.counts"] = np.append(arrays[f"{channel}.counts"], 0)
        weight = np.eye(rows.shape[1])[0] * len(rows)
        arrays[f"{channel}.moments"] = np.vstack([np.cov(rows.T), rows.mean(axis=0), weight])
    return VectorMap.from_snapshot(model.info(), snapshot.Arrays(arrays, version=1))


def test_format_1_keeps_a_signal_that_is_too_weak_for_its_window(rng):
    model = in_format_1(rng.normal(7, [1.05, 1], (100_000, 2)), rng.normal(3, 1, (100_000, 2)))
    clean = from_bytes(model.to_bytes()).sample(20_000, "clean", seed=0)
    np.testing.assert_allclose(clean.mean(axis=0), 4, atol=0.03)
    np.testing.assert_allclose(clean.var(axis=0), [0.1025, 0], atol=0.025)
    assert kurtosis(clean[:, 0]) == pytest.approx(0, abs=0.2)


def test_format_1_keeps_the_shape_that_its_window_shows(rng):
    model = in_format_1(corners(2, 1)(rng, 30_000) + noise(rng, 30_000), noise(rng, 30_000))
    clean = model.sample(20_000, "clean", seed=0)
    np.testing.assert_allclose(clean.var(axis=0), 1, atol=0.03)
    assert np.mean(np.abs(clean) < 0.4) < 0.07  # A Gaussian has 0.31 there.
