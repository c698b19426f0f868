import numpy as np
import pytest

from equiquant.clean.mixture.centring import Centred
from equiquant.clean.mixture.detection import NO_SIGNAL, NOISE_IS_WIDER, why_silent
from tests.mixture.signals import bursts, corners, correlated, counts, gaussian, student


def verdict(observed, noise):
    return why_silent(Centred.of(observed), Centred.of(noise))


NOISES = {
    "gaussian": gaussian(2),
    "correlated": correlated(20),
    "wide": gaussian(64),
    "heavy": student(3, 4),
    "two-valued": corners(3),
    "counts": counts(2, 0.5),
    "constant": gaussian(2, 0),
    "duplicated": lambda rng, count: rng.normal(size=(count, 1)) * [1, 3],
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@pytest.mark.parametrize("sizes", [(5000, 2000), (2000, 40), (40, 2000)])
def test_shifted_noise_is_no_signal(rng, noise, sizes):
    assert {verdict(noise(rng, sizes[0]) + 3.1, noise(rng, sizes[1])) for _ in range(8)} == {NO_SIGNAL}


def test_few_rows_in_very_many_dimensions_are_no_signal(rng):
    assert verdict(rng.normal(size=(192, 4096)), rng.normal(size=(64, 4096))) == NO_SIGNAL


SIGNALS = {
    "weak": (gaussian(3, 0.3), gaussian(3), 30_000),
    "a tenth more along one axis": (
        lambda rng, count: rng.normal(0, [0.1**0.5, 0, 0, 0], (count, 4)),
        gaussian(4),
        45_000,
    ),
    "in a quiet direction": (lambda rng, count: rng.normal(size=(count, 1)) * [0.1, -0.1], correlated(2, 0.99), 5000),
    "in one of many columns": (lambda rng, count: rng.normal(size=(count, 1)) * np.eye(40)[0], gaussian(40), 4000),
    "rare bursts": (bursts(2, 2e-4, 12), gaussian(2), 30_000),
    "small bursts": (bursts(8, 1e-3, 8), gaussian(8), 30_000),
    "under the heaviest tails": (corners(2, 3), student(2, 1), 20_000),
    "few rows": (corners(2, 8), gaussian(2), 12),
    "without noise": (gaussian(2), gaussian(2, 0), 100),
}


@pytest.mark.parametrize(("signal", "noise", "count"), SIGNALS.values(), ids=SIGNALS)
def test_a_signal_is_found_and_so_are_swapped_channels(rng, signal, noise, count):
    observed = signal(rng, count) + noise(rng, count)
    alone = noise(rng, count)
    assert verdict(observed, alone) is None
    assert verdict(alone, observed) == NOISE_IS_WIDER


def test_noise_that_is_far_wider_along_one_direction_is_refused_despite_a_signal(rng):
    assert verdict(rng.normal(0, [5, 1], (5000, 2)), rng.normal(0, [1, 2], (5000, 2))) == NOISE_IS_WIDER


def test_a_slightly_wider_noise_or_a_glitch_hides_no_signal(rng):
    noise = rng.normal(0, [1, 1.05], (50_000, 2))
    noise[7] = 1e200
    assert verdict(rng.normal(0, [2, 1], (50_000, 2)), noise) is None


def test_too_few_rows_are_named(rng):
    assert "noise channel has too few rows" in verdict(rng.normal(size=(100, 2)), np.zeros((1, 2)))
    assert "observed channel has too few rows" in verdict(np.ones((1, 2)), rng.normal(size=(100, 2)))
