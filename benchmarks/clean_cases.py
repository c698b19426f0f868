"""Signals under noise whose truth is known, for the clean source's benchmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import stats
from scipy.special import xlogy

import equiquant
from benchmarks.harness import cut, recordings


class Case(NamedTuple):
    name: str
    true_cdf: Callable
    observed: np.ndarray
    noise: np.ndarray

    def learn(self, **options):
        model = equiquant.ScalarMap(**options)
        for channel in ("observed", "noise"):
            for batch in cut(getattr(self, channel), 2**14):
                model.update(batch, channel=channel)
        return model


class Product:
    """The paper's sharply peaked signal: the product of two uniform numbers, on (-1/2, 1/2)."""

    def sample(self, count, rng):
        return rng.uniform(-0.5, 0.5, count) * rng.uniform(0, 1, count)

    def cdf(self, x):
        size = np.minimum(2 * np.abs(x), 1)
        return 0.5 + np.sign(x) * (size - xlogy(size, size)) / 2


def normal(sigma, mu=0.0):
    return stats.Normal(mu=mu, sigma=sigma)


def uniform(reach):
    return stats.Uniform(a=-reach, b=reach)


Gamma, Laplace, Lognormal, Student = map(stats.make_distribution, (stats.gamma, stats.laplace, stats.lognorm, stats.t))

PAIRS = {
    "Gaussian, 6 dB": (normal(1), normal(0.5)),
    "Gaussian, -6 dB": (normal(1), normal(2)),
    "peaked, under uniform noise": (Product(), uniform(0.3)),
    "Laplace, under Gaussian noise": (Laplace(), normal(1.2)),
    "uniform, under Laplace noise": (uniform(1), 0.3 * Laplace()),
    "triangular": (stats.make_distribution(stats.triang)(c=0.25), normal(0.2)),
    "exponential": (Gamma(a=1), normal(0.5)),
    "gamma, under lognormal noise": (Gamma(a=3), Lognormal(s=0.7)),
    "Student's t, under the same": (Student(df=2.5), Student(df=4)),
    "two modes": (stats.Mixture([normal(0.3, -1), normal(0.5, 1.2)], weights=[0.4, 0.6]), normal(0.6)),
    "eight modes": (stats.Mixture([normal(0.1, mode) for mode in range(8)]), normal(0.2)),
    "two blocks": (stats.Mixture([uniform(0.5) - 1, uniform(0.5) + 1]), normal(0.25)),
    "bursts": (stats.Mixture([normal(0.15), normal(1.5)], weights=[0.7, 0.3]), normal(0.5)),
}


def draw(name, signal, noise, count, rng):
    under, alone = noise.sample((2, count), rng=rng)
    return Case(name, signal.cdf, signal.sample(count, rng=rng) + under, alone)


def mixture(name, signal, step, noise, snr_db, turn, rng):
    """A real signal, dithered by its `step`, under real noise. Turns of the noise alternate with pauses."""
    noise = np.roll(noise, rng.integers(len(noise))) * signal.std() / noise.std() / 10 ** (snr_db / 20)
    in_pause = np.arange(len(noise)) // turn % 2 == 1
    count = min(len(signal), in_pause.sum())
    signal = (signal + step * rng.uniform(-0.5, 0.5, len(signal)))[:count]
    return Case(name, stats.ecdf(signal).cdf.evaluate, signal + noise[~in_pause][:count], noise[in_pause][:count])


def real_cases(rng):
    """Named by family. The truth is the recording's own distribution."""
    for speech in recordings("speech/*.wav"):
        for room in recordings("room_noise/*.wav"):
            yield mixture("speech", soundfile.read(speech)[0], 2**-15, soundfile.read(room)[0], 5, 4000, rng)
    for ecg in recordings("ecg/*.npy"):
        for electrode in recordings("electrode_noise/*.npy"):
            yield mixture("ECG", np.load(ecg), 1, np.load(electrode)[:, 0], 3, 720, rng)
    for control in recordings("cytometry/no_gfp.csv"):
        for dose in recordings("cytometry/dapg*.csv"):
            cells, background = (rng.permutation(np.loadtxt(path, skiprows=1)) for path in (dose, control))
            yield mixture("cytometry", cells, 0.009 * cells, background, 6, 1, rng)


def activation_mse(activations):
    """The paper's score: how far the cells' shares of the clean signal are from equal."""
    return float(np.mean((activations - 1 / len(activations)) ** 2))
