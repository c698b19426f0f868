"""`np.searchsorted(keys, x, "right")` for kernels, with hardly a branch.

A sample's place is the number of *edges* that are at most it. The edges are the keys; to tell ties, each key is
followed by the next float. A table says how many edges come before the sample's bucket, and one vector comparison
counts those within it. The few samples whose bucket is too full for that are *stragglers*, and are bisected. Where
they would be many, all samples go from their bucket down a tree, in which a comparison picks among eight children.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.searchsorted.buckets import sort_into_buckets
from equiquant.simd.bisection import bisect
from equiquant.simd.bits import bits_of, float_of
from equiquant.simd.comparison import FIND_WIDTH, count_at_most_of_4, count_at_most_of_8, count_before
from equiquant.simd.inlining import inlined, signed, spliced, unsigned
from equiquant_api.arrays import Array, Floats

# The values of `ties`. numba would compile the search once for each of Python's own True and False.
WITH_TIES, WITHOUT_TIES = np.True_, np.False_

FAN_BITS = 3
FAN = 1 << FAN_BITS  # The children of a node: as many float64 as the widest vector holds.
NARROW = FAN // 2  # A comparison with this many is quicker, since it seldom spans two cache lines.

BUCKETS_PER_EDGE = 256  # Then hardly a sample shares its bucket with a key, and no comparison is needed.
# The table costs time for each bucket, and crowding for each sample over the buckets. The sum is least at a multiple of
# the samples' square root.
BUCKETS_PER_ROOT = 128
MOST_BUCKETS = 1 << 14  # Their table fits in the level 1 cache.
TABLE_BISECTIONS = 64  # The smallest table takes as long to make as this many samples take to bisect,
KEYS_PER_BISECTION = 8  # and each so many keys add the time of one more.
MOST_EDGES = 2**16 - 1  # The table holds uint16.

LOOKS = 64  # Up to this many samples show how full the buckets are that the rest fall in,
LEAST_STRIDE = 8  # and they are at least this far apart.
# Up to these shares, bisecting stragglers is quicker than the narrow comparison, and than the tree.
FEW_STRAGGLERS, SOME_STRAGGLERS = 1 / 64, 1 / 16
TREE = -1  # In place of a comparison's width.


@kernel()
def search(keys: Floats, x: Floats, places: Array, ties: np.bool_) -> None:
    """Fill `places` (uint32) with how many of the finite, sorted keys are at most each x. NaN gets any count.

    With `ties`, add how many are under it, so that a sample on a key gets an odd place.
    """
    step = 2 if ties else 1  # Edges to a key.
    size = step * len(keys)
    edges = np.empty(size + 1 + FAN)
    _fill_edges(edges, keys, ties)
    if size <= NARROW:  # With so few edges, a vector of samples is compared with each in turn.
        for i in range(len(x)):
            places[i] = 0
        for edge in edges[:size]:
            for i in range(len(x)):
                places[i] = np.uint32(places[i] + (edge <= x[i]))
        return
    if size >= MOST_EDGES or _is_quicker_to_bisect(keys, x):
        for i in range(len(x)):
            places[i] = bisect(edges[:size], x[i])
        return

    most = min(min(BUCKETS_PER_EDGE * size, MOST_BUCKETS), int(BUCKETS_PER_ROOT * math.sqrt(len(x))))
    table = sort_into_buckets(keys, x, places, most, step)
    window = _window_for(table, places[: len(x)])
    if window == TREE:
        _descend(edges, table, x, places)
        return

    straggler = size + 1  # A place that no sample has, and from which a window holds only NaN.
    for bucket in range(len(table) - 1):
        is_crowded = np.uint16(table[bucket + 1] - table[bucket]) > np.uint16(window)
        table[bucket] = np.uint16(straggler) if is_crowded else table[bucket]
    # Each width has a loop of its own, since these are the hottest that there are.
    if window == 0:
        for i in range(len(x)):
            places[i] = table[places[i]]
    elif window == NARROW:
        for i in range(len(x)):
            start = table[places[i]]
            places[i] = start + count_at_most_of_4(edges, start, x[i])
    else:
        for i in range(len(x)):
            start = table[places[i]]
            places[i] = start + count_at_most_of_8(edges, start, x[i])
    _bisect_stragglers(edges[:size], x, places, straggler)


@spliced
def places_among(keys: Floats, x: Floats) -> Array:
    """`search` among one key or more, without ties and into a new array."""
    places = np.empty(len(x), np.uint32)
    if _is_quicker_to_bisect(keys, x):
        for i in range(len(x)):
            places[i] = bisect(keys, x[i])
    else:
        search(keys.copy(), x, places, WITHOUT_TIES)  # For read-only keys, the search would be compiled again.
    return places


@inlined
def _is_quicker_to_bisect(keys: Floats, x: Floats) -> bool:
    return len(x) < TABLE_BISECTIONS + len(keys) // KEYS_PER_BISECTION


@inlined
def _fill_edges(edges: Floats, keys: Floats, ties: np.bool_) -> None:
    """The room after the last edge gets NaN, which compares as false with every sample."""
    if ties:
        for i in range(len(keys)):
            key = keys[i] + 0.0  # Makes -0 into 0.
            edges[2 * i] = key
            # `np.nextafter`, in a form that is vectorised.
            edges[2 * i + 1] = float_of(bits_of(key) + (1 if key >= 0 else -1))
    else:
        for i in range(len(keys)):
            edges[i] = keys[i]
    for i in range(len(edges) - FAN - 1, len(edges)):
        edges[unsigned(i)] = np.nan


@inlined
def _window_for(table: Array, buckets: Array) -> int:
    """The narrowest comparison that leaves few stragglers, or `TREE` if none does."""
    over_none = over_narrow = over_wide = 0
    looks = min(LOOKS, len(buckets) // LEAST_STRIDE)
    stride = len(buckets) // looks
    for look in range(looks):
        bucket = buckets[unsigned(look * stride)]
        held = table[bucket + unsigned(1)] - table[bucket]
        over_none += held > 0
        over_narrow += held > NARROW
        over_wide += held > FAN
    if looks == LOOKS and over_none <= FEW_STRAGGLERS * looks:  # Fewer looks could miss too many.
        return 0
    if not over_narrow:
        return NARROW
    return FAN if over_wide <= SOME_STRAGGLERS * looks else TREE


@inlined
def _bisect_stragglers(edges: Floats, x: Floats, places: Array, straggler: int) -> None:
    i = 0
    while i < len(x):
        if places[i] == straggler:
            places[i] = bisect(edges, x[i])
            i += 1
        elif i + FIND_WIDTH <= len(x):
            passed = count_before(places, i, straggler)
            # The inner loop takes a fixed stride, so that a window need not wait for the count of the one before.
            while passed == FIND_WIDTH and i + 2 * FIND_WIDTH <= len(x):
                i += FIND_WIDTH
                passed = count_before(places, i, straggler)
            i += passed
        else:
            i += 1


@spliced
def _descend(edges: Floats, table: Array, x: Floats, places: Array) -> None:
    """Turn each sample's bucket into its place. A node of a level stands for FAN^level edges, and holds the last."""
    fullest = np.uint16(0)
    for bucket in range(len(table) - 1):
        fullest = max(fullest, np.uint16(table[bucket + 1] - table[bucket]))
    top = 1  # The lowest level at which one comparison spans any bucket.
    while fullest >> (FAN_BITS * top) >= FAN:  # A bucket may start within a node, which takes one more.
        top += 1

    size = signed(table[-1])
    nodes = np.empty(size // FAN + FAN)
    for level in range(top, 0, -1):
        shift = FAN_BITS * level
        count = size >> shift
        for j in range(count + FAN):
            nodes[j] = edges[unsigned(((j + 1) << shift) - 1)] if j < count else np.nan
        for i in range(len(x)):
            start = table[places[i]] >> shift if level == top else places[i]
            places[i] = (start + count_at_most_of_8(nodes, start, x[i])) << FAN_BITS
    for i in range(len(x)):
        places[i] += count_at_most_of_8(edges, places[i], x[i])
