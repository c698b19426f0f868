"""Scalar and vector maps side by side, for code that handles either."""

import subprocess
import sys
import threading
from typing import Any

from equiquant import clean, scalar, snapshot, vector
from equiquant.scalar import ScalarMap, ScalarQuantizer
from equiquant.vector import VectorMap, VectorQuantizer
from equiquant_api.codebooks import Codebook
from equiquant_api.options import Options

Model = ScalarMap | VectorMap
Quantizer = ScalarQuantizer | VectorQuantizer

LOADING_SECONDS = 4.0

MAPS: dict[str, Any] = {"scalar": ScalarMap, "vector": VectorMap}
QUANTIZERS: dict[str, Any] = {"scalar": ScalarQuantizer, "vector": VectorQuantizer}


def from_options(options: Options) -> Model:
    model: Model = MAPS[options.kind].from_options(options)
    return model


def from_bytes(data: bytes) -> Model:
    """The map that gave these bytes through `to_bytes`, or through an export from a server."""
    info, arrays = snapshot.decode(data)
    model: Model = MAPS[info.options.kind].from_snapshot(info, arrays)
    return model


def quantizer_of(options: Options, codebooks: tuple[Codebook | None, ...]) -> Quantizer:
    quantizer: Quantizer = QUANTIZERS[options.kind](options, codebooks)
    return quantizer


def state_bytes(options: Options) -> int:
    size: int = MAPS[options.kind].state_bytes(options)
    return size


def warm_up() -> None:
    """Load every kernel from numba's cache, or compile it.

    Compiling keeps to one core. So if loading takes long, a second process fills the cache with the vector kernels.
    """
    command = [sys.executable, "-P", "-c", "from equiquant import vector; vector.warm_up()"]
    second = threading.Timer(LOADING_SECONDS, subprocess.run, [command])
    second.start()
    scalar.warm_up()
    clean.warm_up()
    second.cancel()
    second.join()
    vector.warm_up()
