"""A sketch: knots that stay put, and the mass of the samples on and between them.

`knots` increase strictly, from the least sample to the greatest. `masses` has two entries a knot: `masses[2 * i]` lies
in the gap below knot i (none for the first), and `masses[2 * i + 1]` exactly on it. A gap's mass is taken to be spread
evenly, and that is the only approximation.
"""

import math

import numpy as np

from equiquant.distribution import fraction
from equiquant.jit import kernel
from equiquant.simd.bits import bits_of
from equiquant.simd.inlining import inlined, spliced
from equiquant_api.arrays import Array, Floats

Sketch = tuple[Floats, Floats]
"""Knots and masses."""

LEAST_CAPACITY = 576  # At 24 bytes a knot, these and a full queue make a snapshot of under 20 kB.
KNOTS_PER_LEVEL = 3  # The widest gap, at the median, then holds about one cell's mass: see `fair_share`.
# A sample is forgotten once it weighs less than this beside the newest: after 14 half-lives.
FORGOTTEN = 2.0**-14
# In pruning, an interpolation error of a sixtieth of a gap's fair share is as bad as a gap that holds all of it.
ERROR_COST = 60.0
# Pruning leaves this fraction of the capacity in use, so that the next few knots need none.
FILL = 0.92

# Pruning ranks costs without sorting. A cost's grade is its float's exponent and the top 4 of its 52 fraction bits,
# which makes 16 grades an octave. They run from 2^-16 to 2^16, and an exponent is stored with 1023 added.
GRADE_SHIFT = 52 - 4
LOWEST_GRADE = (1023 - 16) * 16
GRADES = 32 * 16


def capacity_for(levels: int) -> int:
    """The most knots that a sketch keeps."""
    return max(LEAST_CAPACITY, KNOTS_PER_LEVEL * levels)


@kernel(reorder=True)
def total_of(masses: Floats) -> float:
    total = 0.0
    for i in range(len(masses)):
        total += masses[i]
    return total


@kernel()
def shares_of(masses: Floats) -> tuple[Floats, float]:
    """The share under each knot and the share under or on it, in turn; and the total mass."""
    ranks = np.empty(len(masses))
    running = 0.0
    for i in range(len(masses)):
        running += masses[i]
        ranks[i] = running
    for i in range(len(masses)):
        ranks[i] /= running
    return ranks, running


@kernel(inline=True)
def fair_share(below: float, total: float, capacity: int) -> float:
    """The mass due to a gap with this much below it.

    It shrinks as sqrt(q (1 - q)), which keeps the tails fine. The inverse of that integrates to pi, so `capacity` such
    gaps hold the total.
    """
    per_mass = 1 / total
    return math.pi / capacity * total * rough_root(max(below * per_mass * ((total - below) * per_mass), 0.0))


@inlined
def rough_root(x: float) -> float:
    """The square root in single precision, which is four times as quick."""
    return np.float64(np.sqrt(np.float32(x)))


@kernel()
def insert(knots: Floats, masses: Floats, values: Floats) -> Sketch:
    """Make each of the sorted values a knot. The distribution stays as it was."""
    new_knots = np.empty(len(knots) + len(values))
    new_masses = np.zeros(2 * len(new_knots))
    size = v = 0
    for i in range(len(knots) + 1):  # The last turn takes the values above every knot.
        knot = knots[i] if i < len(knots) else np.inf
        gap = masses[2 * i] if i < len(knots) else 0.0
        while v < len(values) and values[v] <= knot:
            is_new = values[v] < knot and (size == 0 or values[v] > new_knots[size - 1])
            if is_new:
                if gap > 0:
                    new_masses[2 * size] = gap * fraction(new_knots[size - 1], values[v], knot)
                    gap -= new_masses[2 * size]
                new_knots[size] = values[v]
                size += 1
            v += 1
        if i < len(knots):
            new_knots[size] = knot
            new_masses[2 * size] = gap
            new_masses[2 * size + 1] = masses[2 * i + 1]
            size += 1
    return new_knots[:size], new_masses[: 2 * size]


