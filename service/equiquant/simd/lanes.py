"""`Lanes`: float32 values that a kernel handles at once. There are 32 of them with AVX-512, and otherwise 16.

numba vectorises neither an argmin nor a block of accumulators by itself, and those are the hot loops of every vector
rule. Lanes add, subtract and multiply. Wherever lanes are expected, a number stands for itself in every lane.
In memory, one value for each lane is a *run*. The operations on lanes exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.simd.windows import broadcast, vector_address
from equiquant_api.arrays import Array

# What numba compiles for. It is part of the key of every cached kernel.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
MOST_LANES = 32
# Two registers of AVX-512 or of AVX2. Four accumulators then hide an instruction's latency, and none is spilled.
LANES = MOST_LANES if "+avx512f" in _FEATURES else 16
CACHE_LINE_BYTES = 64
FLOAT_BYTES = 4
MANTISSA_BITS = 23  # Of a float32. Its exponent lies above them.

Lanes = Any
Emitter = Callable[..., Any]
"""Given an IR builder and one vector for each argument, writes an operation's instructions and returns its result."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):  # type: ignore[misc]
    """What numba knows lanes as."""


LANES_TYPE = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, or a number copied to every lane."""
    if kind == LANES_TYPE:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32), LANES)


def _lowering(emit: Emitter) -> Callable[..., Any]:
    """An emitter in the form in which numba calls it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, value, kind) for value, kind in arguments))

    return lower


def _operation(returns: Any = LANES_TYPE) -> Callable[[Emitter], Any]:
    """Turn an emitter into a function that kernels can call, with the emitter's arguments after the builder."""

    def result_type(a: Any = None, b: Any = None, c: Any = None, d: Any = None) -> Any:
        return returns

    def decorate(emit: Emitter) -> Any:
        def function(*_: Any) -> Any:
            raise NotImplementedError("lanes exist only inside kernels")

        function.__doc__ = emit.__doc__
        type_callable(function)(lambda context: result_type)
        lower_builtin(function, types.VarArg(types.Any))(_lowering(emit))
        return function

    return decorate


def _overload(python_operator: Callable[..., Any], emit: Emitter) -> None:
    """Let a binary operator take lanes on either side, or on both."""

    def result_type(left: Any, right: Any) -> Any:
        return LANES_TYPE if LANES_TYPE in (left, right) else None

    type_callable(python_operator)(lambda context: result_type)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(python_operator, *operands)(_lowering(emit))


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)


def _call_llvm(builder: Any, name: str, *values: Any, result: Any = _FLOATS, flags: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions on vectors."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=flags)


@_operation()
def repeat(builder: Any, number: Any) -> Any:
    """The number in every lane."""
    return number


@_operation()
def lane_numbers(builder: Any) -> Any:
    """0, 1, 2 and so on."""
    return _FLOATS([float(lane) for lane in range(LANES)])


@_operation()
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return _call_llvm(builder, "fmuladd", a, b, c)


@_operation()
def root(builder: Any, a: Any) -> Any:
    """The square root."""
    return _call_llvm(builder, "sqrt", a)


@_operation()
def shift_exponent(builder: Any, a: Any, b: Any) -> Any:
    """a times 2^k, where k is the integer in the low bits of b. The result must be a normal number."""
    shift = builder.shl(builder.bitcast(b, _INTEGERS), _INTEGERS([MANTISSA_BITS] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(a, _INTEGERS), shift), _FLOATS)


@_operation()
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, and `otherwise` elsewhere, which includes where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation()
def lesser(builder: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane; b where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation()
def greater(builder: Any, a: Any, b: Any) -> Any:
    """The greater in each lane; b where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", b, a), a, b)


@_operation(returns=types.boolean)
def any_less(builder: Any, a: Any, b: Any) -> Any:
    """Whether a < b in any lane."""
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


@_operation(returns=types.intp)
def bits_not_above(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane, from the lowest bit up. It is set where a <= b, or either is NaN."""
    mask = builder.bitcast(builder.fcmp_unordered("<=", a, b), ir.IntType(LANES))
    return builder.zext(mask, cgutils.intp_t)


@_operation(returns=types.float32)
def least(builder: Any, a: Any) -> Any:
    """The least of all lanes, none of which may be NaN."""
    return _call_llvm(builder, "vector.reduce.fmin", a, result=ir.FloatType(), flags=("nnan",))


@_operation(returns=types.float32)
def total(builder: Any, a: Any) -> Any:
    """The sum of all lanes, taken in any order."""
    return _call_llvm(builder, "vector.reduce.fadd", ir.FloatType()(-0.0), a, result=ir.FloatType(), flags=("reassoc",))


def _run_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return vector_address(context, builder, kind, array, builder.mul(index, index.type(LANES)), _FLOATS)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The run of this index in a contiguous float32 array of any shape."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _run_address(context, builder, array, *values)
        return builder.load(address, align=FLOAT_BYTES, typ=_FLOATS)

    return LANES_TYPE(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes to the run of this index in a contiguous float32 array of any shape."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *place, value = values
        builder.store(value, _run_address(context, builder, array, *place), align=FLOAT_BYTES)

    return types.none(array, types.intp, LANES_TYPE), emit


@kernel()
def runs(count: int) -> Array:
    """Room for this many runs, flat. It starts on a cache line, since a load across two takes twice as long."""
    room = np.empty(count * LANES + CACHE_LINE_BYTES // FLOAT_BYTES, np.float32)
    first = -signed(room.ctypes.data) % CACHE_LINE_BYTES // FLOAT_BYTES
    return room[first : first + count * LANES]
