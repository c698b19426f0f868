"""Compares a number with several neighbouring keys at once. numba has no vector types, so this is LLVM's own form."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


def _counter(width: int) -> Any:
    """Make a function for kernels, `(keys, start, x)`: how many of `keys[start : start + width]` are at most x.

    The keys are contiguous float64, and the whole window must lie within them. NaN on either side counts for nothing.
    """
    lanes = ir.VectorType(ir.DoubleType(), width)
    lane_numbers = ir.VectorType(ir.IntType(32), width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys, start, x = arguments
        data = context.make_array(signature.args[0])(context, builder, keys).data
        window = builder.load(builder.bitcast(builder.gep(data, [start]), lanes.as_pointer()), align=8)
        in_first_lane = builder.insert_element(lanes(None), x, ir.IntType(32)(0))
        in_every_lane = builder.shuffle_vector(in_first_lane, in_first_lane, lane_numbers(None))
        at_most = builder.fcmp_ordered("<=", window, in_every_lane)
        bits = builder.bitcast(at_most, ir.IntType(width))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    def resolve(typing_context: Any, keys: Any, start: Any, x: Any) -> Any:
        return numba.int64(keys, numba.int64, numba.float64), emit

    return intrinsic(resolve)


count_at_most_of_8 = _counter(8)
count_at_most_of_4 = _counter(4)
