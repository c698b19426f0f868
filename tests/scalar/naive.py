"""Slow, obvious versions of what the scalar kernels compute."""

import numpy as np

from equiquant import ScalarMap


def taught(samples, batch=None, **options):
    samples = np.asarray(samples)
    model, batch = ScalarMap(**options), batch or len(samples)
    for start in range(0, len(samples), batch):
        model.update(samples[start : start + batch])
    return model


def rank_error(distribution, samples, weights=None):
    """The furthest that any of 199 levels lies from the weighted ranks of its quantile."""
    levels = np.linspace(0, 1, 201)[1:-1]
    order = np.argsort(samples)
    running = np.cumsum(np.ones(len(samples)) if weights is None else weights[order])
    running = np.concatenate([[0], running / running[-1]])
    found, ordered = distribution.quantiles(levels), samples[order]
    nearest = levels.clip(running[ordered.searchsorted(found)], running[ordered.searchsorted(found, "right")])
    return np.abs(nearest - levels).max()


def entropy(shares):
    return -np.sum(shares * np.log(shares))


def best_split(size, cells, worth):
    """The highest total `worth(start, end)` of any cut of `size` items into `cells` runs."""
    best = {0: 0.0}
    for cell in range(1, cells + 1):
        best = {
            end: max(v + worth(start, end) for start, v in best.items() if start < end) for end in range(cell, size + 1)
        }
    return best[size]


def memberships(w, v):
    """Eq. 1 for weights that are in order: 1 for the cell that holds v, or 2 if that is an overload cell."""
    cells = np.zeros(len(w) + 1)
    cells[np.searchsorted(w, v, "right")] = 1
    cells[[0, -1]] *= 2
    return cells


def equation_11(w, v, rate):
    return w + rate * np.diff(memberships(w, v))


def equation_12(w, v, rate):
    cells, n = memberships(w, v), len(w)
    return w + rate * np.array([cells[i:].sum() / (n + 1 - i) - cells[:i].sum() / i for i in range(1, n + 1)])
