import numpy as np
import pytest

from equiquant import InvalidArgument
from equiquant.distribution import Distribution
from equiquant_api.distribution import ReceivedDistribution
from tests.scalar.naive import taught

# A quarter on 0, half spread from 0 to 2, nothing from 2 to 5, and a quarter on 5.
MIXED = Distribution(np.array([0.0, 2, 5]), np.array([0, 0.75, 0.75]), np.array([0.25, 0.75, 1]))


def test_quantiles_and_cdf_of_a_mixed_distribution():
    assert MIXED.quantiles([0, 0.25, 0.5, 0.75, 0.8, 1]).tolist() == [0, 0, 1, 2, 5, 5]
    assert MIXED.cdf([-np.inf, -1, 0, 1, 3, 5, np.inf]).tolist() == [0, 0, 0.25, 0.5, 0.75, 1, 1]
    assert np.isnan(MIXED.cdf(np.nan))


@pytest.mark.parametrize("method", [MIXED.quantiles, MIXED.cdf, MIXED.density])
def test_any_shape_is_kept_and_text_is_refused(method):
    for shape in ((), (0,), (3, 2)):
        assert method(np.ones(shape, ">i2").T).shape == shape[::-1]
    with pytest.raises(InvalidArgument, match="real numbers"):
        method(["0.5"])


@pytest.mark.parametrize("level", [-0.1, 50, np.nan, [0.5, np.inf]])
def test_levels_outside_the_unit_interval_are_refused(level):
    with pytest.raises(InvalidArgument, match="between 0 and 1"):
        MIXED.quantiles(level)


@pytest.mark.parametrize(("low", "high"), [(-1.5e308, 1.5e308), (0, 4 * 5e-324), (1.7e9, 1.7e9 + 1)])
def test_extreme_scales(low, high):
    even = Distribution(np.array([low, high]), np.array([0, 1]), np.array([0, 1]))
    middle = even.quantiles(0.5)
    assert middle == low / 2 + high / 2
    assert even.cdf(middle) == 0.5
    assert even.density(middle) == pytest.approx(0.5 / (high / 2 - low / 2), rel=1e-4, abs=0)


@pytest.mark.parametrize(("size", "tolerance"), [(3000, 0.1), (1_000_000, 0.01)])
def test_density_is_close_and_integrates_to_one(rng, size, tolerance):
    x = np.linspace(-7, 7, 5001)
    density = taught(rng.normal(size=size)).density(x)
    assert density == pytest.approx(np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), abs=tolerance)
    assert np.abs(np.diff(density)).max() < 0.01
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)


def test_a_constant_is_one_spike():
    distribution = taught([3] * 9).distribution()
    assert np.array(distribution.spikes).tolist() == [[3], [1]]
    assert distribution.density([2, 3, 4]).tolist() == [0, 0, 0]


def test_counts_are_spikes_with_no_curve(rng):
    counts = rng.poisson(4, 50_000)
    distribution = taught(counts).distribution()
    values, times = np.unique(counts, return_counts=True)
    np.testing.assert_allclose(distribution.spikes, [values, times / len(counts)])
    assert not distribution.density(np.linspace(0, 20, 99)).any()


@pytest.mark.parametrize("half_life", [None, 100_000])
@pytest.mark.parametrize(("value", "share"), [(0, 0.7), (0.3, 0.01), (-999, 0.1)])
def test_a_repeated_value_stays_out_of_the_curve(rng, value, share, half_life):
    samples = np.where(rng.random(400_000) < share, value, rng.normal(size=400_000))
    distribution, x = taught(samples, half_life=half_life).distribution(), np.linspace(-7, 7, 5001)
    np.testing.assert_allclose(distribution.spikes, [[value], [share]], atol=0.003)
    assert distribution.density(x) == pytest.approx((1 - share) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), abs=0.025)


@pytest.mark.parametrize("sigma", [20, 3000])
def test_finely_rounded_samples_are_a_curve(rng, sigma):
    distribution = taught(rng.normal(0, sigma, 500_000).round()).distribution()
    assert not len(distribution.spikes.values)
    assert distribution.density(0) * sigma == pytest.approx(1 / np.sqrt(2 * np.pi), rel=0.05)


@pytest.mark.parametrize("scale", [1e-310, 1, 1e307])
def test_the_kernels_agree_with_numpy(rng, scale):
    fast = taught(scale * np.where(rng.random(9000) < 0.2, 1, rng.normal(0, 4, 9000).clip(-17, 17))).distribution()
    plain = ReceivedDistribution(fast.knots, fast.below, fast.upto, fast.count, fast.picture)
    levels = np.r_[fast.ranks, rng.random(999)]
    x = np.r_[fast.knots, fast.quantiles(levels), np.nan, np.inf, -np.inf]
    np.testing.assert_allclose(fast.quantiles(levels), plain.quantiles(levels), rtol=1e-12)
    np.testing.assert_allclose(fast.cdf(x), plain.cdf(x), rtol=1e-12)


def test_a_distribution_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        MIXED.knots[0] = 1
