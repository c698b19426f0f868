"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): rows to start k-means from.

A row's *error* is its squared distance to the nearest seed so far. For each new seed a few candidates are drawn in
proportion to their errors, and the one that leaves the least total error is taken.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.rules.scaling import first_scaling
from equiquant_api.arrays import Array, Floats

BUDGET = 2**32  # In multiplications, about a second's worth. Where seeding would cost more, it tries fewer candidates.
FARTHEST = 1e100  # In radii. Sums of such squares stay finite.


def choose_seeds(rows: Floats, count: int, seed: int) -> Floats:
    """Up to `count` distinct rows, spread out over the others. `seed` is that of the random numbers."""
    scaling = first_scaling(rows)
    with np.errstate(over="ignore"):
        scaled = ((rows - scaling.centre) / scaling.radius).clip(-FARTHEST, FARTHEST)
    count = min(count, len(rows))
    affordable = max(BUDGET // (count * rows.size), 1)
    candidates = min(2 + int(math.log(count)), affordable)  # The usual number, as in scikit-learn.
    uniforms = np.random.default_rng(seed).random((count, candidates))
    chosen = np.empty(count, np.int64)
    found = _choose(scaled.T.copy(), uniforms, chosen)
    return rows[chosen[:found]]


@kernel(reorder=True)
def _errors_with(columns: Floats, candidate: int, errors: Floats, new_errors: Floats) -> float:
    """Fill in each row's error, were the candidate a seed. Returns their total."""
    for row in range(len(new_errors)):
        new_errors[row] = 0
    for axis in range(len(columns)):
        value = columns[axis, candidate]
        for row in range(len(new_errors)):
            new_errors[row] += (columns[axis, row] - value) ** 2
    total = 0.0
    for row in range(len(new_errors)):
        new_errors[row] = min(new_errors[row], errors[row])
        total += new_errors[row]
    return total


@kernel()
def _draw(weights: Floats, target: float) -> int:
    """The row at which the running sum of the weights passes the target. Never one of no weight, if any has some."""
    drawn = 0
    for row in range(len(weights)):
        if weights[row] > 0:
            drawn = row
            target -= weights[row]
            if target < 0:
                break
    return drawn


@kernel()
def _choose(columns: Floats, uniforms: Floats, chosen: Array) -> int:
    """Fill in the seeds' row numbers until every row equals a seed, and count them. `columns` is by (axis, row)."""
    rows = columns.shape[1]
    errors = np.full(rows, np.inf)
    best_errors = np.empty(rows)
    trial_errors = np.empty(rows)
    total = np.inf
    for index in range(len(chosen)):
        if total == 0:
            return index
        best_total = np.inf
        for uniform in uniforms[index]:
            candidate = _draw(errors, uniform * total) if index else int(uniform * rows)
            trial_total = _errors_with(columns, candidate, errors, trial_errors)
            if trial_total < best_total:
                chosen[index] = candidate
                best_total = trial_total
                best_errors, trial_errors = trial_errors, best_errors
        errors, best_errors = best_errors, errors
        total = best_total
    return len(chosen)
