"""A lattice: knots that stay put, and the mass of the samples on and between them.

`knots` increase strictly, from the least sample to the greatest. `masses` has two entries a knot: `masses[2 * i]` lies
in the gap below knot i (none for the first), and `masses[2 * i + 1]` exactly on it. A gap's mass is taken to be spread
evenly, and that is the only approximation.
"""

import math

import numpy as np

from equiquant.distribution import fraction
from equiquant.jit import kernel
from equiquant_api.arrays import Array, Floats

Lattice = tuple[Floats, Floats]

# A sample is forgotten once it weighs less than this beside the newest: after 14 half-lives.
FORGOTTEN = 2.0**-14
# In pruning, an interpolation error of a sixtieth of a gap's share is as bad as a gap that holds its whole share.
ERROR_COST = 60.0
# Pruning leaves this part of the capacity in use, so that the next few knots need none.
FILL = 0.92
# Costs are ranked by their leading bits: 16 grades an octave, from 2^-16 to 2^16.
GRADE_SHIFT, GRADES = 48, 512
LOWEST_GRADE = (1023 - 16) * 16


def capacity_for(levels: int) -> int:
    return max(576, 3 * levels)


@kernel(reorder=True)
def total_of(masses: Floats) -> float:
    total = 0.0
    for i in range(len(masses)):
        total += masses[i]
    return total


@kernel(inline=True)
def fair_share(below: float, total: float, capacity: int) -> float:
    """The mass due to a gap with this much below it. It shrinks as sqrt(q (1 - q)), which keeps the tails fine."""
    return math.pi / capacity * math.sqrt(max(below * (total - below), 0.0))


@kernel()
def insert(knots: Floats, masses: Floats, values: Floats) -> Lattice:
    """Make each of the sorted values a knot. The distribution stays as it was."""
    new_knots, new_masses = np.empty(len(knots) + len(values)), np.zeros(2 * (len(knots) + len(values)))
    size = v = 0
    for i in range(len(knots) + 1):
        knot = knots[i] if i < len(knots) else np.inf
        gap = masses[2 * i] if i < len(knots) else 0.0
        while v < len(values) and values[v] <= knot:
            if values[v] < knot and (size == 0 or values[v] > new_knots[size - 1]):
                if gap > 0:
                    new_masses[2 * size] = gap * fraction(new_knots[size - 1], values[v], knot)
                    gap -= new_masses[2 * size]
                new_knots[size] = values[v]
                size += 1
            v += 1
        if i < len(knots):
            new_knots[size], new_masses[2 * size], new_masses[2 * size + 1] = knot, gap, masses[2 * i + 1]
            size += 1
    return new_knots[:size], new_masses[: 2 * size]


@kernel()
def forget(knots: Floats, masses: Floats) -> int:
    """Drop the knots around which all is forgotten, in place, and return how many stay."""
    size = 0
    for i in range(len(knots)):
        above = masses[2 * i + 2] if i + 1 < len(knots) else 0.0
        if masses[2 * i] + masses[2 * i + 1] + above >= FORGOTTEN:
            knots[size], masses[2 * size + 1] = knots[i], masses[2 * i + 1]
            masses[2 * size] = masses[2 * i] if size else 0.0
            size += 1
    return size


@kernel()
def prune(knots: Floats, masses: Floats, capacity: int) -> int:
    """Drop the knots that matter least, in place, until the rest fit. Returns how many stay."""
    size, total = len(knots), total_of(masses)
    target = int(FILL * capacity)
    while size > capacity:
        grades = _grade(knots[:size], masses, total, capacity)
        tally = np.zeros(GRADES + 1, np.int64)
        for i in range(size):
            tally[grades[i]] += 1
        # A dropped knot changes its neighbours' costs, so they wait for the next pass.
        worst, found = -1, 0
        while found < min(size - target, size // 2):
            worst += 1
            found += tally[worst]

        kept, carried, spare, dropped = 0, 0.0, size - target, False
        for i in range(size):
            gap, on = masses[2 * i] + carried, masses[2 * i + 1]
            knots[kept], masses[2 * kept], masses[2 * kept + 1] = knots[i], gap, on
            dropped = (grades[i] <= worst) & (i - kept < spare) & (not dropped)
            carried = (gap + on) * dropped
            kept += not dropped
        size = kept
    return size


@kernel()
def _grade(knots: Floats, masses: Floats, total: float, capacity: int) -> Array:
    """Rank the harm of dropping each knot, below `GRADES`. The ends, which always stay, get `GRADES` itself."""
    size = len(knots)
    below, below_sum = np.empty(size), 0.0
    for i in range(size):
        below[i] = below_sum + masses[2 * i]
        below_sum += masses[2 * i] + masses[2 * i + 1]
    grades = np.full(size, GRADES, np.uint32)
    for i in range(size - 2):
        left, on, right = masses[2 * i + 2], masses[2 * i + 3], masses[2 * i + 4]
        joined = left + on + right
        error = abs(joined * fraction(knots[i], knots[i + 1], knots[i + 2]) - left - on / 2) + on / 2
        share = fair_share(below[i + 1] + on / 2, total, capacity) + FORGOTTEN
        # Mass smeared towards a fading extreme would keep that extreme alive.
        outside = max(min(below[i + 1] - left, total - below[i + 1] - on - right), 0.0) + FORGOTTEN
        cost = (joined / share) ** 2 + ERROR_COST * error / share + error / outside
        grades[i + 1] = min(max(int(np.float64(cost).view(np.int64) >> GRADE_SHIFT) - LOWEST_GRADE, 0), GRADES - 1)
    return grades


@kernel()
def shares_of(masses: Floats) -> tuple[Floats, float]:
    """The share under each knot and the share under or on it, in turn; and the total mass."""
    ranks, running = np.empty(len(masses)), 0.0
    for i in range(len(masses)):
        running += masses[i]
        ranks[i] = running
    for i in range(len(masses)):
        ranks[i] /= running
    return ranks, running
