"""The search that learning and quantizing share: `np.searchsorted(keys, x, "right")`, with hardly a branch.

The keys are the leaves of a tree in which one vector comparison picks among eight children. A table of buckets stands
in for as many of the upper levels as it can. Where it replaces all but the leaves, a sample costs one comparison.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.comparison import count_at_most_of_4, count_at_most_of_8
from equiquant_api.arrays import Array, Floats

FAN_BITS = 3
FAN = 1 << FAN_BITS  # The children of a node: as many float64 as the widest vector holds.
BUCKETS_PER_KEY = 12  # Enough that keys of a smooth density seldom crowd a bucket, from a table that stays in cache.
SAMPLES_PER_BUCKET = 4  # Fewer would not repay the table's making.
SPILL = 1 / 8  # If no more of the keys overflow their buckets, as in a dense tail, scanning them beats another level.


@kernel()
def search(keys: Floats, x: Floats, places: Array, ties: bool) -> None:
    """Fill `places` (uint32) with how many of the finite, increasing keys are at most each x. NaN gets any count.

    With `ties`, add how many are under it, so that a sample on a key gets an odd place.
    """
    buckets = min(BUCKETS_PER_KEY * len(keys), len(x) // SAMPLES_PER_BUCKET)
    if len(keys) > FAN and FAN * buckets > len(keys):
        keys_before, fullest, spilled = _sort_into_buckets(keys, x, places, buckets)
    else:  # One bucket holds everything.
        keys_before = np.zeros(1, np.uint32)
        fullest = spilled = len(keys)
        for i in range(len(x)):
            places[i] = 0
    top = _top_level(fullest) if spilled > SPILL * len(keys) else 0

    # NaN stands before and after a level's nodes, since it compares as false with every sample.
    padded = np.empty(1 + len(keys) + FAN)
    padded[0] = np.nan
    nodes = padded[1:]
    for level in range(top, -1, -1):
        shift = FAN_BITS * level
        _fill_level(nodes, keys, shift)
        # Each case has a loop of its own, since these are the hottest that there are.
        if level:  # From a bucket or a node down to a child.
            for i in range(len(x)):
                start = keys_before[places[i]] >> shift if level == top else places[i]
                places[i] = (start + count_at_most_of_8(nodes, start, x[i])) << FAN_BITS
        elif top:  # From a node to a key.
            for i in range(len(x)):
                places[i] = _place(padded, places[i] + count_at_most_of_8(nodes, places[i], x[i]), x[i], ties)
        elif fullest > FAN // 2:  # From a bucket to a key, scanning on if the bucket overflows.
            for i in range(len(x)):
                rank = np.int64(keys_before[places[i]])
                passed = count_at_most_of_8(nodes, rank, x[i])
                while passed == FAN:
                    rank += FAN
                    passed = count_at_most_of_8(nodes, rank, x[i])
                places[i] = _place(padded, rank + passed, x[i], ties)
        else:  # From a small bucket to a key.
            for i in range(len(x)):
                start = keys_before[places[i]]
                places[i] = _place(padded, start + count_at_most_of_4(nodes, start, x[i]), x[i], ties)


@kernel(inline=True)
def _top_level(fullest: int) -> int:
    """The lowest level at which one comparison spans a bucket of this many keys. The keys themselves are level 0."""
    if fullest <= FAN:
        return 0
    level = 1
    while fullest >> (FAN_BITS * level) >= FAN:  # A bucket may start within a node, which takes one more.
        level += 1
    return level


@kernel(inline=True)
def _fill_level(nodes: Floats, keys: Floats, shift: int) -> None:
    """Each node stands for 2^shift keys, and holds the last of them."""
    count = len(keys) >> shift
    for j in range(count):
        nodes[j] = keys[np.uint64(((j + 1) << shift) - 1)]
    for j in range(FAN):
        nodes[count + j] = np.nan


@kernel(inline=True)
def _place(padded: Floats, rank: int, x: float, ties: bool) -> int:
    """`rank` keys are at most x, and the last of them is `padded[rank]`."""
    return 2 * rank - (padded[np.uint64(rank)] >= x) if ties else rank


@kernel()
def _sort_into_buckets(keys: Floats, x: Floats, places: Array, buckets: int) -> tuple[Array, int, int]:
    """Fill `places` with each sample's bucket.

    Returns the number of keys before each bucket, the most in any, and how many lie beyond the first `FAN` of theirs.
    """
    centre, scale = _focus(keys)
    first, last = _warp(keys[0], centre, scale), _warp(keys[-1], centre, scale)
    shift = 0
    while (last - first) >> shift >= buckets:
        shift += 1

    table = np.zeros(buckets + 1, np.uint32)
    for i in range(len(keys)):
        table[np.uint64((_warp(keys[i], centre, scale) - first) >> shift)] += 1
    fullest = before = spilled = 0
    for bucket in range(((last - first) >> shift) + 1):
        held = table[bucket]
        table[bucket] = before
        before += held
        fullest = max(fullest, held)
        spilled += max(int(held) - FAN, 0)

    for i in range(len(x)):
        places[i] = (min(max(_warp(x[i], centre, scale), first), last) - first) >> shift
    return table, fullest, spilled


@kernel()
def _focus(keys: Floats) -> tuple[float, float]:
    """A centre and scale for `_warp`: where the keys are densest, and the scale that needs the fewest buckets."""
    centre = keys[0]
    narrowest = np.inf
    for i in range(0, len(keys) - FAN, FAN):
        if keys[i + FAN] - keys[i] < narrowest:
            narrowest = keys[i + FAN] - keys[i]
            centre = keys[i + FAN // 2]

    best = narrowest
    fewest = np.inf
    for scale in (narrowest, FAN * narrowest, FAN**2 * narrowest):
        crowding = 0.0  # The inverse of the least warped width of `FAN` keys.
        for i in range(0, len(keys) - FAN, FAN):
            crowding = max(crowding, (abs(keys[i + FAN // 2] - centre) + scale) / (keys[i + FAN] - keys[i]))
        needed = crowding * (_warp(keys[-1], centre, scale) - _warp(keys[0], centre, scale))
        if needed < fewest:
            fewest = needed
            best = scale
    return centre, best


@kernel(inline=True)
def _warp(x: float, centre: float, scale: float) -> int:
    """An integer that never falls as x grows: linear within `scale` of the centre, and logarithmic beyond.

    A float's bits, read as an integer, are nearly its logarithm. Halving keeps differences from overflowing.
    """
    away = np.float64(abs(x - centre) + scale).view(np.int64) - np.float64(scale).view(np.int64)
    return int(away if x > centre else -away) >> 1
