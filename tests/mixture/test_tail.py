"""Noise with heavy tails: its far rows are noise, and they hide none of the signal's detail."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import equiquant
from equiquant.clean.mixture.source import CleanSource
from equiquant.clean.mixture.tail import Tail
from tests.mixture.signals import bursts, gaussian, student

POINTS = np.array([(-1.0, -1.0), (-1, 1), (1, -1), (1, 1)])


class Impulsive:
    """One row in fifty is a hundred times as large."""

    def rvs(self, size, random_state):
        return random_state.normal(0, 0.3, size) * np.where(random_state.random((size[0], 1)) < 0.02, 100, 1)

    def logpdf(self, rows):
        quiet, loud = (stats.norm.logpdf(rows, 0, deviation).sum(axis=-1, keepdims=True) for deviation in (0.3, 30))
        return np.logaddexp(np.log(0.98) + quiet, np.log(0.02) + loud)


NOISES = {f"student {freedom}": stats.t(freedom, scale=0.3) for freedom in (1, 1.5, 2, 3)} | {"impulsive": Impulsive()}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_four_points_are_found_and_denoised_nearly_as_by_one_who_knows_them(rng, noise):
    size = (10_000, 2)
    radio = equiquant.VectorMap(dim=2, shape=(4,), rule="kmeans")
    for _ in range(2):  # The second fit starts from the first.
        radio.update(rng.choice(POINTS, size[0]) + noise.rvs(size, random_state=rng))
        radio.update(noise.rvs(size, random_state=rng), channel="noise")
        units = radio.codebook("clean").values
        assert np.linalg.norm(POINTS[:, None] - units, axis=2).min(axis=1).max() < 0.06

        clean = rng.choice(POINTS, size[0])
        noisy = clean + noise.rvs(size, random_state=rng)
        best = softmax(noise.logpdf(noisy[:, None] - POINTS).sum(axis=2), axis=1) @ POINTS
        assert np.mean((radio.denoise(noisy) - clean) ** 2) < 1.15 * np.mean((best - clean) ** 2)


def test_bursts_beyond_a_heavy_tail_are_still_signal(rng):
    signal = bursts(2, 0.005, 300)
    noise = student(2, 3)
    model = CleanSource().model(signal(rng, 20_000) + noise(rng, 20_000), noise(rng, 10_000))
    pulses = bursts(2, 1, 300)(rng, 500)
    assert np.mean((model.denoise(pulses + noise(rng, 500)) - pulses) ** 2) < 10
    assert np.mean(np.linalg.norm(model.draw(100_000, rng), axis=1) > 100) == pytest.approx(0.005, rel=0.4)


@pytest.mark.parametrize("freedom", [1, 2])
def test_the_continued_tail_falls_off_as_the_true_one_does(rng, freedom):
    tail = Tail.of(student(1, freedom)(rng, 20_000))
    power = np.log(tail.shares[0] / tail.shares[-1]) / np.log(tail.lengths[-1] / tail.lengths[0])
    assert power == pytest.approx(freedom, rel=0.3)


@pytest.mark.parametrize("impulses", [0, 0.001, 0.004, 0.02])
def test_light_tails_are_not_continued_even_with_impulses(rng, impulses):
    assert Tail.of(gaussian(2)(rng, 10_000) + bursts(2, impulses, 100)(rng, 10_000)) is None


@pytest.mark.parametrize("rows", [64, 256, 1000])
def test_few_gaussian_rows_do_not_pass_for_a_heavy_tail(rng, rows):
    assert not any(Tail.of(gaussian(1)(rng, rows)) for _ in range(50))
