"""The weights of a block's rows. A row that is a half-life older than the newest weighs half as much.

The weights that a caller gives are called *importances* here, and multiply those of age.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import MOST_ROWS
from equiquant.scalar.sketch.sorting import extremes
from equiquant.simd.inlining import spliced
from equiquant_api.arrays import Array, Floats

# Weights are integers, whose sums are quick and exact. The newest row has this one, and 2^16 such fit in an int64.
UNIT = 1 << 40
# A row that is 24 half-lives old is passed over: a sketch would forget it at once.
NEGLIGIBLE = UNIT >> 24
# If a part's newest finite value weighs less than this, its weights have lost 8 bits, and are computed afresh.
PRECISE = UNIT >> 8


class Weighting(NamedTuple):
    """Each row's time, as an offset from the newest row's, and its weight."""

    offsets: Floats
    weights: Array
    half_life: float


def weigh_times(times: Floats, half_life: float) -> tuple[Weighting, float]:
    """Weigh rows of these times, in any order. Also gives the newest time, or 0 if time does not matter."""
    if half_life == math.inf:
        return weigh_evenly_spaced(len(times), 0.0, half_life), 0.0
    offsets, weights, newest = _weigh(times, half_life)
    return Weighting(offsets, weights, half_life), newest


def weigh_evenly_spaced(rows: int, tick: float, half_life: float) -> Weighting:
    """Weigh at least this many rows that are `tick` apart, newest last. Blocks of like sizes share the result."""
    return _evenly_spaced(rows.bit_length(), tick, half_life)


@lru_cache(maxsize=32)  # Up to 1 MiB each.
def _evenly_spaced(bits: int, tick: float, half_life: float) -> Weighting:
    rows = min(1 << bits, MOST_ROWS)
    if half_life == math.inf:
        return Weighting(np.zeros(rows), np.full(rows, UNIT), half_life)
    return weigh_times(np.arange(rows, dtype=np.float64) * tick, half_life)[0]


@kernel()
def _weigh(times: Floats, half_life: float) -> tuple[Floats, Array, float]:
    offsets = np.empty(len(times))
    weights = np.empty(len(times), np.int64)
    newest = times[0]
    for time in times:
        newest = max(newest, time)
    for i in range(len(times)):
        offsets[i] = times[i] - newest
        if i > 0 and offsets[i] == offsets[i - 1]:
            weights[i] = weights[i - 1]
        else:
            weights[i] = int(UNIT * math.exp2(offsets[i] / half_life))
    return offsets, weights, newest


@kernel(reorder=True)
def sums_of(weights: Array, is_even: bool) -> tuple[float, float]:
    """The sum of the weights, and of their squares."""
    if is_even:
        return len(weights) * float(UNIT), len(weights) * float(UNIT) ** 2
    total = 0
    squares = 0.0
    for i in range(len(weights)):
        total += weights[i]
        squares += float(weights[i]) ** 2
    return float(total), squares


@kernel()
def keep_finite(x: Floats, offsets: Floats, weights: Array, half_life: float) -> tuple[Floats, Array, float, int]:
    """Move the finite values to the front of x. Returns them, their weights, and the newest one's offset and weight."""
    places = np.empty(len(x), np.uint32)
    count = 0
    for i in range(len(x)):
        places[np.uint64(count)] = i
        count += abs(x[i]) < np.inf

    kept = np.empty(count, np.int64)
    newest_offset = -np.inf
    newest_weight = 0
    for j in range(count):
        i = places[j]
        x[j] = x[i]
        kept[j] = weights[i]
        newest_offset = max(newest_offset, offsets[i])
        newest_weight = max(newest_weight, weights[i])
    if newest_weight < PRECISE:
        for j in range(count):
            kept[j] = UNIT * math.exp2((offsets[places[j]] - newest_offset) / half_life)
        newest_weight = UNIT
    return x[:count], kept, newest_offset, newest_weight


class Weighed(NamedTuple):
    """Rows that have importances, as a sketch counts them. A row's mass is `scale` times its weight."""

    weights: Array
    scale: float
    mass: float
    squares: float
    """The sum of the rows' squared masses."""
    log_weight: float
    """Gives the unit of the masses: see `units`."""
    newest: float


@kernel()
def weigh_important(times: Floats, importances: Floats, half_life: float) -> Weighed:
    """Weigh rows of these times and positive importances. Any floats will do."""
    _, newest = extremes(times)
    weights = np.empty(len(times), np.int64)
    if half_life == np.inf:
        top, rows = _scale(importances, weights), float(len(times))
    else:
        top, rows = _scale_and_fade(importances, times, newest, half_life, weights)
    total, squares = sums_of(weights, False)
    mean = min(total / rows, weights.max())  # Old rows count as parts of a row, but none may be lost for that.
    log_weight = top + math.log2(mean / UNIT)
    scale = math.exp2(top - np.rint(log_weight)) / UNIT
    return Weighed(weights, scale, scale * total, scale * scale * squares, log_weight, newest)


@spliced
def _scale(importances: Floats, weights: Array) -> float:
    """Fill in weights that make `UNIT` of 2^top, which is just above the greatest importance. Returns top."""
    _, top = math.frexp(extremes(importances)[1])
    half = top // 2
    first, second = math.exp2(-half), math.exp2(half - top)  # As one factor, 2^-top could overflow.
    for i in range(len(weights)):
        weights[i] = max(int(importances[i] * first * second * UNIT), 1)
    return float(top)


@spliced
def _scale_and_fade(
    importances: Floats, times: Floats, newest: float, half_life: float, weights: Array
) -> tuple[float, float]:
    """`_scale` for importances that have faded, whose exponents are kept apart. Also counts the rows, as they weigh."""
    fractions, exponents = np.empty(len(times)), np.empty(len(times))
    rows = 0.0
    for i in range(len(times)):
        age = (newest - times[i]) / half_life
        fractions[i], exponent = math.frexp(importances[i])
        exponents[i] = exponent - age
        rows += math.exp2(-age) if age else 1.0

    top = np.ceil(exponents.max())
    for i in range(len(times)):
        weights[i] = max(int(UNIT * fractions[i] * math.exp2(exponents[i] - top)), 1)
    return top, rows
