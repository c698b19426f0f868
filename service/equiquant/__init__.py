"""Streaming equiprobable quantizers, and the codebook of the clean signal under noise.

Names load on first use, so that the command line starts without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equiquant.kinds import from_bytes as from_bytes
    from equiquant.scalar import ScalarMap as ScalarMap
    from equiquant.vector import VectorMap as VectorMap
    from equiquant_api.public import *  # noqa: F403

_HOMES = {"ScalarMap": "equiquant.scalar", "VectorMap": "equiquant.vector", "from_bytes": "equiquant.kinds"}


def __dir__() -> list[str]:
    return [*_HOMES, *import_module("equiquant_api.public").__all__]


def __getattr__(name: str) -> Any:
    if name in _HOMES or (name[0].isupper() and name in __dir__()):
        return getattr(import_module(_HOMES.get(name, "equiquant_api.public")), name)
    raise AttributeError(f"module 'equiquant' has no attribute {name!r}")
