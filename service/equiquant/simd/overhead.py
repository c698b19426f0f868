"""Ways around two costs of numba's own: compiling a kernel again within each caller, and counting references."""

from typing import Any, cast

import numba
from numba.extending import intrinsic

from equiquant.jit import Function


def spliced(function: Function) -> Function:
    """Copy a function's source into the kernel that calls it, so that it is never compiled by itself.

    numba optimises a kernel anew with all that it calls, so each level of calls above a large kernel costs a second.
    """
    return cast(Function, numba.njit(inline="always")(function))


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(_: Any, array: Any) -> Any:
    """A view that does not keep its array alive, so that slicing and passing it needs no atomic instruction.

    It must not outlive the array. A kernel's own arguments live until it returns, since its caller holds them.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = context.make_array(array)(context, builder, *arguments)
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()

    return array(array), emit
