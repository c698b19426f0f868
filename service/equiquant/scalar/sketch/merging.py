"""Adds one sketch to another."""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import Sketch, insert, total_of
from equiquant.scalar.sketch.splitting import FINEST, Limits, plan_splits
from equiquant_api.arrays import Floats

# A sketch with this fraction of the total mass brings all its knots. Each such merge grows the total by a seventh or
# more, so a chain has few of them.
COMPARABLE = 1 / 8


@kernel()
def join(knots: Floats, masses: Floats, other_knots: Floats, other_masses: Floats, capacity: int) -> Sketch:
    """The sum of two sketches. It may need pruning.

    At a new knot the heavier sketch must be interpolated. Over a long chain of merges that would wear its shape down,
    so a much lighter sketch gives only the knots that are needed, as a block of samples does.
    """
    if total_of(masses) < total_of(other_masses):
        knots, other_knots = other_knots, knots
        masses, other_masses = other_masses, masses
    lighter = total_of(other_masses)
    total = total_of(masses) + lighter

    needed = np.empty(len(other_knots))
    count = 0
    for i, knot in enumerate(other_knots):
        is_outside = not knots[0] < knot < knots[-1]
        is_heavy = other_masses[2 * i + 1] > FINEST * total
        if lighter >= COMPARABLE * total or is_outside or is_heavy:
            needed[count] = knot
            count += 1
    knots, masses = insert(knots, masses, needed[:count])
    counted = _add(knots, masses, other_knots, other_masses)
    pieces, splits = plan_splits(knots, masses, counted, Limits(total, FINEST * total, np.inf, capacity))
    if not splits:
        return knots, counted

    # Each gap that is too full gets all the lighter sketch's knots within it.
    count = gap = 0
    for knot in other_knots:
        while knots[gap] < knot:
            gap += 1
        if pieces[gap] > 0:
            needed[count] = knot
            count += 1
    knots, masses = insert(knots, masses, needed[:count])
    return knots, _add(knots, masses, other_knots, other_masses)


@kernel()
def _add(knots: Floats, masses: Floats, other_knots: Floats, other_masses: Floats) -> Floats:
    """The masses, plus those of a sketch that lies within these knots."""
    all_knots, added = insert(other_knots, other_masses, knots)
    counted = masses.copy()
    i = 0
    for j, knot in enumerate(all_knots):
        counted[2 * i] += added[2 * j]
        if knot == knots[i]:
            counted[2 * i + 1] += added[2 * j + 1]
            i += 1
        else:
            counted[2 * i] += added[2 * j + 1]
    return counted
