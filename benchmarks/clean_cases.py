"""Signals under noise whose truth is known, for the clean source's benchmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import stats
from scipy.special import xlogy

import equiquant
from benchmarks.harness import cut, recordings

FIVE_MINUTES = 300 * 360  # The ECG and its noise have 360 samples a second.


class Case(NamedTuple):
    """The samples of both channels, and the distribution that should be inferred from them."""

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


def in_turns(noise, turn):
    """Part a recording into the noise under the signal and that of the pauses, which alternate every `turn` samples."""
    in_pause = np.arange(len(noise)) // turn % 2 == 1
    return noise[~in_pause], noise[in_pause]


def scaled(noise, signal, snr_db):
    return noise * signal.std() / noise.std() / 10 ** (snr_db / 20)


def mixture(name, signal, step, noise, snr_db, turn, rng):
    """A real signal, dithered by its `step` so that equal cells exist, under real noise that alternates with pauses."""
    under, pauses = in_turns(scaled(np.roll(noise, rng.integers(len(noise))), signal, snr_db), turn)
    count = min(len(signal), len(pauses))
    signal = (signal + step * rng.uniform(-0.5, 0.5, len(signal)))[:count]
    return Case(name, stats.ecdf(signal).cdf.evaluate, signal + under[:count], pauses[:count])


def real_cases(rng):
    """Mixtures of real recordings, named by family. The truth is the recording's own distribution."""
    for path in recordings("speech/*.wav"):
        for room in recordings("room_noise/*.wav"):
            speech, noise = soundfile.read(path)[0], soundfile.read(room)[0]
            yield mixture("speech", speech, step=2**-15, noise=noise, snr_db=5, turn=4000, rng=rng)
    for path in recordings("ecg/*.npy"):
        for electrode in recordings("electrode_noise/*.npy"):
            yield mixture("ECG", np.load(path), step=1, noise=np.load(electrode)[:, 0], snr_db=3, turn=720, rng=rng)
    for control in recordings("cytometry/no_gfp.csv"):
        for dose in recordings("cytometry/dapg*.csv"):
            cells, background = (rng.permutation(np.loadtxt(path, skiprows=1)) for path in (dose, control))
            # The cytometer's amplifier is logarithmic, with steps of 0.9%.
            yield mixture("cytometry", cells, step=0.009 * cells, noise=background, snr_db=6, turn=1, rng=rng)


def ecg_after_its_noise(electrode, rng):
    """For each record: five minutes of ECG, and the same at 3 dB with the noise before it as its noise channel."""
    for path in recordings("ecg/*.npy"):
        record, noise = np.load(path), np.load(electrode)[:, rng.integers(2)].astype(float)
        ecg = record[rng.integers(len(record) - FIVE_MINUTES) :][:FIVE_MINUTES] + rng.uniform(-0.5, 0.5, FIVE_MINUTES)
        before, under = noise[rng.integers(len(noise) - 2 * FIVE_MINUTES) :][: 2 * FIVE_MINUTES].reshape(2, -1)
        gain = ecg.std() / under.std() / 10 ** (3 / 20)
        yield ecg, Case(electrode.stem, stats.ecdf(ecg).cdf.evaluate, ecg + gain * under, gain * before)


def activation_mse(activations):
    """The paper's score: how far the cells' shares of the clean signal are from equal."""
    return float(np.mean((activations - 1 / len(activations)) ** 2))
