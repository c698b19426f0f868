"""Turns what users pass as numbers into checked arrays."""

import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Complex, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument


class Rows(NamedTuple):
    """An array of samples, with a name for each of its columns or for none."""

    values: Array
    names: tuple[str, ...] = ()
    weights: Floats | None = None
    """One for each row, which `update` takes in place of its own `weights`. So rows travel whole through a server."""


Samples = ArrayLike | Mapping[str, ArrayLike] | Rows
"""Any array-like, a dict of columns, or a pandas, Polars or Arrow table."""


def as_numbers(values: Any, what: str = "samples", *, complex: bool = False) -> Array:
    """An array of any shape, copied only where it must be. Masked and missing values become NaN.

    Args:
        values: What the user passed.
        what: Names the values in an error.
        complex: Whether they must be complex, or else real.
    """
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{what} must form a rectangular array of numbers: {error}") from None
    if not array.size:
        return np.empty(array.shape, np.complex64 if complex else np.float32)
    if array.dtype.kind == "O":
        array = _from_objects(array, what, complex)
    if array.dtype.kind not in ("c" if complex else "fiub"):
        raise InvalidArgument(f"{what} must be {_expected(complex)}, got dtype {array.dtype}")
    is_masked = array is not values and hasattr(values, "filled")
    return np.where(np.ma.getmaskarray(values), np.nan, array) if is_masked else array


def as_table(samples: Samples, width: int, what: str = "columns", *, complex: bool = False) -> Array:
    """An array of shape (n, width), or (n,) where the width is 1 and the samples came that way."""
    array = as_numbers(samples, complex=complex)
    if array.shape[1:] == (width,) or (array.ndim == 1 and width == 1):
        return array
    if array.shape == (0,):
        return array.reshape(0, width)
    expected = "(n,)" if width == 1 else f"(n, {width})"
    raise InvalidArgument(f"samples have shape {array.shape}, but {what}={width} needs shape {expected}")


@lru_cache
def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Single precision where that holds every value of `dtype` exactly, else double."""
    single, double = (np.complex64, np.complex128) if dtype.kind == "c" else (np.float32, np.float64)
    return np.dtype(single if np.can_cast(dtype, single) else double)


def finite_rows(table: Array) -> Array:
    """The rows of a checked table that have only finite values. There must be one."""
    finite = np.isfinite(table if table.ndim == 2 else table[:, None]).all(axis=1)
    if not finite.any():
        raise InvalidArgument(
            "the samples have no row without missing or infinite values, so there is nothing to score"
        )
    return table if finite.all() else table[finite]


def _from_objects(objects: Array, what: str, complex: bool) -> Array:
    """Nullable and decimal columns reach numpy as Python objects. Text is refused, though numpy would parse it."""
    missing = {type(None)}
    if pandas := sys.modules.get("pandas"):  # Its missing value can be here only if it has been imported.
        missing.add(type(pandas.NA))
    values = objects.ravel().tolist()
    for kind in set(map(type, values)) - missing:
        if not issubclass(kind, (Complex if complex else Real, Decimal, np.bool_)):
            example = next(value for value in values if type(value) is kind)
            raise InvalidArgument(f"{what} must be {_expected(complex)}, got {example!r:.80}")
    filled = [math.nan if type(value) in missing else value for value in values]
    try:
        return np.array(filled, np.complex128 if complex else np.float64).reshape(objects.shape)
    except (OverflowError, ValueError) as error:
        raise InvalidArgument(f"{what} must fit double precision: {error}") from None


def _expected(complex: bool) -> str:
    return "complex, since this map is" if complex else "real numbers (use NaN or None for a gap)"
