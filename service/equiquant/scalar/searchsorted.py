"""The search that learning and quantizing share: `np.searchsorted(keys, x, "right")`, with hardly a branch.

The keys are the leaves of a tree in which one vector comparison picks among eight children. A lookup table stands in
for as many of the upper levels as it can. Where it replaces all but the leaves, a sample costs one comparison.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from equiquant.jit import kernel
from equiquant_api.arrays import Array, Floats

FAN_BITS = 3
FAN = 1 << FAN_BITS
BUCKETS_PER_KEY = 12
SAMPLES_PER_BUCKET = 4  # Fewer would not repay the table's making.
SPILL = 1 / 8  # If no more of the keys overflow their buckets, as in a dense tail, scanning them beats another level.


def _comparison(width: int) -> Any:
    """A function for kernels: how many of `keys[start : start + width]` are at most x, in one vector comparison."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Numba has no vector types, so this is LLVM's own portable form.
        keys, start, x = arguments
        lanes, lane_numbers = ir.VectorType(ir.DoubleType(), width), ir.VectorType(ir.IntType(32), width)
        first = builder.gep(context.make_array(signature.args[0])(context, builder, keys).data, [start])
        window = builder.load(builder.bitcast(first, lanes.as_pointer()), align=8)
        single = builder.insert_element(lanes(None), x, ir.IntType(32)(0))
        passed = builder.fcmp_ordered("<=", window, builder.shuffle_vector(single, single, lane_numbers(None)))
        return builder.ctpop(builder.zext(builder.bitcast(passed, ir.IntType(width)), ir.IntType(64)))

    return intrinsic(lambda _, keys, start, x: (numba.int64(keys, numba.int64, numba.float64), emit))


_passed, _passed_of_half = _comparison(FAN), _comparison(FAN // 2)


@kernel(inline=True)
def _spread(x: float, centre: float, scale: float) -> int:
    """An integer that never falls as x grows: linear within `scale` of the centre, and logarithmic beyond."""
    away = np.float64(abs(x - centre) + scale).view(np.int64) - np.float64(scale).view(np.int64)
    return int(away if x > centre else -away) >> 1


@kernel()
def _focus(keys: Floats) -> tuple[float, float]:
    """A centre and scale for `_spread`: where the keys are densest, and the scale that needs the fewest buckets."""
    centre, narrowest = keys[0], np.inf
    for i in range(0, len(keys) - FAN, FAN):
        if keys[i + FAN] - keys[i] < narrowest:
            centre, narrowest = keys[i + FAN // 2], keys[i + FAN] - keys[i]
    best, fewest = narrowest, np.inf
    for scale in (narrowest, 8 * narrowest, 64 * narrowest):
        crowding = 0.0
        for i in range(0, len(keys) - FAN, FAN):
            crowding = max(crowding, (abs(keys[i + FAN // 2] - centre) + scale) / (keys[i + FAN] - keys[i]))
        needed = crowding * (_spread(keys[-1], centre, scale) - _spread(keys[0], centre, scale))
        if needed < fewest:
            best, fewest = scale, needed
    return centre, best


@kernel()
def _sort_into_buckets(keys: Floats, x: Floats, places: Array, buckets: int) -> tuple[Array, int, int]:
    """Give each sample a bucket. Returns the keys before each bucket, the most in any, and all that overflow."""
    centre, scale = _focus(keys)
    first, last = _spread(keys[0], centre, scale), _spread(keys[-1], centre, scale)
    shift = 0
    while (last - first) >> shift >= buckets:
        shift += 1

    table = np.zeros(buckets + 1, np.uint32)
    for i in range(len(keys)):
        table[np.uint64((_spread(keys[i], centre, scale) - first) >> shift)] += 1
    fullest, before, spilled = 0, 0, 0
    for b in range(((last - first) >> shift) + 1):
        held = table[b]
        table[b] = before
        fullest, before, spilled = max(fullest, held), before + held, spilled + max(int(held) - FAN, 0)

    for i in range(len(x)):
        places[i] = (min(max(_spread(x[i], centre, scale), first), last) - first) >> shift
    return table, fullest, spilled


@kernel()
def search(keys: Floats, x: Floats, places: Array, ties: bool) -> None:
    """Fill `places` (uint32) with how many of the finite, increasing keys are at most each x. NaN gets any count.

    With `ties`, add how many are under it, so that a sample on a key gets an odd place.
    """
    buckets = min(BUCKETS_PER_KEY * len(keys), len(x) // SAMPLES_PER_BUCKET)
    if len(keys) > FAN and FAN * buckets > len(keys):
        table, fullest, spilled = _sort_into_buckets(keys, x, places, buckets)
    else:
        table, fullest, spilled = np.zeros(1, np.uint32), len(keys), len(keys)
        for i in range(len(x)):
            places[i] = 0
    top = 0
    while spilled > SPILL * len(keys) and fullest >> (FAN_BITS * top) > FAN - (top > 0):
        top += 1

    padded = np.empty(len(keys) + FAN + 1)
    padded[0], nodes = np.nan, padded[1:]
    for level in range(top, -1, -1):
        # A node is the last key under it. NaN pads the level, since no sample passes it.
        shift = FAN_BITS * level
        count = len(keys) >> shift
        for j in range(count):
            nodes[j] = keys[np.uint64(((j + 1) << shift) - 1)]
        for j in range(FAN):
            nodes[count + j] = np.nan
        # Few choices in each loop, since these are the hottest that there are.
        if level:
            for i in range(len(x)):
                start = table[places[i]] >> shift if level == top else places[i]
                places[i] = (start + _passed(nodes, start, x[i])) << FAN_BITS
        elif top:
            for i in range(len(x)):
                places[i] = _place(padded, places[i] + _passed(nodes, places[i], x[i]), x[i], ties)
        elif fullest > FAN // 2:
            for i in range(len(x)):
                rank = np.int64(table[places[i]])
                passed = _passed(nodes, rank, x[i])
                while passed == FAN:
                    rank += FAN
                    passed = _passed(nodes, rank, x[i])
                places[i] = _place(padded, rank + passed, x[i], ties)
        else:
            for i in range(len(x)):
                start = table[places[i]]
                places[i] = _place(padded, start + _passed_of_half(nodes, start, x[i]), x[i], ties)


@kernel(inline=True)
def _place(padded: Floats, rank: int, x: float, ties: bool) -> int:
    return 2 * rank - (padded[np.uint64(rank)] >= x) if ties else rank
