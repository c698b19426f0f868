"""Names for the array types that appear in signatures, and read-only arrays for results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Codes = NDArray[np.signedinteger[Any]]


def freeze_arrays(result: object, *names: str) -> None:
    """Replace these fields of a frozen dataclass with read-only float64 copies."""
    for name in names:
        array = np.array(getattr(result, name), np.float64, order="C")
        array.setflags(write=False)
        object.__setattr__(result, name, array)
