"""Asks for memory ahead of its use, so that reading it overlaps with arithmetic."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import CACHE_LINE_BYTES
from equiquant_api.arrays import Array

# LLVM's hints of how near the processor to keep a line.
IN_SECOND_LEVEL = 2
IN_EVERY_LEVEL = 3


def _line_prefetcher(locality: int) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def prefetcher(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            to_read, as_data = cgutils.int32_t(0), cgutils.int32_t(1)
            builder.call(function, [address, to_read, cgutils.int32_t(locality), as_data])

        return types.none(array, types.intp), emit

    return prefetcher


prefetch_line = _line_prefetcher(IN_EVERY_LEVEL)
"""Start to bring an array's item into the cache, by flat index. An index outside the array does no harm."""
_prefetch_line_for_later = _line_prefetcher(IN_SECOND_LEVEL)


@inlined
def prefetch(array: Array, start: int, count: int) -> None:
    """Start to bring values of a contiguous array into the cache, by flat index. Any past its end are left out."""
    index = start
    while index < min(start + count, array.size):
        _prefetch_line_for_later(array, index)
        index += CACHE_LINE_BYTES // array.itemsize
