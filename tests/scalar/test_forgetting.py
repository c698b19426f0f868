import numpy as np
import pytest

from equiquant import InvalidArgument, ScalarMap
from tests.scalar.naive import rank_error, taught


def weights(size, half_life):
    return 0.5 ** (np.arange(size)[::-1] / half_life)


@pytest.mark.parametrize("batch", [50, 3000, None])
@pytest.mark.parametrize("half_life", [3, 200, 20_000, 1e9])
def test_ranks_follow_the_exact_weights(rng, half_life, batch):
    x = rng.normal(size=150_000) + np.linspace(0, 20, 150_000) + 500 * (np.arange(150_000) > 140_000)
    found, exact = taught(x, batch, half_life=half_life).distribution(), weights(len(x), half_life)
    assert rank_error(found, x, exact) < (1.5 / exact.sum() if half_life == 200 else 1e-3)  # About one sample.
    assert found.count == pytest.approx(exact.sum() ** 2 / (exact**2).sum(), rel=1e-3)


@pytest.mark.parametrize("batch", [1, 700, 40_000])
def test_forgotten_extremes_leave(rng, batch):
    x = np.concatenate([rng.normal(0, 1e6, 5000), rng.random(35_000)])
    low, high = taught(x, batch, half_life=1000).quantiles([0, 1])
    assert 0 <= low <= x[-10_000:].min()
    assert x[-10_000:].max() <= high <= 1


def test_forgotten_values_lose_their_cells():
    assert taught([1, 5, 9] * 300 + [1, 9] * 2000, 100, half_life=50).codebook().values.tolist() == [1, 9]


@pytest.mark.parametrize("rows", [100, 1000])
def test_age_counts_the_rows_of_both_channels(rows):
    model = ScalarMap(half_life=rows)
    model.update([0.0], "noise")
    model.update(np.full(2 * rows - 1, np.nan))
    model.update([1.0], "noise")
    assert model.cdf(0, "noise") == pytest.approx(0.2)


@pytest.mark.parametrize("size", [10, 2000])
def test_age_alone_empties_nothing(rng, size):
    model = ScalarMap(half_life=2, columns=2)
    model.update(rng.normal(size=(size, 2)), "noise")
    before = model.codebook("noise")
    model.update(rng.normal(size=(100_000, 2)))
    model.update(np.column_stack([np.full(100_000, np.nan), np.ones(100_000)]), "noise")
    assert model.codebook("noise") == before


def test_old_samples_before_a_long_gap_keep_their_weights():
    assert taught([0, 1] + [np.nan] * 5000, half_life=1).cdf(0) == pytest.approx(1 / 3)


@pytest.mark.parametrize("size", [1, 300, 5000])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_late_batches_enter_faded(size, order):
    model = ScalarMap(half_life_seconds=60)
    for minute in order:
        model.update(np.full(size, minute), timestamp=1.7e9 + 60 * minute)
    assert model.cdf([0, 1]) == pytest.approx([1 / 7, 3 / 7])


@pytest.mark.parametrize("size", [5, 2000])
@pytest.mark.parametrize("half_life", [5e-324, 1])
def test_a_batch_from_the_distant_past_changes_nothing(rng, size, half_life):
    model, x = ScalarMap(half_life_seconds=half_life), rng.random(size)
    model.update(x)
    model.update(x + 5, timestamp=-1e308)
    assert model.quantiles([0, 1]).tolist() == [x.min(), x.max()]


def test_a_map_without_a_clock_refuses_timestamps():
    with pytest.raises(InvalidArgument, match="no clock"):
        ScalarMap(half_life=5).update([1.0], timestamp=0)
