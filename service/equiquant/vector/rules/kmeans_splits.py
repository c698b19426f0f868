"""The running means of k-means, each kept as two halves, so that it is always known what splitting a unit would gain.

Rows 2i and 2i + 1 of `halves` and `masses` belong to unit i. A unit in use has mass in its first half. Gains and costs
are Ward's: the change in the summed squared error. They are held as square roots, which neither overflow nor vanish.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner
from equiquant.vector.nearest.exact import LARGEST, distance
from equiquant_api.arrays import Floats

MARGIN = 1.1  # By how much a gain must beat a cost, since both are estimates.
TRIES = 64  # Of moving a unit, in one call.
# A mass fades no further than FAINTEST, so that a unit in use has some. Up to FORGOTTEN it counts for nothing.
FAINTEST, FORGOTTEN = 1e-110, 1e-100


@inner
def blend(target: Floats, i: int, mass: float, source: Floats, j: int, more: float) -> None:
    """Make target[i] the weighted mean of itself and source[j]. Equal rows stay exact, and nothing overflows."""
    share, kept = more / (mass + more) if more > FORGOTTEN else 0, mass > FORGOTTEN
    for axis in range(target.shape[1]):
        step = (source[j, axis] / 2 - target[i, axis] / 2) * share
        target[i, axis] = min(max(target[i, axis] + step + step, -LARGEST), LARGEST) if kept else source[j, axis]


@inner
def _ward(length: float, mass: float, other: float) -> float:
    return min(length * math.sqrt(mass * (other / (mass + other))), LARGEST) if min(mass, other) > FORGOTTEN else 0.0


@inner
def _gain(halves: Floats, masses: Floats, unit: int) -> float:
    a, b = 2 * unit, 2 * unit + 1
    return _ward(distance(halves, a, halves, b), masses[a], masses[b])


@inner
def _pour(halves: Floats, masses: Floats, source: int, target: int) -> None:
    if masses[source]:
        blend(halves, target, masses[target], halves, source, masses[source])
        masses[target], masses[source] = masses[target] + masses[source], 0


@inner
def add(halves: Floats, masses: Floats, unit: int, rows: Floats, row: int, weight: float, alarm: float) -> bool:
    """Add a row to the nearer half; or, where that costs less, join the halves and let the row start a new one.

    Where either would cost more than `alarm`, does nothing and returns False.
    """
    a, b = 2 * unit, 2 * unit + 1
    half = b if masses[a] else a
    if masses[b]:
        to_a, to_b = distance(rows, row, halves, a), distance(rows, row, halves, b)
        half = a + (to_b < to_a)
        adding, joining = _ward(min(to_a, to_b), masses[half], weight), _gain(halves, masses, unit)
        if min(adding, joining) > alarm:
            return False
        if adding > joining:
            _pour(halves, masses, b, a)
            half = b
    blend(halves, half, masses[half], rows, row, weight)
    masses[half] += weight
    return True


@inner
def _join(halves: Floats, masses: Floats, unit: int, means: Floats) -> None:
    blend(means, unit, 0.0, halves, 2 * unit, 1.0)
    if masses[2 * unit + 1]:
        blend(means, unit, masses[2 * unit], halves, 2 * unit + 1, masses[2 * unit + 1])


@inner
def _cheapest_merge(halves: Floats, masses: Floats, means: Floats, spare: int, split: int) -> tuple[int, float]:
    """What the spare unit could best merge with once `split` is split: one of its halves, or a unit's first half."""
    partner, cost, mass = 2 * split, LARGEST, masses[2 * spare] + masses[2 * spare + 1]
    for half in (2 * split, 2 * split + 1):
        ward = _ward(distance(means, spare, halves, half), mass, masses[half])
        if ward < cost:
            partner, cost = half, ward
    for unit in range(len(means)):
        ward = _ward(distance(means, spare, means, unit), mass, masses[2 * unit] + masses[2 * unit + 1])
        if ward < cost and unit != spare and unit != split:
            partner, cost = 2 * unit, ward
    return partner, cost


@inner
def _move(halves: Floats, masses: Floats, spare: int, partner: int, split: int) -> None:
    """Give the spare unit one half of `split`, and its own samples to the partner."""
    leaving = partner ^ 1 if partner // 2 == split else 2 * split + 1
    _pour(halves, masses, 2 * spare, 2 * spare + 1)
    _pour(halves, masses, leaving, 2 * spare)
    _pour(halves, masses, partner ^ 1, partner)
    _pour(halves, masses, 2 * spare + 1, partner ^ 1)


@kernel()
def rebalance(halves: Floats, masses: Floats, costs: Floats, means: Floats) -> float:
    """Fill in the means. While merging two units costs less than splitting a third gains, do both.

    `costs` remembers what merging each unit would have cost when last worked out; only the least is worked out again.
    Returns about what one more such move would cost.
    """
    gains = np.empty(len(means))
    for unit in range(len(means)):
        _join(halves, masses, unit, means)
        gains[unit] = _gain(halves, masses, unit)
    if len(means) == 1:
        return LARGEST
    for _ in range(TRIES):
        split = spare = 0
        for unit in range(len(means)):
            split = unit if gains[unit] > gains[split] else split
        for unit in range(len(means)):
            spare = unit if unit != split and (costs[unit] < costs[spare] or spare == split) else spare
        if gains[split] <= MARGIN * costs[spare]:
            break
        partner, costs[spare] = _cheapest_merge(halves, masses, means, spare, split)
        if gains[split] > MARGIN * costs[spare]:
            _move(halves, masses, spare, partner, split)
            for unit in (partner // 2, spare, split):
                _join(halves, masses, unit, means)
                gains[unit], costs[unit] = _gain(halves, masses, unit), 0
    return float(max(gains[split], costs[spare]))
