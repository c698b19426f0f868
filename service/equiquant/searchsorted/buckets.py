"""Cuts the line into buckets that each hold few of some sorted keys, and whose number is quick to compute.

Buckets are even within a *scale* of the centre, where the keys are densest, and widen in proportion to the distance
beyond. That costs no logarithm, since a float's bits, read as an integer, are nearly one.
"""

from typing import NamedTuple

import numpy as np

from equiquant.simd.bits import bits_of
from equiquant.simd.inlining import inlined, signed, spliced, unsigned
from equiquant.simd.windows import FILL_WIDTH, fill
from equiquant_api.arrays import Array, Floats

RUNS = 16  # The keys' density is judged from about this many runs of them,
SHORTEST_RUN = 4  # of at least this many, or chance would decide.
# Times the width of the narrowest run, these scales suit keys that lie over many magnitudes, over a bell, and evenly.
SCALES = (1.0, 8.0, 64.0)
WIDEST_RUN = 1e300  # No scale that comes from this overflows.
MARGIN = 1 + 1 / 64  # The buckets reach this much further than the keys, so that samples beyond share none with a key.


class Warp(NamedTuple):
    """A sample has two distances: above `low`, and below `high`. Each is kept between `scale` and its most."""

    scale: float
    low: float
    high: float
    most_above: float
    most_below: float


@spliced
def sort_into_buckets(keys: Floats, x: Floats, numbers: Array, most: int, step: int) -> Array:
    """Fill `numbers` (uint32) with each sample's bucket, among up to `most`. It never falls as the sample grows.

    There must be two keys or more. Returns, as uint16, `step` times the number of keys before each bucket, and
    then the same of all the keys.
    """
    warp = _focus(keys)
    last = _warped(np.inf, warp)
    shift = unsigned(0)
    while last >> shift >= unsigned(most):
        shift += unsigned(1)
    buckets = signed(last >> shift) + 1

    homes = np.empty(len(keys), np.uint32)
    for i in range(len(keys)):
        homes[i] = _warped(keys[i], warp) >> shift
    for i in range(len(x)):
        numbers[i] = _warped(x[i], warp) >> shift

    # Writing a whole window for each key is far quicker than a sum over the buckets. The next key mends the excess.
    table = np.empty(buckets + 1 + FILL_WIDTH, np.uint16)
    start = 0
    for i in range(len(keys)):
        home = signed(homes[i])
        fill(table, start, step * i)
        while start + FILL_WIDTH <= home:
            start += FILL_WIDTH
            fill(table, start, step * i)
        start = home + 1
    for rest in range(start, buckets + 1, FILL_WIDTH):
        fill(table, rest, step * len(keys))
    return table[: buckets + 1]


@inlined
def _focus(keys: Floats) -> Warp:
    """The warp whose centre is where the keys are densest, and whose scale needs the fewest buckets."""
    run = min(max(len(keys) // RUNS, SHORTEST_RUN), len(keys) - 1)
    runs = (len(keys) - 1) // run
    centre = keys[0]
    narrowest = WIDEST_RUN
    for r in range(runs):
        width = keys[unsigned((r + 1) * run)] - keys[unsigned(r * run)]
        if 0 < width < narrowest:
            narrowest = width
            centre = keys[unsigned(r * run + run // 2)]

    best = _warp_around(keys, centre, narrowest)
    fewest = np.inf
    for multiple in SCALES:
        warp = _warp_around(keys, centre, multiple * narrowest)
        crowding = 0.0  # The inverse of the least warped width of a run.
        for r in range(runs):
            width = keys[unsigned((r + 1) * run)] - keys[unsigned(r * run)]
            crowding = max(crowding, (abs(keys[unsigned(r * run + run // 2)] - centre) + warp.scale) / width)
        needed = crowding * _warped(np.inf, warp)
        if needed < fewest:
            fewest = needed
            best = warp
    return best


@inlined
def _warp_around(keys: Floats, centre: float, scale: float) -> Warp:
    low, high = centre - scale, centre + scale
    return Warp(scale, low, high, MARGIN * max(keys[-1] - low, scale), MARGIN * max(high - keys[0], scale))


@inlined
def _warped(x: float, warp: Warp) -> int:
    """An unsigned integer that starts at 0, and never falls as x grows. NaN gets that of the centre."""
    above = _bits_within(x - warp.low, warp.scale, warp.most_above)
    below = _bits_within(warp.high - x, warp.scale, warp.most_below)
    return unsigned(above - below) + unsigned(bits_of(warp.most_below) - bits_of(warp.scale))


@inlined
def _bits_within(x: float, least: float, most: float) -> int:
    """Each choice is written as the one instruction that makes it. NaN becomes `least`."""
    x = x if x > least else least
    return signed(bits_of(x if x < most else most))
