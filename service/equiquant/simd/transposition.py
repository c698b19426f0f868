"""Transposes a square of a matrix in vector registers."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from equiquant.simd.windows import Windows, shuffle

SIDE = 8


@intrinsic  # type: ignore[untyped-decorator]
def transpose_square(_: Any, source: Any, source_start: Any, target: Any, target_start: Any) -> Any:
    """Copy `SIDE` by `SIDE` items from one matrix to another, transposed. Each start is the flat index of a corner.

    The matrices have the same type, or the source is float32 and the target float64.
    """

    def row_starts(context: Any, builder: Any, kind: Any, matrix: Any, corner: Any) -> list[Any]:
        width = builder.extract_value(context.make_array(kind)(context, builder, matrix).shape, 1)
        return [builder.add(corner, builder.mul(width, width.type(row))) for row in range(SIDE)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        read = Windows(context, builder, source, arguments[0], SIDE)
        written = Windows(context, builder, target, arguments[2], SIDE)
        rows = [read.load(start) for start in row_starts(context, builder, source, *arguments[:2])]
        starts = row_starts(context, builder, target, *arguments[2:])
        for start, column in zip(starts, transposed(builder, rows), strict=True):
            is_widened = source.dtype != target.dtype
            written.store(start, builder.fpext(column, ir.VectorType(ir.DoubleType(), SIDE)) if is_widened else column)

    return numba.none(source, numba.intp, target, numba.intp), emit


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Swap the two quarters of a square that lie off its diagonal, then those of each of its quarters, and so on."""
    rows = list(rows)
    side = len(rows)
    half = side // 2
    while half:
        upper_lanes = [side + lane - half if lane & half else lane for lane in range(side)]
        lower_lanes = [lane + half for lane in upper_lanes]
        for upper in range(side):
            if not upper & half:
                pair = rows[upper], rows[upper + half]
                rows[upper] = shuffle(builder, *pair, upper_lanes)
                rows[upper + half] = shuffle(builder, *pair, lower_lanes)
        half //= 2
    return rows
