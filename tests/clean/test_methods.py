"""The clean distribution's accuracy, by each method."""

import numpy as np
import pytest
from scipy import stats

from equiquant import InvalidArgument, NotReady, ScalarMap
from equiquant_api.checks import METHODS
from tests.clean.signals import LEVELS, gamma, gaussian, learn, mixed, rank_error, two_modes

# The signal, the noise, and the rank error that is allowed.
CASES = {
    "gaussian under stronger noise": (gaussian(1), gaussian(2), 0.012),
    "skewed, under skewed noise": (gamma, lambda rng, n: rng.lognormal(0, 0.6, n), 0.005),
    "two modes": (two_modes, gaussian(0.6), 0.008),
    "eight modes": (lambda rng, n: rng.integers(0, 8, n) + rng.normal(0, 0.1, n), gaussian(0.2), 0.005),
    "modes far apart": (lambda rng, n: rng.choice([0, 0, 500], n) + rng.normal(size=n), gaussian(1), 0.005),
    "two blocks": (lambda rng, n: rng.choice([0, 2], n) + rng.random(n), gaussian(0.25), 0.006),
    "heavy tails": (lambda rng, n: rng.standard_cauchy(n), gaussian(1), 0.01),
    "sharp peak": (lambda rng, n: rng.random(n) * rng.uniform(-1, 1, n), gaussian(0.2), 0.012),
    "sharp edges": (lambda rng, n: rng.random(n), gaussian(0.2), 0.006),
    "offset": (lambda rng, n: gamma(rng, n) + 1e9, gaussian(1, -3e9), 0.008),
    "tiny": (lambda rng, n: gamma(rng, n) * 1e-300, gaussian(1e-300), 0.008),
    "huge": (lambda rng, n: gamma(rng, n) * 1e300, gaussian(1e300), 0.008),
    "an outlier": (lambda rng, n: np.r_[gamma(rng, n - 1), 1e300], gaussian(1), 0.008),
    "an outlier in the noise": (gamma, lambda rng, n: np.r_[-1e15, rng.normal(size=n - 1)], 0.008),
    "integer noise": (gamma, lambda rng, n: rng.poisson(2, n), 0.005),
    "two-valued noise": (gaussian(0.1), lambda rng, n: rng.choice([-1, 1], n), 0.003),
    "heavy-tailed noise": (gaussian(1), lambda rng, n: rng.standard_cauchy(n), 0.012),
    "very weak noise": (gamma, gaussian(1e-9), 0.003),
    "constant noise": (gamma, lambda _, n: np.full(n, 3.0), 0.001),
    "twelve decades": (lambda rng, n: 10 ** rng.uniform(1, 13, n), gaussian(1), 0.003),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_likelihood_needs_no_tuning(name):
    signal, noise, allowed = CASES[name]
    model, clean, noisy = mixed(signal, noise)
    assert rank_error(model, clean) < allowed
    assert model.report().fit > 0.98
    assert np.isfinite(model.denoise(noisy)).all()
    for method in METHODS:
        assert np.isfinite(model.codebook("clean", method=method).values).all()


@pytest.mark.parametrize(("n", "pauses"), [(300, 300), (300, 100_000), (100_000, 300)])
def test_few_samples_give_a_rough_answer(n, pauses):
    model, clean, _ = mixed(gamma, gaussian(0.7), n, pauses=pauses)
    assert rank_error(model, clean) < 0.08


def test_a_few_sentinel_values_stay_where_they_are():
    model, _, _ = mixed(lambda rng, n: np.where(rng.random(n) < 0.02, -9999, gamma(rng, n)), gaussian(1), 1000)
    assert model.quantiles(0.01, "clean") == pytest.approx(-9999, abs=3)


def test_more_distinct_values_than_a_mixture_holds_are_still_sharpened():
    model, clean, noisy = mixed(lambda rng, n: rng.integers(0, 16, n), gaussian(0.15))
    assert np.std(model.denoise(noisy) - clean) < 0.09


def test_constant_noise_keeps_repeated_values():
    model = learn([1, 1, 2, 7] * 50, [0.5] * 200, levels=4)
    assert model.codebook("clean").values.tolist() == [0.5, 1.5, 6.5]


def test_the_density_overlaps_the_true_one():
    model, _, _ = mixed(gamma, gaussian(1))
    x = np.linspace(-3, 20, 3000)
    assert np.trapezoid(np.minimum(model.density(x, "clean"), stats.gamma.pdf(x, 2)), x) > 0.985


@pytest.mark.parametrize("rule", ["mer", "mer-fast"])
@pytest.mark.parametrize(("method", "allowed"), [("shortcut", 0.015), ("cepstrum", 0.04)])
def test_the_papers_methods_recover_a_gaussian_with_any_mean(rule, method, allowed):
    model, clean, _ = mixed(gaussian(0.5, 1), gaussian(0.25, -0.5), 1_000_000, rule=rule)
    assert rank_error(model, clean, method) < allowed


def test_the_shortcut_subtracts_spreads_in_quadrature():
    even = np.linspace(-1, 1, 401)[np.random.default_rng(0).permutation(401)]
    found = learn(5 * even + 10, 3 * even + 2).quantiles(LEVELS, "clean", method="shortcut")
    np.testing.assert_allclose(found, 8 + 4 * (2 * LEVELS - 1), atol=0.03)


def test_the_papers_rules_refuse_what_needs_counts():
    model, _, _ = mixed(gaussian(0.5), gaussian(0.25), rule="mer-fast")
    assert model.codebook("clean") == model.codebook("clean", method="shortcut")
    for call in (lambda: model.codebook("clean", method="likelihood"), model.intervals):
        with pytest.raises(InvalidArgument, match="counts"):
            call()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_to_the_bounds(method):
    model, _, _ = mixed(lambda rng, n: rng.beta(0.7, 0.7, n), gaussian(0.2), clean_bounds=(0, 1))
    low, high = model.quantiles([0, 1], "clean", method=method)
    assert 0 <= low < high <= 1


def test_mass_on_a_bound_is_found():
    def half_unstained(rng, n):
        return rng.lognormal(1.2, 0.4, n) * (rng.random(n) < 0.5)

    model, _, noisy = mixed(half_unstained, gaussian(1), clean_bounds=(0, None))
    assert model.cdf(0.5, "clean") == pytest.approx(0.5, abs=0.03)
    assert model.denoise(noisy).min() >= 0
    assert model.intervals().lower.min() >= 0


def test_a_fit_that_fails_is_not_served():
    model, _, _ = mixed(gaussian(1, -5), gaussian(1), clean_bounds=(0, None))
    with pytest.raises(NotReady, match="clean bounds"):
        model.codebook("clean")


def test_bounds_that_the_data_denies_are_refused_under_constant_noise(rng):
    model = ScalarMap(clean_bounds=(0, None))
    model.update(rng.normal(-10, 1, 5000))
    model.update(np.zeros(100), "noise")
    with pytest.raises(NotReady, match="clean bounds"):
        model.codebook("clean")


def test_a_glitch_counts_once_in_the_noise_level(rng):
    noise, model = rng.normal(size=1_000_000), ScalarMap()
    noise[5000] = 9999
    for batch in np.split(noise, 1000):
        model.update(batch, "noise")
    assert model.report().noise_level == pytest.approx(noise.std(), rel=0.05)
