"""The nearest unit to each row: estimated in single precision, with close calls settled in double."""

from equiquant.vector.nearest.penalised import search_with
from equiquant.vector.nearest.search import NO_DISTANCES, Search

__all__ = ["NO_DISTANCES", "Search", "search_with"]
