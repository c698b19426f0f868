"""Vector maps: units on a lattice that learn from a stream of rows."""

from equiquant.vector.map import VectorMap
from equiquant.vector.quantizer import VectorQuantizer
from equiquant.vector.warm import warm_up

__all__ = ["VectorMap", "VectorQuantizer", "warm_up"]
