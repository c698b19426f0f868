"""Rows with weights, and with times of their own."""

import numpy as np
import pytest

from equiquant import Damaged, InvalidArgument, ScalarMap, from_bytes, snapshot
from tests.scalar.naive import rank_error

NOW = 1.7e9


def taught(x, weights=None, batch=None, times=None, **options):
    model, batch = ScalarMap(**options), batch or len(x)
    for start in range(0, len(x), batch):
        span = slice(start, start + batch)
        model.update(x[span], timestamp=None if times is None else times[span], weights=part(weights, span))
    return model


def part(values, span):
    return None if values is None else values[span]


def kish(weights):
    shares = weights / weights.max()
    return shares.sum() ** 2 / (shares**2).sum()


@pytest.mark.parametrize("batch", [70, 3000, None])
@pytest.mark.parametrize("half_life", [None, 20_000])
@pytest.mark.parametrize("kind", ["lognormal", "tilted", "one giant", "growing", "shrinking", "mostly zero"])
def test_ranks_follow_the_exact_weights(rng, kind, half_life, batch):
    x = rng.normal(size=80_000)
    weights = {
        "lognormal": rng.lognormal(0, 2, len(x)),
        "tilted": np.exp(2 * x),
        "one giant": np.where(np.arange(len(x)) == 30_000, 50_000.0, 1),
        "growing": np.logspace(-6, 6, len(x)),
        "shrinking": np.logspace(3, -3, len(x)),
        "mostly zero": rng.random(len(x)) * (rng.random(len(x)) < 0.1),
    }[kind]
    exact = weights * 0.5 ** (np.arange(len(x))[::-1] / (half_life or np.inf))
    found = taught(x, weights, batch, half_life=half_life).distribution()
    assert rank_error(found, x, exact) < 1.5e-3  # Under forgetting, one of the fewest rows weighs 7e-4.
    assert found.count == pytest.approx(kish(exact), rel=1e-3)


@pytest.mark.parametrize("batch", [70, None])
@pytest.mark.parametrize("exponent", [-1000, 1000])
def test_the_unit_of_the_weights_does_not_matter(rng, exponent, batch):
    x, weights = rng.normal(size=5000), rng.lognormal(size=5000)
    plain, scaled = (taught(x, each, batch) for each in (weights, np.ldexp(weights, exponent)))
    assert from_bytes(scaled.to_bytes()).codebook() == plain.codebook()


def test_whole_weights_are_repeats(rng):
    x, weights = rng.normal(size=200), rng.integers(0, 5, 200)
    assert taught(x, weights).codebook() == taught(x.repeat(weights)).codebook()


@pytest.mark.parametrize("half_life", [None, 100, "auto"])
@pytest.mark.parametrize("size", [3, 3000])
def test_a_row_of_weight_zero_is_skipped(size, half_life):
    model = ScalarMap(half_life=half_life)
    assert model.update(np.full(size, 7.0), weights=np.zeros(size)) == (0, size)
    assert model.update(np.tile([1, 2, 99], size), weights=np.tile([1, 1, 0], size)) == (2 * size, size)
    assert model.quantiles([0, 1]).tolist() == [1, 2]


@pytest.mark.parametrize("size", [10, 2000])
def test_a_row_without_a_weight_weighs_one_and_merging_keeps_the_weights(size):
    model, other = ScalarMap(), ScalarMap()
    model.update(np.full(size, 0))
    model.update(np.full(size, 1), weights=np.full(size, 0.125))
    model.update(np.full(size, 2))
    other.update(np.full(size, 3), weights=np.full(size, 97.875))
    model.merge(other)
    assert model.cdf([0, 1, 2]) == pytest.approx([0.01, 0.01125, 0.02125])


@pytest.mark.parametrize("size", [1, 1000])
def test_each_column_weighs_its_own_finite_rows(size):
    model = ScalarMap(columns=2)
    model.update(np.tile([[np.nan, 5], [1, 6], [2, 7]], (size, 1)), weights=np.tile([1e300, 3e-300, 1e-300], size))
    assert model.cdf(1, column=0) == pytest.approx(0.75)
    assert model.cdf(5, column=1) == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"half_life": 50}, {"half_life": "auto"}, {"half_life_seconds": 1}])
def test_any_weights_leave_a_sound_map_that_restores_exactly(rng, options):
    model = ScalarMap(columns=2, **options)
    for _ in range(60):
        size = rng.choice([1, 30, 700, 5000])
        x = np.where(rng.random((size, 2)) < rng.choice([0, 0.9]), np.nan, rng.normal(rng.normal(), 1, (size, 2)))
        x[0] = 0
        weights = 10 ** (rng.uniform(-250, 250) + rng.choice([0, 2, 55]) * rng.uniform(-1, 1, size))
        times = NOW + rng.choice([1, 3000]) * rng.normal(size=size) if "half_life_seconds" in options else None
        weights = weights if rng.random() < 0.8 else None
        twin = from_bytes(model.to_bytes())
        for each in (model, twin):
            each.update(x, timestamp=times, weights=weights)
        assert twin.to_bytes() == model.to_bytes()
        assert all(book.is_sound() for book in model.codebooks())
        assert 1 - 1e-9 <= model.distribution().count < 1e6


@pytest.mark.parametrize("batch", [100, None])
def test_weights_alone_do_not_look_like_correlation(rng, batch):
    x = rng.normal(size=100_000)
    found = taught(x, rng.lognormal(size=len(x)) * (1 + (x > 0)), batch).distribution()
    at_median = found.covariance[3, 3] * found.count / 0.25
    assert 0.4 < at_median < 2.5


@pytest.mark.parametrize("batch", [70, 3000, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_rows_fade_by_their_own_times_in_any_order(rng, weighted, batch):
    x = rng.normal(size=80_000)
    times, weights = NOW + 60 * (x + rng.normal(size=len(x))), rng.random(len(x)) if weighted else None
    exact = 2 ** ((times - times.max()) / 60) * (weights if weighted else 1)
    assert rank_error(taught(x, weights, batch, times, half_life_seconds=60).distribution(), x, exact) < 1e-3


def test_the_clean_signal_follows_the_weights(rng):
    signal = rng.choice([-2, 2], 60_000)
    model = taught(signal + rng.normal(size=len(signal)), np.where(signal > 0, 3, 1))
    model.update(rng.normal(size=50_000), "noise")
    assert model.cdf(0, "clean") == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(("name", "value"), [("observed.log_weights", 1e6), ("observed.weights", -1)])
def test_a_snapshot_with_impossible_weights_is_refused(name, value):
    model = taught(np.arange(600.0), np.full(600, 3.0), 100)
    arrays = dict(model._arrays())
    arrays[name] = np.full_like(arrays[name], value)
    with pytest.raises((Damaged, InvalidArgument), match="out of range"):
        from_bytes(snapshot.encode(model.info(), arrays))
