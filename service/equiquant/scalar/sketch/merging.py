"""Adds one lattice to another."""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.counting import FINEST, overfull
from equiquant.scalar.sketch.knots import Lattice, insert, total_of
from equiquant_api.arrays import Floats

COMPARABLE = 1 / 8  # A lattice with this part of the total mass brings all its knots.


@kernel()
def join(knots: Floats, masses: Floats, other_knots: Floats, other_masses: Floats, capacity: int) -> Lattice:
    """The sum of two lattices. It may need pruning.

    At a new knot the heavier lattice must be interpolated. Over a long chain of merges that would wear its shape down,
    so a much lighter lattice gives only the knots that are needed, as a block of samples does.
    """
    if total_of(masses) < total_of(other_masses):
        knots, masses, other_knots, other_masses = other_knots, other_masses, knots, masses
    light = total_of(other_masses)
    total = total_of(masses) + light

    needed, count = np.empty(len(other_knots)), 0
    for i, knot in enumerate(other_knots):
        needed[count] = knot
        count += (
            light >= COMPARABLE * total or not knots[0] < knot < knots[-1] or other_masses[2 * i + 1] > FINEST * total
        )
    knots, masses = insert(knots, masses, needed[:count])
    counted = _add(knots, masses, other_knots, other_masses)
    shares, crowded = overfull(knots, masses, counted, total, FINEST * total, np.inf, capacity)
    if not crowded:
        return knots, counted

    count = gap = 0
    for knot in other_knots:
        while knots[gap] < knot:
            gap += 1
        needed[count] = knot
        count += shares[gap] > 0
    knots, masses = insert(knots, masses, needed[:count])
    return knots, _add(knots, masses, other_knots, other_masses)


@kernel()
def _add(knots: Floats, masses: Floats, other_knots: Floats, other_masses: Floats) -> Floats:
    """The masses, plus those of a lattice that lies within these knots."""
    all_knots, added = insert(other_knots, other_masses, knots)
    counted, i = masses.copy(), 0
    for j, knot in enumerate(all_knots):
        on = knot == knots[i]
        counted[2 * i] += added[2 * j]
        counted[2 * i + on] += added[2 * j + 1]
        i += on
    return counted
