"""Turns what users pass as samples into checked arrays."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Array
from equiquant_api.checks import find_columns
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options

Samples = ArrayLike | Mapping[str, ArrayLike]


def as_numbers(values: Any, what: str = "samples", *, complex: bool = False) -> Array:
    """An array of any shape, copied only where it must be. Masked values become NaN."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{what} must form a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in ("c" if complex else "fiub") and array.size:
        expected = "complex, since this map has complex=True" if complex else "real numbers (use NaN for a gap)"
        raise InvalidArgument(f"{what} must be {expected}, got dtype {array.dtype}")
    if array is not values and hasattr(values, "filled"):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array if array.size else np.empty(array.shape, np.complex64 if complex else np.float32)


def as_table(samples: Samples, width: int, what: str = "columns", *, complex: bool = False) -> Array:
    """An array of shape (n, width), or (n,) where the width is 1 and the samples came that way."""
    array = as_numbers(samples, complex=complex)
    if array.ndim in (1, 2) and (array.shape[1] if array.ndim == 2 else 1) == width:
        return array
    if array.shape == (0,):
        return array.reshape(0, width)
    expected = "(n,)" if width == 1 else f"(n, {width})"
    raise InvalidArgument(f"samples have shape {array.shape}, but {what}={width} needs shape {expected}")


def check_samples(samples: Samples, options: Options) -> Array:
    """`as_table` for a map with these options. Data frames and dicts are matched to named columns by name."""
    if options.kind == "vector":
        return as_table(samples, options.dim, "dim")
    if type(samples) is np.ndarray:
        # The commonest case, which matters to those who pass a few samples a call.
        if samples.ndim == 1 == options.columns and samples.dtype.char in "fd" and not options.complex:
            return samples
    elif hasattr(samples, "columns") or isinstance(samples, Mapping):
        samples = _by_name(samples, options.names, options.complex)
    return as_table(samples, options.columns, complex=options.complex)


def _by_name(table: Any, names: tuple[str, ...], complex: bool) -> Any:
    if not names:
        if isinstance(table, Mapping):
            raise InvalidArgument("this map's columns have no names: pass an array, or create it with columns=[...]")
        return table
    keys = list(table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns))
    places = find_columns(names, [str(key) for key in keys])
    columns = [as_numbers(table[keys[place]], f"column {keys[place]!r}", complex=complex) for place in places]
    shapes = {column.shape for column in columns}
    if len(shapes) > 1 or columns[0].ndim != 1:
        raise InvalidArgument(f"columns must be sequences of one length, got shapes {sorted(shapes)}")
    return np.stack(columns, axis=1)


@lru_cache
def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Single precision where that holds every value of `dtype` exactly, else double."""
    single, double = (np.complex64, np.complex128) if dtype.kind == "c" else (np.float32, np.float64)
    return np.dtype(single if np.can_cast(dtype, single) else double)
