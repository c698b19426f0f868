"""Seeded signals and noises, and maps that have learned them."""

import numpy as np

from equiquant import ScalarMap

LEVELS = np.arange(1, 32) / 32


def gaussian(sigma, mean=0.0):
    return lambda rng, n: rng.normal(mean, sigma, n)


def gamma(rng, n):
    return rng.gamma(2, 1, n)


def two_modes(rng, n):
    return rng.choice([-1.0, 1.5], n) + rng.normal(0, 0.3, n)


def learn(observed, noise, **options):
    model = ScalarMap(**options)
    model.update(observed)
    model.update(noise, channel="noise")
    return model


def mixed(signal, noise, n=100_000, *, pauses=None, seed=0, **options):
    """A map of signal plus noise, with the clean samples and the noisy ones."""
    rng = np.random.default_rng(seed)
    clean = signal(rng, n)
    noisy = clean + noise(rng, n)
    return learn(noisy, noise(rng, pauses or n), **options), clean, noisy


def rank_error(model, clean, method=None):
    """The worst distance between a clean quantile's level and its rank among the clean samples."""
    quantiles = model.quantiles(LEVELS, "clean", method=method)
    return np.abs(np.sort(clean).searchsorted(quantiles) / len(clean) - LEVELS).max()
