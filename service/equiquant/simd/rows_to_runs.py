"""Turns rows into runs, a square of values at a time. Copying the values one by one takes about ten times as long."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from equiquant.simd.lanes import FLOAT_BYTES, LANES
from equiquant.simd.transposition import transposed
from equiquant.simd.windows import broadcast, vector_address

SIDE = LANES // 2  # Of a square: the values in one register.

_LINE = ir.VectorType(ir.FloatType(), SIDE)


@intrinsic  # type: ignore[untyped-decorator]
def square_to_runs(_: Any, rows: Any, row: Any, axis: Any, origin: Any, factor: Any, block: Any, lane: Any) -> Any:
    """For i and j below SIDE, set lane + i of the run axis + j of `block` from the value [row + i, axis + j] of `rows`.

    A value v is stored as (v - origin[axis + j]) * factor. That is computed in the type of the rows, float32 or
    float64, which `origin` must have too. Past the last row, that row is repeated.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, first_row, first_axis, origins, scale, target, first_lane = values
        index = first_row.type
        shape = context.make_array(rows)(context, builder, source).shape
        last_row = builder.sub(builder.extract_value(shape, 0), index(1))
        dim = builder.extract_value(shape, 1)
        vector = ir.VectorType(scale.type, SIDE)

        def load(kind: Any, array: Any, start: Any) -> Any:
            address = vector_address(context, builder, kind, array, start, vector)
            return builder.load(address, align=FLOAT_BYTES, typ=vector)

        centre = load(origin, origins, first_axis)
        factors = broadcast(builder, scale, SIDE)
        lines = []
        for i in range(SIDE):
            wanted = builder.add(first_row, index(i))
            present = builder.select(builder.icmp_signed("<", wanted, last_row), wanted, last_row)
            line = load(rows, source, builder.add(builder.mul(present, dim), first_axis))
            line = builder.fmul(builder.fsub(line, centre), factors)
            lines.append(line if vector == _LINE else builder.fptrunc(line, _LINE))
        for j, line in enumerate(transposed(builder, lines)):
            start = builder.add(builder.mul(builder.add(first_axis, index(j)), index(LANES)), first_lane)
            builder.store(line, vector_address(context, builder, block, target, start, _LINE), align=FLOAT_BYTES)

    return types.none(rows, types.intp, types.intp, origin, rows.dtype, block, types.intp), emit
