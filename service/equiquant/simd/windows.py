"""A *window* is a fixed number of neighbouring items of an array, which the processor handles as one vector.

numba has no vector types, so this module and its users write LLVM's own form. Arrays are contiguous, of any shape, and
a window's `start` counts items from the first. The whole window must lie within the array.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

FILL_WIDTH = 32  # As many uint16 as the widest vector holds,
SUM_WIDTH = 8  # and as many float64.


class Windows(NamedTuple):
    """Emits the loads and stores of one array's windows."""

    context: Any
    builder: Any
    kind: Any
    array: Any
    width: int

    def load(self, start: Any) -> Any:
        return self.builder.load(self._address(start), align=1, typ=self._vector)

    def store(self, start: Any, vector: Any) -> None:
        self.builder.store(vector, self._address(start), align=1)

    @property
    def _vector(self) -> Any:
        return ir.VectorType(self.context.get_data_type(self.kind.dtype), self.width)

    def _address(self, start: Any) -> Any:
        return vector_address(self.context, self.builder, self.kind, self.array, start, self._vector)


def vector_address(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    """A pointer to the vector that starts at this flat index of a contiguous array.

    Both of its ends are checked where numba checks indices, as under NUMBA_BOUNDSCHECK=1.
    """
    assert (context.get_data_type(kind.dtype), kind.layout) == (vector.element, "C")
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in start, builder.add(start, start.type(vector.count - 1)):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [start]), vector.as_pointer())


def shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """A vector of these lanes, which are numbered through a and then b."""
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def broadcast(builder: Any, number: Any, width: int) -> Any:
    """A vector with the number in every lane."""
    alone = builder.insert_element(ir.VectorType(number.type, width)(None), number, ir.IntType(32)(0))
    return shuffle(builder, alone, alone, [0] * width)


@intrinsic  # type: ignore[untyped-decorator]
def fill(_: Any, array: Any, start: Any, value: Any) -> Any:
    """`array[start : start + FILL_WIDTH] = value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, first, number = arguments
        Windows(context, builder, array, items, FILL_WIDTH).store(first, broadcast(builder, number, FILL_WIDTH))

    return numba.none(array, numba.intp, array.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def accumulate(_: Any, array: Any, start: Any, carried: Any) -> Any:
    """Replace `SUM_WIDTH` finite floats by their running sums plus `carried`. Returns the last, to be carried on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items, first, before = arguments
        windows = Windows(context, builder, array, items, SUM_WIDTH)
        sums = windows.load(first)
        reach = 1  # Each lane holds the sum of this many items.
        while reach < SUM_WIDTH:
            # A product clears the lanes that wrap around. Shifting zeros in would take a far slower instruction.
            rotated = shuffle(builder, sums, sums, [(lane - reach) % SUM_WIDTH for lane in range(SUM_WIDTH)])
            kept = sums.type([float(lane >= reach) for lane in range(SUM_WIDTH)])
            sums = builder.fadd(sums, builder.fmul(rotated, kept))
            reach *= 2
        windows.store(first, builder.fadd(sums, broadcast(builder, before, SUM_WIDTH)))
        return builder.fadd(builder.extract_element(sums, ir.IntType(32)(SUM_WIDTH - 1)), before)

    return array.dtype(array, numba.intp, array.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def unzip(_: Any, pairs: Any, firsts: Any, seconds: Any, start: Any) -> Any:
    """Copy `SUM_WIDTH` pairs of neighbouring items, from pair `start` on, to the same places in two arrays.

    LLVM would gather every other item one at a time.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, *targets, first = arguments
        both = Windows(context, builder, pairs, source, 2 * SUM_WIDTH).load(builder.add(first, first))
        for offset, (kind, target) in enumerate(zip((firsts, seconds), targets, strict=True)):
            lanes = list(range(offset, 2 * SUM_WIDTH, 2))
            Windows(context, builder, kind, target, SUM_WIDTH).store(first, shuffle(builder, both, both, lanes))

    return numba.none(pairs, firsts, seconds, numba.intp), emit
