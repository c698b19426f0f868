"""Every verb of a map, declared and documented once.

A map in process and a map on a server both implement these protocols, and an async map has the same verbs, awaited.
A verb that follows from others has its body here.
"""

from equiquant_api.verbs.common import Column, HasBytes, MapOrBytes, MapVerbs, snapshot_of
from equiquant_api.verbs.denoising import Denoising, clean_pieces
from equiquant_api.verbs.scalar import ScalarQuantizing, ScalarVerbs
from equiquant_api.verbs.vector import VectorQuantizing, VectorVerbs

__all__ = [
    "Column",
    "Denoising",
    "HasBytes",
    "MapOrBytes",
    "MapVerbs",
    "ScalarQuantizing",
    "ScalarVerbs",
    "VectorQuantizing",
    "VectorVerbs",
    "clean_pieces",
    "snapshot_of",
]
