"""The half-lives to choose from, in rows of one channel.

A *short* memory is no more than the channel's latest rows, weighed when they are asked for, so it costs nothing to
learn. A *long* one is a sketch. The last of those does not fade, but starts afresh once the stream has left it behind.
"""

import math

import numpy as np

from equiquant.distribution import fraction
from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import shares_of, total_of
from equiquant.scalar.sketch.sketches import Sketches
from equiquant_api.arrays import Floats

SHORT = (16.0, 32.0, 64.0, 128.0, 256.0, 512.0)
LONG = (2048.0, 16384.0, math.inf)
HALF_LIVES = np.array(SHORT + LONG)

# The rows that are this many half-lives old hold under 2% of a memory. A short one keeps no older rows, and a long one
# passes over those of a large batch.
REACH = 6
KEPT_ROWS = int(REACH * SHORT[-1])

# Chance puts n independent samples further than c / sqrt(n) from their distribution with probability 2 exp(-2 c^2),
# which for this c is 3e-8: the Dvoretzky-Kiefer-Wolfowitz inequality.
BEYOND_CHANCE = 3.0


@kernel()
def restart_if_stale(unfading: Sketches, fading: Sketches) -> None:
    """Where the sketch that never fades differs from the longest that does by more than chance, it becomes a copy."""
    for part in range(len(fading.headers)):
        size = int(fading.headers[part].size)
        if not size:
            continue
        ranks, total = shares_of(fading.masses[part][: 2 * size])
        old_ranks = long_ranks(unfading, part, fading.knots[part][:size])
        gap = 0.0
        for i in range(2 * size):
            gap = max(gap, abs(old_ranks[i] - ranks[i]))
        count = total * total / fading.headers[part].squares
        if gap > BEYOND_CHANCE / math.sqrt(count):
            for i in range(size):
                unfading.knots[part, i] = fading.knots[part, i]
            for i in range(2 * size):
                unfading.masses[part, i] = fading.masses[part, i]
            unfading.headers[part] = fading.headers[part]


@kernel()
def long_ranks(sketches: Sketches, part: int, values: Floats) -> Floats:
    """A sketch's share under each of the sorted values and that under or on it, in turn."""
    size = int(sketches.headers[part].size)
    knots, masses = sketches.knots[part], sketches.masses[part]
    total = total_of(masses[: 2 * size])
    ranks = np.zeros(2 * len(values))
    if not size:
        return ranks
    k = 0
    passed = 0.0  # The mass at or under the knots before k.
    for i, value in enumerate(values):
        while k < size and knots[k] < value:
            passed += masses[2 * k] + masses[2 * k + 1]
            k += 1
        under = passed
        if 0 < k < size:
            under += masses[2 * k] * fraction(knots[k - 1], value, knots[k])
        on = masses[2 * k + 1] if k < size and knots[k] == value else 0.0
        ranks[2 * i] = under / total
        ranks[2 * i + 1] = (under + on) / total
    return ranks
