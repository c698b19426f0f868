"""Signals and noises for the tests. Each is a function of a generator and a count of rows."""

import numpy as np


def gaussian(dim, deviation=1.0):
    return lambda rng, count: rng.normal(0, deviation, (count, dim))


def corners(dim, size=2.0):
    return lambda rng, count: rng.choice([-size, size], (count, dim))


def clusters(dim, count, size=1.0):
    centres = np.random.default_rng(dim).normal(0, size, (count, dim))
    return lambda rng, rows: rng.choice(centres, rows)


def bursts(dim, rate, size):
    def draw(rng, count):
        directions = rng.normal(size=(count, dim))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return size * directions * (rng.random((count, 1)) < rate)

    return draw


def counts(dim, mean):
    return lambda rng, count: rng.poisson(mean, (count, dim)).astype(float)


def student(dim, freedom):
    return lambda rng, count: rng.standard_t(freedom, (count, dim))


def correlated(dim, correlation=0.8):
    """Each column is correlated with the one before."""
    root = np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim))))
    return lambda rng, count: rng.normal(size=(count, dim)) @ root.T
