"""A float64 as the int64 of the same bits, and back, in kernels. numba's own `view` takes far longer to compile."""

from typing import Any

import numba
from numba.extending import intrinsic


def _reinterpretation(source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, number: (target(source), emit))


bits_of = _reinterpretation(numba.float64, numba.int64)
float_of = _reinterpretation(numba.int64, numba.float64)
