"""Scalar maps. `map` and `queries` are the way in; `mer` and the files beside it learn, and `codebooks` reads."""

from equiquant.scalar.map import ScalarMap
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.warm import warm_up

__all__ = ["ScalarMap", "ScalarQuantizer", "warm_up"]
