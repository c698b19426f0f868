"""Streaming equiprobable quantizers, and the codebook of the clean signal under noise.

Names load on first use, so that the command line starts without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from equiquant import scalar as scalar
    from equiquant import vector as vector
    from equiquant.public import *  # noqa: F403
else:

    def __dir__() -> list[str]:
        return list(import_module("equiquant.public").__all__)

    def __getattr__(name: str) -> object:
        if name in ("ScalarMap", "VectorMap", "from_bytes", "__all__"):
            return getattr(import_module("equiquant.public"), name)
        if name in ("scalar", "vector"):
            return import_module(f"equiquant.{name}")
        # `from equiquant import snapshot` asks here for a submodule first, which must load nothing else.
        if name[0].isupper() and name in (shared := import_module("equiquant_api.public")).__all__:
            return getattr(shared, name)
        raise AttributeError(f"module 'equiquant' has no attribute {name!r}")
