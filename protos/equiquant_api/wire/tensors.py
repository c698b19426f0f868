"""Arrays on the wire."""

import math

import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.checks import check_limit
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import CHUNK_BYTES, MAX_COLUMN_NAME
from equiquant_api.samples import Rows, float_type
from equiquant_api.wire.v1.types_pb2 import DTYPE_UNSPECIFIED, Dtype, Tensor

DTYPES = {
    number: np.dtype(name.removeprefix("DTYPE_").lower()).newbyteorder("<")
    for name, number in Dtype.items()
    if number != DTYPE_UNSPECIFIED
}
NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
MOST_AXES = 3  # Rows, columns, and the two parts of a complex sample's code.


def wire_type(array: Array) -> np.dtype[np.generic]:
    """The array's own dtype where the wire has it, else a float type that holds its values."""
    if array.dtype in NUMBERS:
        return array.dtype
    little = array.dtype.newbyteorder("<")
    return little if little in NUMBERS else float_type(array.dtype).newbyteorder("<")


def fill_tensor(tensor: Tensor, array: Array, *, plain: bool = False) -> None:
    """Write into a message's own field, since protobuf copies a message that is handed to another."""
    tensor.shape[:] = array.shape
    if plain:
        tensor.values[:] = array.ravel().tolist()
    else:
        dtype = wire_type(array)
        tensor.dtype, tensor.data = NUMBERS[dtype], array.astype(dtype, copy=False).tobytes()


def from_tensor(tensor: Tensor) -> Array:
    """The tensor as an array, which may be read-only."""
    data = tensor.data  # Each read of the field would copy it.
    dtype = DTYPES.get(tensor.dtype)
    if tensor.dtype == DTYPE_UNSPECIFIED and not data:
        flat = np.array(tensor.values, np.float64)
    elif dtype is None or tensor.values:
        raise InvalidArgument("a tensor needs either `values`, or `data` with a known `dtype`")
    elif len(data) % dtype.itemsize:
        raise InvalidArgument(f"a tensor's {len(data)} bytes are not a whole number of {dtype.name} elements")
    else:
        flat = np.frombuffer(data, dtype)
    shape = tuple(tensor.shape) or flat.shape
    has_sane_rows = 0 < math.prod(shape[1:]) <= CHUNK_BYTES  # With no rows, the size alone would allow any width.
    if len(shape) > MOST_AXES or math.prod(shape) != flat.size or not has_sane_rows:
        raise InvalidArgument(f"a tensor of {flat.size} elements cannot have shape {shape!s:.80}")
    return flat.reshape(shape)


def rows_from_tensor(tensor: Tensor) -> Rows:
    """A tensor of samples, with the names of its columns."""
    names = tuple(tensor.names)
    check_limit("the length of a column's name", max(map(len, names), default=0), MAX_COLUMN_NAME)
    return Rows(from_tensor(tensor), names)


def split_rows(array: Array, nbytes: int = CHUNK_BYTES) -> list[Array]:
    """Views of consecutive rows, each of which fits a message. An empty array is its own only piece."""
    step = max(1, nbytes // (math.prod(array.shape[1:]) * wire_type(array).itemsize))
    return [array[start : start + step] for start in range(0, max(1, len(array)), step)]
