"""The running means of k-means. Each is kept as two *subclusters*, so that what a split would gain is always known.

Gains and costs are Ward's: joining clusters of masses m and n, whose means are d apart, adds d^2 m n / (m + n) to the
summed squared error. They are held as square roots, which neither overflow nor vanish.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined
from equiquant.vector.nearest.exact import LARGEST, distance
from equiquant_api.arrays import Floats

MARGIN = 1.1  # By how much a gain must beat a cost, since both are estimates.
MAX_TRIES = 64  # Of moving a unit, in one call. Each costs a pass over the units.
FAINTEST = 1e-110  # A mass fades no further, so that a unit in use always has some.
FORGOTTEN = 1e-100  # A mass up to this counts for nothing.


class Subclusters(NamedTuple):
    """Unit i owns subclusters 2i and 2i + 1. A unit in use has mass in the first of them."""

    means: Floats
    """(2 units, dim)."""
    masses: Floats
    """(2 units): the weight of the rows in each."""
    merge_costs: Floats
    """(units): what giving a unit's rows to another would have cost when that was last worked out; 0 if unknown."""


@inlined
def _sibling(subcluster: int) -> int:
    """The other subcluster of the same unit."""
    return subcluster ^ 1


@inlined
def _unit_mass(clusters: Subclusters, unit: int) -> float:
    return float(clusters.masses[2 * unit] + clusters.masses[2 * unit + 1])


@inlined
def blend(target: Floats, i: int, mass: float, source: Floats, j: int, added_mass: float) -> None:
    """Make target[i] the weighted mean of itself and source[j]. With a `mass` of 0 that is a copy."""
    share = added_mass / (mass + added_mass) if added_mass > FORGOTTEN else 0
    remembered = mass > FORGOTTEN
    for axis in range(target.shape[1]):
        # As a step, so that equal rows stay exact; and half at a time, so that the difference cannot overflow.
        half_step = (source[j, axis] / 2 - target[i, axis] / 2) * share
        mean = min(max(target[i, axis] + half_step + half_step, -LARGEST), LARGEST)
        target[i, axis] = mean if remembered else source[j, axis]


@inlined
def _ward_cost(length: float, mass: float, other_mass: float) -> float:
    """The cost of joining two clusters whose means are this far apart."""
    if min(mass, other_mass) <= FORGOTTEN:
        return 0.0
    return min(length * math.sqrt(mass * (other_mass / (mass + other_mass))), LARGEST)


@inlined
def _split_gain(clusters: Subclusters, unit: int) -> float:
    """The gain of making a unit of each of its subclusters, which is also the cost of joining them."""
    first = 2 * unit
    second = first + 1
    length = distance(clusters.means, first, clusters.means, second)
    return _ward_cost(length, clusters.masses[first], clusters.masses[second])


@inlined
def _pour(clusters: Subclusters, source: int, target: int) -> None:
    """Empty one subcluster into another."""
    masses = clusters.masses
    if masses[source]:
        blend(clusters.means, target, masses[target], clusters.means, source, masses[source])
        masses[target] += masses[source]
        masses[source] = 0


@inlined
def add_row(clusters: Subclusters, unit: int, rows: Floats, row: int, weight: float, cost_limit: float) -> bool:
    """Add a row to a unit's nearer subcluster; or, where that costs less, join the two and let the row start a new one.

    Where both would cost more than the limit, this does nothing and returns False.
    """
    means = clusters.means
    masses = clusters.masses
    first = 2 * unit
    second = first + 1
    target = second if masses[first] else first  # An empty subcluster is filled first.
    if masses[second]:
        to_first = distance(rows, row, means, first)
        to_second = distance(rows, row, means, second)
        target = first + (to_second < to_first)  # A branch here would be mispredicted half the time.
        adding_cost = _ward_cost(min(to_first, to_second), masses[target], weight)
        joining_cost = _split_gain(clusters, unit)
        if min(adding_cost, joining_cost) > cost_limit:
            return False
        if adding_cost > joining_cost:
            _pour(clusters, second, first)
            target = second
    blend(means, target, masses[target], rows, row, weight)
    masses[target] += weight
    return True


@inlined
def _update_unit(clusters: Subclusters, unit: int, units: Floats) -> None:
    """Make units[unit] the mean of its two subclusters."""
    first = 2 * unit
    second = first + 1
    blend(units, unit, 0.0, clusters.means, first, 1.0)
    if clusters.masses[second]:
        blend(units, unit, clusters.masses[first], clusters.means, second, clusters.masses[second])


@inlined
def _best_candidates(gains: Floats, merge_costs: Floats) -> tuple[int, int]:
    """The unit that gains the most by a split, and the other unit that seems the cheapest to spare."""
    split = 0
    for unit in range(len(gains)):
        if gains[unit] > gains[split]:
            split = unit
    spare = 1 if split == 0 else 0
    for unit in range(len(gains)):
        if unit != split and merge_costs[unit] < merge_costs[spare]:
            spare = unit
    return split, spare


@inlined
def _cheapest_merge(clusters: Subclusters, units: Floats, spare: int, split: int) -> tuple[int, float]:
    """Where the spare unit's rows could best go once `split` is split, and what that would cost.

    The answer is a subcluster: either one of `split`, or the first of another unit, which stands for all of that unit.
    """
    mass = _unit_mass(clusters, spare)
    partner = 2 * split
    least_cost = LARGEST
    for subcluster in (2 * split, 2 * split + 1):
        cost = _ward_cost(distance(units, spare, clusters.means, subcluster), mass, clusters.masses[subcluster])
        if cost < least_cost:
            partner = subcluster
            least_cost = cost
    for unit in range(len(units)):
        cost = _ward_cost(distance(units, spare, units, unit), mass, _unit_mass(clusters, unit))
        if cost < least_cost and unit != spare and unit != split:
            partner = 2 * unit
            least_cost = cost
    return partner, least_cost


@inlined
def _move_unit(clusters: Subclusters, spare: int, partner: int, split: int) -> None:
    """Give the spare unit one subcluster of `split`, and make its old rows a subcluster beside the partner."""
    taken = _sibling(partner) if partner // 2 == split else 2 * split + 1
    old_rows = 2 * spare + 1
    _pour(clusters, 2 * spare, old_rows)
    _pour(clusters, taken, 2 * spare)
    _pour(clusters, _sibling(partner), partner)
    _pour(clusters, old_rows, _sibling(partner))


@kernel()
def split_and_merge(clusters: Subclusters, units: Floats) -> float:
    """Fill in the units. While merging two of them costs less than splitting a third gains, do both.

    Returns about what one more such move would cost.
    """
    costs = clusters.merge_costs
    gains = np.empty(len(units))
    for unit in range(len(units)):
        _update_unit(clusters, unit, units)
        gains[unit] = _split_gain(clusters, unit)
    if len(units) == 1:
        return LARGEST
    for _ in range(MAX_TRIES):
        split, spare = _best_candidates(gains, costs)
        if gains[split] <= MARGIN * costs[spare]:
            break
        # Only the least of the remembered costs is worked out again, since each takes a pass over the units.
        partner, costs[spare] = _cheapest_merge(clusters, units, spare, split)
        if gains[split] > MARGIN * costs[spare]:
            _move_unit(clusters, spare, partner, split)
            for unit in (partner // 2, spare, split):
                _update_unit(clusters, unit, units)
                gains[unit] = _split_gain(clusters, unit)
                costs[unit] = 0
    return float(max(gains[split], costs[spare]))