@kernel()
def forget(knots: Floats, masses: Floats) -> int:
    """Drop the knots around which all is forgotten, in place, and return how many stay."""
    size = 0
    for i in range(len(knots)):
        gap, on = masses[2 * i], masses[2 * i + 1]
        next_gap = masses[2 * i + 2] if i + 1 < len(knots) else 0.0
        if gap + on + next_gap >= FORGOTTEN:
            knots[size] = knots[i]
            masses[2 * size] = gap if size else 0.0
            masses[2 * size + 1] = on
            size += 1
    return size


@kernel()
def prune(knots: Floats, masses: Floats, capacity: int) -> int:
    """Drop the knots that matter least, in place, until the rest fit. Returns how many stay."""
    size = len(knots)
    total = total_of(masses)
    target = int(FILL * capacity)
    while size > capacity:
        grades = _grade(knots[:size], masses, total, capacity)
        surplus = size - target
        worst = _grade_that_covers(grades, min(surplus, size // 2))
        size = _drop(knots, masses, grades, worst, surplus)
    return size


@kernel()
def _grade(knots: Floats, masses: Floats, total: float, capacity: int) -> Array:
    """Grade the harm of dropping each knot, below `GRADES`. The ends, which always stay, get `GRADES` itself."""
    size = len(knots)
    below = np.empty(size)
    running = 0.0
    for i in range(size):
        below[i] = running + masses[2 * i]
        running += masses[2 * i] + masses[2 * i + 1]

    grades = np.empty(size, np.uint32)
    grades[0] = grades[-1] = GRADES
    for i in range(size - 2):  # The knot graded is i + 1. Indices that cannot be negative let this be vectorised.
        left, on, right = masses[2 * i + 2], masses[2 * i + 3], masses[2 * i + 4]
        joined = left + on + right
        # How far the rank at this knot would be off, were the joined mass spread evenly.
        error = abs(joined * fraction(knots[i], knots[i + 1], knots[i + 2]) - left - on / 2) + on / 2
        share = fair_share(below[i + 1] + on / 2, total, capacity) + FORGOTTEN
        # Mass smeared towards a fading extreme would keep that extreme alive.
        outside = max(min(below[i + 1] - left, total - below[i + 1] - on - right), 0.0) + FORGOTTEN
        cost = (joined / share) ** 2 + ERROR_COST * error / share + error / outside
        grade = (bits_of(cost) >> GRADE_SHIFT) - LOWEST_GRADE
        grades[i + 1] = min(max(grade, 0), GRADES - 1)
    return grades


@spliced
def _grade_that_covers(grades: Array, wanted: int) -> int:
    """The lowest grade at or under which there are this many knots."""
    tally = np.zeros(GRADES + 1, np.int64)
    for i in range(len(grades)):
        tally[grades[i]] += 1
    grade = -1
    found = 0
    while found < wanted:
        grade += 1
        found += tally[grade]
    return grade


@spliced
def _drop(knots: Floats, masses: Floats, grades: Array, worst: int, most: int) -> int:
    """Drop up to `most` knots of grades up to `worst`, and return how many stay.

    A dropped knot changes its neighbour's cost, so that one waits for the next pass. Which knots go is unpredictable,
    so the loop has no branch: every knot is written, and a dropped one is overwritten.
    """
    kept = 0
    carried = 0.0
    dropped = False
    for i in range(len(grades)):
        gap, on = masses[2 * i] + carried, masses[2 * i + 1]
        knots[kept] = knots[i]
        masses[2 * kept] = gap
        masses[2 * kept + 1] = on
        dropped = (grades[i] <= worst) & (i - kept < most) & (not dropped)
        carried = (gap + on) * dropped
        kept += not dropped
    return kept
