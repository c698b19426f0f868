"""Scalar and vector maps side by side, for code that handles either."""

from typing import Any

from equiquant import snapshot
from equiquant.scalar import ScalarMap, ScalarQuantizer
from equiquant.vector import VectorMap, VectorQuantizer
from equiquant_api.codebooks import Codebook
from equiquant_api.options import Options
from equiquant_api.rows import RowFormat

Model = ScalarMap | VectorMap
Quantizer = ScalarQuantizer | VectorQuantizer

MAPS: dict[str, Any] = {"scalar": ScalarMap, "vector": VectorMap}
QUANTIZERS: dict[str, Any] = {"scalar": ScalarQuantizer, "vector": VectorQuantizer}


def from_options(options: Options) -> Model:
    """An empty map of the kind that the options are for."""
    model: Model = MAPS[options.kind].from_options(options)
    return model


def from_bytes(data: bytes) -> Model:
    """Make the map that a snapshot holds.

    Args:
        data: The bytes of any map's `to_bytes`, or of `equiquant export`, from this release or an earlier one.
    """
    info, arrays = snapshot.decode(data)
    model: Model = MAPS[info.options.kind].from_snapshot(info, arrays)
    return model


def quantizer_of(row_format: RowFormat, codebooks: tuple[Codebook | None, ...]) -> Quantizer:
    """A quantizer for codebooks that were stored apart from their map."""
    quantizer: Quantizer = QUANTIZERS[row_format.options.kind](row_format, codebooks)
    return quantizer


def state_bytes(options: Options) -> int:
    """The most memory that the state of a map with these options can take."""
    size: int = MAPS[options.kind].state_bytes(options)
    return size
