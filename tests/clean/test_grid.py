"""Data on a grid gets a clean distribution on that grid."""

import numpy as np
import pytest

from equiquant_api.checks import METHODS
from tests.clean.signals import gamma, learn, mixed, rank_error


def poisson(mean, step=1, offset=0, dtype=float):
    return lambda rng, n: (offset + step * rng.poisson(mean, n)).astype(dtype)


def whole_gaussian(sigma):
    return lambda rng, n: rng.normal(0, sigma, n).round()


def rough(rng, n):
    return rng.choice(16, n, p=np.random.default_rng(3).dirichlet(np.ones(16)))


# The signal, the noise, and their step.
CASES = {
    "photons": (poisson(0.5), poisson(1), 1),
    "on or off": (lambda rng, n: rng.integers(0, 2, n), poisson(2), 1),
    "every third value": (poisson(2, step=3), poisson(0.7), 1),
    "no two values a step apart": (lambda rng, n: rng.choice([0, 10], n), lambda rng, n: rng.choice([0, 3], n), 1),
    "rough shares": (rough, poisson(0.3), 1),
    "tenths": (poisson(2, 0.1), poisson(1, 0.1), 0.1),
    "float32 with offsets": (poisson(2, 0.01, 100.003, "f4"), poisson(1, 0.01, -0.007, "f4"), 0.01),
    "a great offset": (poisson(2, offset=1e12), poisson(1, offset=-3e9), 1),
    "tiny": (poisson(2, 1e-300), poisson(1, 1e-300), 1e-300),
    "300 values": (lambda rng, n: rng.integers(0, 300, n), whole_gaussian(10), 1),
    "zeros and a long tail": (lambda rng, n: rng.geometric(0.005, n) * (rng.random(n) < 0.5), poisson(1), 1),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_values_and_shares_are_those_of_the_clean_signal(name):
    signal, noise, step = CASES[name]
    model, clean, _ = mixed(signal, noise, levels=8)
    steps = (model.distribution("clean").knots - float(clean[0])) / step
    np.testing.assert_allclose(steps, steps.round(), atol=0.01)

    values, counts = np.unique(clean.astype(float), return_counts=True)
    np.testing.assert_allclose(model.cdf(values + step / 50, "clean"), counts.cumsum() / len(clean), atol=0.015)
    codebook = model.codebook("clean")
    shares = np.bincount(codebook.quantize(clean), minlength=len(codebook.values)) / len(clean)
    np.testing.assert_allclose(codebook.probabilities, shares, atol=0.015)
    assert model.report().fit > 0.99
    assert model.report().snr_db == pytest.approx(snr_db(signal, noise, step), abs=0.3)


def snr_db(signal, noise, step):
    rng = np.random.default_rng(1)
    return 20 * np.log10(np.std(signal(rng, 100_000) / float(step)) / np.std(noise(rng, 100_000) / float(step)))


@pytest.mark.parametrize("method", METHODS)
def test_counts_come_out_whole_and_none_is_negative(method):
    values = mixed(poisson(0.5), poisson(1))[0].codebook("clean", method=method).values
    assert values.tolist() == list(range(len(values)))


def test_a_value_is_spelled_as_in_the_data():
    rng = np.random.default_rng(0)
    counts, dark, alone = rng.poisson([2, 1, 1], (100_000, 3)).T
    model = learn((counts + dark) / 10, alone / 10)
    expected = [np.mean(counts <= count) for count in (0, 3, 6)]
    np.testing.assert_allclose(model.cdf([0, 0.3, 0.6], "clean"), expected, atol=0.01)


def test_denoising_gives_the_mean_clean_count_of_each_observed_one():
    model, _, _ = mixed(poisson(0.5), poisson(1), 1_000_000)
    np.testing.assert_allclose(model.denoise(np.arange(5)), np.arange(5) / 3, atol=0.03)  # Binomial thinning.


def test_intervals_end_between_values_and_hold_the_truth():
    model, clean, _ = mixed(poisson(20), poisson(10), 5000, levels=4)
    found, truth = model.intervals(), learn(clean, [0], levels=4).codebook().thresholds
    assert (np.r_[found.lower, found.upper] % 1 == 0.5).all()
    assert ((found.lower <= truth) & (truth <= found.upper) & (found.upper - found.lower <= 2)).all()


def test_bounds_between_values_keep_the_mass_on_the_grid():
    model, _, _ = mixed(lambda rng, n: rng.integers(1, 4, n), poisson(3), clean_bounds=(0.2, 3.7))
    assert model.codebook("clean").values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(model.codebook("clean").probabilities, 1 / 3, atol=0.03)


def test_a_glitch_off_the_grid_does_not_undo_it():
    model, _, _ = mixed(lambda rng, n: np.r_[rng.poisson(0.5, n - 2), 0.37, 1e300], poisson(1))
    assert model.cdf(0, "clean") == pytest.approx(np.exp(-0.5), abs=0.01)


def test_a_finely_rounded_signal_stays_continuous():
    rng = np.random.default_rng(0)
    clean = 300 * gamma(rng, 100_000)
    noisy, noise = clean + rng.normal(0, 300, 100_000), rng.normal(0, 300, 100_000)
    model = learn(noisy.round(), noise.round())
    assert rank_error(model, clean) < rank_error(learn(noisy, noise), clean) + 0.001
    assert (model.codebook("clean").values % 1 != 0).all()
