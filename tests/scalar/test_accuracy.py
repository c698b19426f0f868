import numpy as np
import pytest

from equiquant import ScalarMap
from equiquant.distribution import PROBE_LEVELS
from tests.scalar.naive import rank_error, taught

STREAMS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "pareto": lambda rng, n: rng.pareto(0.3, n),
    "five far modes": lambda rng, n: 100 * rng.integers(5, size=n) + rng.normal(size=n),
    "descending": lambda rng, n: -np.sort(rng.exponential(size=n)),
    "closing in": lambda rng, n: np.linspace(1, 0, n) * (-1) ** np.arange(n),
    "periodic": lambda rng, n: np.sin(np.arange(n) * (2 * np.pi / 1024)).round(12),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "clipped": lambda rng, n: rng.normal(size=n).clip(-1, 0.5),
    "late spike": lambda rng, n: np.where(np.arange(n) > 0.8 * n, 0.123, rng.normal(size=n)),
    "late narrow mode": lambda rng, n: rng.normal(size=n) * np.where(np.arange(n) > n / 2, 1e-9, 1),
    "timestamps": lambda rng, n: 1.7e9 + rng.exponential(size=n),
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.79e308,
    "denormal": lambda rng, n: rng.normal(size=n) * 1e-315,
}
# Their density changes by orders of magnitude within a gap.
ABRUPT = {"closing in", "late narrow mode"}


@pytest.mark.parametrize("batch", [100, 5000, None])
@pytest.mark.parametrize("name", STREAMS)
def test_ranks_are_right_in_a_small_state(rng, name, batch):
    x = STREAMS[name](rng, 400_000)
    model = taught(x, batch)
    assert rank_error(model.distribution(), x) < (2e-3 if name in ABRUPT else 6e-4)
    assert model.quantiles([0, 1]).tolist() == [x.min(), x.max()]
    assert model.distribution().count == pytest.approx(len(x))
    assert len(model.to_bytes()) < 20_000


def test_tails_are_finer_than_the_middle(rng):
    x = np.sort(rng.standard_t(3, 1_000_000))
    levels = np.array([1e-4, 1e-3, 1 - 1e-3, 1 - 1e-4])
    found = x.searchsorted(taught(rng.permutation(x), 10_000).quantiles(levels)) / len(x)
    assert found == pytest.approx(levels, abs=2e-5)


@pytest.mark.parametrize("batch", [33, 600, None])
def test_few_distinct_values_are_counted_exactly(rng, batch):
    x = np.minimum(rng.zipf(1.7, 100_000), 570)
    values, counts = np.unique(x, return_counts=True)
    found = taught(x, batch).distribution()
    assert np.array_equal(found.knots, values)
    assert np.array_equal(found.upto, counts.cumsum() / len(x))


def test_many_levels_are_all_equally_likely(rng):
    x = rng.lognormal(size=2_000_000)
    counts = np.bincount(taught(x, 50_000, levels=4096).quantize(x).codes)
    assert len(counts) == 4096
    assert counts.std() < 0.03 * counts.mean()


@pytest.mark.parametrize("half_life", [None, 700])
def test_the_cuts_between_small_batches_change_nothing(rng, half_life):
    x = rng.normal(size=5000)
    assert len({taught(x, batch, half_life=half_life).to_bytes() for batch in (1, 7, 500)}) == 1


@pytest.mark.parametrize("columns", [2, 8, 19])
@pytest.mark.parametrize("batch", [50, 20_000])
def test_columns_are_independent(rng, columns, batch):
    x = rng.normal(size=(20_000, columns)) * np.arange(1, columns + 1) + np.arange(columns) * 50
    x[rng.random(len(x)) < 0.5, 1] = np.nan
    model = taught(x, batch, columns=columns)
    codes = model.quantize(x).codes
    for column, own in enumerate(x.T):
        assert rank_error(model.distribution(column=column), own[np.isfinite(own)]) < 1.5e-3
        assert np.array_equal(codes[:, column], model.codebook(column=column).quantize(own))


@pytest.mark.parametrize("batch", [300, 400_000])
@pytest.mark.parametrize("repeats", [1, 50])
def test_covariance_allows_for_correlation(rng, batch, repeats):
    """Saying each sample many times over tells no more than saying it once."""
    independent = 400_000 // repeats
    found = [taught(rng.normal(size=independent).repeat(repeats), batch).distribution().covariance for _ in range(8)]
    expected = (np.minimum.outer(PROBE_LEVELS, PROBE_LEVELS) - np.outer(PROBE_LEVELS, PROBE_LEVELS)) / independent
    assert np.mean(found, axis=0).diagonal() == pytest.approx(expected.diagonal(), rel=0.35)
    assert np.mean(found, axis=0)[2, 3] == pytest.approx(expected[2, 3], rel=0.35)


def test_covariance_waits_for_enough_stretches(rng):
    model = ScalarMap()
    model.update(rng.normal(size=100))
    assert model.distribution().covariance is None
    model.update(rng.normal(size=2000))
    assert model.distribution().covariance.shape == (7, 7)
