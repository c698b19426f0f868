import numpy as np
import pytest

from equiquant import InvalidArgument
from equiquant.distribution import Distribution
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


def test_a_constant_has_all_its_density_on_one_value():
    assert taught([3] * 9).density([2, 3, 4]).tolist() == [0, np.inf, 0]


def test_a_distribution_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        MIXED.knots[0] = 1
