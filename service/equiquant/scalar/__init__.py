"""Scalar maps: an independent quantizer for each column.

`map` changes a map and `queries` reads it. A rule in `rules` learns each channel, by default into the sketches of
`sketch`, and gives distributions. `codebooks` cuts those into cells, and `quantizer` finds each sample's cell.
"""

from equiquant.scalar.map import ScalarMap
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.warm import warm_up

__all__ = ["ScalarMap", "ScalarQuantizer", "warm_up"]
