"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): rows to start k-means from."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.rules import scaling
from equiquant_api.arrays import Array, Floats

BUDGET = 2**32  # In multiplications. Where a start would cost more, each seed is the best of fewer trials.


def choose_seeds(rows: Floats, count: int, seed: int) -> Floats:
    """Up to `count` distinct rows, spread out over the others."""
    around = scaling.first_frame(rows)
    with np.errstate(over="ignore"):
        columns = ((rows - scaling.centre(around)) / around[scaling.RADIUS]).clip(-1e100, 1e100).T.copy()
    count = min(count, len(rows))
    trials = min(2 + int(math.log(count)), max(BUDGET // (count * rows.size), 1))
    chosen = np.empty(count, np.int64)
    return rows[chosen[: _choose(columns, np.random.default_rng(seed).random((count, trials)), chosen)]]


@kernel(reorder=True)
def _errors_with(columns: Floats, candidate: int, errors: Floats, result: Floats) -> float:
    """Each row's squared distance to its nearest seed, were the candidate one. Returns their sum."""
    for row in range(len(result)):
        result[row] = 0
    for axis in range(len(columns)):
        value = columns[axis, candidate]
        for row in range(len(result)):
            result[row] += (columns[axis, row] - value) ** 2
    total = 0.0
    for row in range(len(result)):
        result[row] = min(result[row], errors[row])
        total += result[row]
    return total


@kernel()
def _draw(weights: Floats, target: float) -> int:
    """The row at which the running sum of the weights passes the target. Never one of no weight, if any has some."""
    drawn = 0
    for row in range(len(weights)):
        if weights[row] > 0:
            drawn, target = row, target - weights[row]
            if target < 0:
                break
    return drawn


@kernel()
def _choose(columns: Floats, uniforms: Floats, chosen: Array) -> int:
    count = columns.shape[1]
    errors, best, trial = np.full(count, np.inf), np.empty(count), np.empty(count)
    total = np.inf
    for seed in range(len(chosen)):
        if total == 0:
            return seed
        least = np.inf
        for uniform in uniforms[seed]:
            candidate = _draw(errors, uniform * total) if seed else int(uniform * count)
            remaining = _errors_with(columns, candidate, errors, trial)
            if remaining < least:
                chosen[seed], least, best, trial = candidate, remaining, trial, best
        errors, best, total = best, errors, least
    return len(chosen)
