"""`Lanes`: 32 float32 values that a kernel handles at once, in whatever vector registers the processor has.

numba vectorises neither an argmin nor a block of accumulators by itself, and those are the inner loops of every rule.
Lanes add, subtract and multiply, with each other or with numbers. The functions here exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant_api.arrays import Array

LANES = 32
CACHE_LINE = 64

Lanes = Any
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _operation(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """A function for kernels, from one that emits its instructions. A number stands for itself in every lane."""

    def typer(_: Any) -> Any:
        def signature(a: Any = None, b: Any = None, c: Any = None, d: Any = None) -> Any:
            return result

        return signature

    def function(*_: Any) -> Any:
        raise NotImplementedError("lanes exist only inside kernels")

    type_callable(function)(typer)
    lower_builtin(function, types.VarArg(types.Any))(_lowering(emit))
    return function


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    return lower


def _call(builder: Any, name: str, *values: Any, result: Any = _FLOATS, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [_FLOATS] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=flags)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _any_less(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _shift_exponent(builder: Any, a: Any, b: Any) -> Any:
    """a times 2^k, with k the integer in the low bits of b."""
    shift = builder.shl(builder.bitcast(b, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(a, _INTEGERS), shift), _FLOATS)


for _operator, _emit in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
):
    type_callable(_operator)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for _pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(_operator, *_pair)(_lowering(_emit))

repeat = _operation(lambda builder, a: a)
lane_numbers = _operation(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))
multiply_add = _operation(lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c))
root = _operation(lambda builder, a: _call(builder, "sqrt", a))
shift_exponent = _operation(_shift_exponent)
any_less = _operation(_any_less, types.boolean)
# A comparison with NaN fails, so these three then give their last argument.
if_less = _operation(_if_less)
lesser = _operation(lambda builder, a, b: _if_less(builder, a, b, a, b))
greater = _operation(lambda builder, a, b: _if_less(builder, b, a, a, b))
# The least of the lanes, none of which may be NaN.
least = _operation(
    lambda builder, a: _call(builder, "vector.reduce.fmin", a, result=ir.FloatType(), flags=("nnan",)), types.float32
)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    assert (kind.dtype, kind.layout) == (types.float32, "C")
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The `index`th run of lanes in a contiguous float32 array of any shape."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return _LANES(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.none(array, types.intp, _LANES), emit


@kernel()
def runs(count: int) -> Array:
    """Room for this many runs of lanes. None straddles a cache line, which would halve the speed of loads."""
    room = np.empty(count * LANES + CACHE_LINE // 4, np.float32)
    first = -signed(room.ctypes.data) % CACHE_LINE // 4
    return room[first : first + count * LANES]
