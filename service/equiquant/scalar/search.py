"""The search that learning and quantizing share: `np.searchsorted(keys, x, "right")`, without a branch.

The keys are the leaves of a tree in which one vector comparison picks among eight children. A lookup table stands in
for as many of the upper levels as it can. Where it replaces all but the leaves, a sample costs one comparison.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from equiquant.jit import kernel
from equiquant_protos.arrays import Array, Floats

FAN_BITS = 3
FAN = 1 << FAN_BITS
BUCKETS_PER_KEY = 4
SAMPLES_PER_BUCKET = 4  # Fewer would not repay the table's making.


@intrinsic  # type: ignore[untyped-decorator]
def _passed(_: Any, keys: Any, start: Any, x: Any) -> Any:
    """How many of `keys[start : start + FAN]` are at most x. Numba has no vector types, so this is LLVM's own."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, value = arguments
        lanes, lane_numbers = ir.VectorType(ir.DoubleType(), FAN), ir.VectorType(ir.IntType(32), FAN)
        first = builder.gep(context.make_array(signature.args[0])(context, builder, array).data, [offset])
        window = builder.load(builder.bitcast(first, lanes.as_pointer()), align=8)
        single = builder.insert_element(lanes(None), value, ir.IntType(32)(0))
        passed = builder.fcmp_ordered("<=", window, builder.shuffle_vector(single, single, lane_numbers(None)))
        return builder.ctpop(builder.zext(builder.bitcast(passed, ir.IntType(FAN)), ir.IntType(64)))

    return numba.int64(keys, numba.int64, numba.float64), emit


@kernel(inline=True)
def _spread(x: float, centre: float, scale: float) -> int:
    """An integer that never falls as x grows: linear within `scale` of the centre, and logarithmic beyond."""
    away = np.float64(abs(x - centre) + scale).view(np.int64) - np.float64(scale).view(np.int64)
    return (away if x > centre else -away) >> 1  # type: ignore[no-any-return]


@kernel()
def _look_up(keys: Floats, x: Floats, nodes: Array, buckets: int) -> int:
    """Start each sample at a node of the lowest level whose window is sure to hold its place, and return that level."""
    centre, scale = keys[0], np.inf
    for i in range(0, len(keys) - FAN, FAN // 2):
        if keys[i + FAN] - keys[i] < scale:
            centre, scale = keys[i + FAN // 2], keys[i + FAN] - keys[i]
    first, last = _spread(keys[0], centre, scale), _spread(keys[-1], centre, scale)
    shift = 0
    while (last - first) >> shift >= buckets:
        shift += 1

    table = np.zeros(buckets + 1, np.uint32)
    for i in range(len(keys)):
        table[np.uint64((_spread(keys[i], centre, scale) - first) >> shift)] += 1
    fullest, before = 0, 0
    for b in range(buckets):
        held = table[b]
        table[b] = before
        fullest, before = max(fullest, held), before + held
    level = 0
    while fullest > FAN << (FAN_BITS * level):
        level += 1

    for i in range(len(x)):
        nodes[i] = (min(max(_spread(x[i], centre, scale), first), last) - first) >> shift
    for i in range(len(x)):
        nodes[i] = table[nodes[i]] >> (FAN_BITS * level)
    return level


@kernel()
def search(keys: Floats, x: Floats, ranks: Array) -> None:
    """Fill `ranks` (uint32) with how many of the finite, increasing keys are at most each x. NaN gets any rank."""
    buckets = min(BUCKETS_PER_KEY * len(keys), len(x) // SAMPLES_PER_BUCKET)
    if len(keys) > FAN and FAN * buckets > len(keys):
        top = _look_up(keys, x, ranks, buckets)
    else:
        top = 0
        while len(keys) >> (FAN_BITS * top) > FAN:
            top += 1
        for i in range(len(x)):
            ranks[i] = 0

    nodes = np.empty(len(keys) + 2 * FAN)
    for level in range(top, -1, -1):
        # A node is the last key under it. NaN pads the level, since no sample passes it.
        stride, count = 1 << (FAN_BITS * level), len(keys) >> (FAN_BITS * level)
        for j in range(count):
            nodes[j] = keys[np.uint64((j + 1) * stride - 1)]
        for j in range(FAN):
            nodes[count + j] = np.nan
        descend = FAN_BITS if level else 0
        for i in range(len(x)):
            ranks[i] = (ranks[i] + _passed(nodes, ranks[i], x[i])) << descend
