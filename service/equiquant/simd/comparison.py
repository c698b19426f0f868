"""Compares a number with a window of an array at once, and acts on a comparison without a branch."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from equiquant.simd.windows import Windows, broadcast

FIND_WIDTH = 32  # Two vectors of uint32 with AVX-512, and four with AVX2.


def _as_bits(builder: Any, truths: Any) -> Any:
    """An int64 with a bit for each lane, the first lowest."""
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))


def _counter(width: int) -> Any:
    """Make a function for kernels, `(keys, start, x)`: how many of `keys[start : start + width]` are at most x.

    The keys are float64. NaN on either side counts for nothing.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys, start, x = arguments
        window = Windows(context, builder, signature.args[0], keys, width).load(start)
        return builder.ctpop(_as_bits(builder, builder.fcmp_ordered("<=", window, broadcast(builder, x, width))))

    def resolve(typing_context: Any, keys: Any, start: Any, x: Any) -> Any:
        return numba.int64(keys, numba.int64, numba.float64), emit

    return intrinsic(resolve)


count_at_most_of_8 = _counter(8)
count_at_most_of_4 = _counter(4)


@intrinsic  # type: ignore[untyped-decorator]
def count_before(_: Any, integers: Any, start: Any, wanted: Any) -> Any:
    """How many integers from `start` on come before the first that is `wanted`, up to `FIND_WIDTH`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items, first, number = arguments
        window = Windows(context, builder, integers, items, FIND_WIDTH).load(first)
        matches = _as_bits(builder, builder.icmp_unsigned("==", window, broadcast(builder, number, FIND_WIDTH)))
        never_zero = builder.or_(matches, matches.type(1 << FIND_WIDTH))
        return builder.cttz(never_zero, ir.IntType(1)(True))

    return numba.int64(integers, numba.intp, integers.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def either(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise` for integers. LLVM is told not to make it a branch, which would be missed."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return numba.intp(numba.boolean, numba.intp, numba.intp), emit
