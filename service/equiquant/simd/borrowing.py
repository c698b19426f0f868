"""A way around numba's reference counts, each of whose updates is an atomic instruction."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(_: Any, arrays: Any) -> Any:
    """A view of an array, or of each in a tuple, that does not keep it alive. Slicing and passing it then cost nothing.

    It must not outlive the array. A kernel's own arguments live until it returns, since its caller holds them.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _without_owners(context, builder, arrays, *arguments)

    return arrays(arrays), emit


def _without_owners(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        fields = context.make_array(kind)(context, builder, value)
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()
    if isinstance(kind, types.BaseTuple):
        items = [
            _without_owners(context, builder, item, builder.extract_value(value, i)) for i, item in enumerate(kind)
        ]
        return context.make_tuple(builder, kind, items)
    assert isinstance(kind, types.Number | types.Boolean), f"cannot borrow {kind}"
    return value
