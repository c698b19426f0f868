"""Asks for memory ahead of its use, so that reading it overlaps with arithmetic."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import CACHE_LINE_BYTES
from equiquant_api.arrays import Array

_HINTS = [cgutils.int32_t(hint) for hint in (0, 2, 1)]  # To be read, from the second level of the cache, as data.


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in _HINTS)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *_HINTS])

    return types.none(array, types.intp), emit


@inlined
def prefetch(array: Array, start: int, count: int) -> None:
    """Start to bring values of a contiguous array into the cache, by flat index. Any past its end are left out."""
    index = start
    while index < min(start + count, array.size):
        _prefetch_line(array, index)
        index += CACHE_LINE_BYTES // array.itemsize
