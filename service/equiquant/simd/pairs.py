"""Sums of products of int16 values, two to a lane.

x86 multiplies such pairs and adds the products in one instruction, which does twice the work of one on float32.
A *run of pairs* is two consecutive values for each lane. All functions here exist only inside kernels.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from equiquant.simd.lanes import LANES, LANES_TYPE
from equiquant.simd.windows import broadcast, shuffle, vector_address

Sums = Any
"""An int32 in each lane."""

_PAIR = ir.VectorType(ir.IntType(16), 2)
_PAIRS = ir.VectorType(ir.IntType(16), 2 * LANES)
_PRODUCTS = ir.VectorType(ir.IntType(32), 2 * LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class SumsType(types.Type):  # type: ignore[misc]
    """What numba knows sums as."""


_SUMS = SumsType("Sums")
register_model(SumsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _INTEGERS))


def _load(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    """The vector of this index, in an array that is read as such vectors."""
    start = builder.mul(index, index.type(vector.count))
    return builder.load(vector_address(context, builder, kind, array, start, vector), align=2, typ=vector)


@intrinsic  # type: ignore[untyped-decorator]
def no_sums(_: Any) -> Any:
    """0 in every lane."""
    return _SUMS(), lambda context, builder, signature, values: _INTEGERS(None)


@intrinsic  # type: ignore[untyped-decorator]
def add_products(_: Any, sums: Any, tiles: Any, run: Any, factors: Any, pair: Any) -> Any:
    """Add to each lane the dot product of its own pair, from a run of `tiles`, with one pair of `factors`.

    Both arrays are contiguous int16 of any shape. The sums must not overflow.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = _load(context, builder, tiles, values[1], values[2], _PAIRS)
        shared = _load(context, builder, factors, values[3], values[4], _PAIR)
        repeated = builder.bitcast(broadcast(builder, builder.bitcast(shared, ir.IntType(32)), LANES), _PAIRS)
        # LLVM knows this form as pmaddwd, or with the last addition as vpdpwssd.
        products = builder.mul(builder.sext(own, _PRODUCTS), builder.sext(repeated, _PRODUCTS))
        firsts = shuffle(builder, products, products, range(0, 2 * LANES, 2))
        seconds = shuffle(builder, products, products, range(1, 2 * LANES, 2))
        return builder.add(values[0], builder.add(firsts, seconds))

    return _SUMS(_SUMS, tiles, types.intp, factors, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def as_lanes(_: Any, sums: Any) -> Any:
    """The sums, rounded to float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(LANES_TYPE))

    return LANES_TYPE(_SUMS), emit
