"""The bytes of a stored or exported map.

Layout, little-endian:

    4 bytes   "EQSN"
    uint32    format version
    uint32    length of the header
    header    UTF-8 JSON: the map's info, and the dtype and shape of each named array
    arrays    their bytes in C order, one after another, in the header's order
    uint32    CRC-32 of everything before it

A change to this layout, or to any map's arrays, needs a new version. Each part of a map migrates its own arrays,
by `Arrays.version`. In version 1 the info has no remembered names.

An export from a server may have one array that no map reads: `pins`, the bytes of an `ExportedPins` message.
"""

import math
import struct
import zlib
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pydantic
from numpy.typing import DTypeLike

from equiquant_api.arrays import Array
from equiquant_api.checks import Record
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import MapInfo

VERSION = 2
MAGIC = b"EQSN"
PREFIX = struct.Struct("<4sII")
CHECKSUM = struct.Struct("<I")

Dtype = Literal["float64", "float32", "int64", "int32", "int16", "uint64", "uint32", "uint16", "uint8"]
Shape = Annotated[tuple[Annotated[int, pydantic.Field(ge=0, lt=2**31)], ...], pydantic.Field(max_length=4)]


class Header(Record):
    info: MapInfo
    arrays: dict[str, tuple[Dtype, Shape]]


class Arrays:
    """A snapshot's named arrays. Kernels check no bounds, so each array is checked as it is taken."""

    def __init__(self, arrays: Mapping[str, Array], version: int = VERSION, prefix: str = "") -> None:
        self.version = version
        self._arrays = arrays
        self._prefix = prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def with_array(self, name: str, array: Array) -> dict[str, Array]:
        """All the arrays as they are, and one more, for `encode`."""
        return {**self._arrays, name: array}

    def under(self, prefix: str) -> "Arrays":
        """The arrays that `nested(prefix, ...)` named."""
        return Arrays(self._arrays, self.version, f"{self._prefix}{prefix}.")

    def take(self, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
        """A writable copy of a finite array of this dtype and shape; None stands for any length."""
        require(name in self, f"{name} is missing")
        array = self._arrays[self._prefix + name]
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        require(fits and array.dtype.name == np.dtype(dtype).name, f"{name} has the wrong shape or dtype")
        require(np.isfinite(array).all(), f"{name} is not finite")
        return array.astype(dtype)


def nested(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Name the arrays of one part of a map."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def require(condition: object, fault: str) -> None:
    """Refuse the snapshot unless the condition holds."""
    if not condition:
        raise _damaged(fault)


def encode(info: MapInfo, arrays: Mapping[str, Array], version: int = VERSION) -> bytes:
    """The snapshot of a map with this info and this state."""
    index = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
    header = Header.model_validate({"info": info, "arrays": index}).model_dump_json(exclude_none=True).encode()
    parts: list[bytes | memoryview] = [PREFIX.pack(MAGIC, version, len(header)), header]
    parts += [np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data for array in arrays.values()]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, CHECKSUM.pack(checksum)])


def decode(data: bytes) -> tuple[MapInfo, Arrays]:
    """The inverse of `encode`, for this format and every earlier one."""
    if not isinstance(data, bytes | bytearray | memoryview) or data[: len(MAGIC)] != MAGIC:
        raise InvalidArgument("this is not an equiquant snapshot; give one that a map was saved or exported as")
    require(len(data) >= PREFIX.size + CHECKSUM.size, "it is cut short")
    body = memoryview(data)[: -CHECKSUM.size]
    require(CHECKSUM.unpack_from(data, len(body)) == (zlib.crc32(body),), "its checksum is wrong")
    _, version, length = PREFIX.unpack_from(body)
    if not 1 <= version <= VERSION:
        raise InvalidArgument(
            f"the snapshot has format {version}, and this release reads 1 to {VERSION}; upgrade equiquant"
        )
    header_end = PREFIX.size + length
    try:
        header = Header.model_validate_json(bytes(body[PREFIX.size : header_end]))
        arrays = _split(body[header_end:], header)
    except ValueError:
        raise _damaged("its header does not describe its contents") from None
    return header.info, Arrays(arrays, version)


def _split(content: memoryview, header: Header) -> dict[str, Array]:
    """Views of the arrays that the header lists. Raises `ValueError` unless they fill the content exactly."""
    arrays = {}
    start = 0
    for name, (dtype, shape) in header.arrays.items():
        little_endian = np.dtype(dtype).newbyteorder("<")
        end = start + math.prod(shape) * little_endian.itemsize
        arrays[name] = np.frombuffer(content[start:end], little_endian).reshape(shape)
        start = end
    if start != len(content):
        raise ValueError("bytes are left over")
    return arrays


def _damaged(fault: str) -> InvalidArgument:
    return InvalidArgument(f"the snapshot is damaged: {fault}; export it again or restore a backup")
