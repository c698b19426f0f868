"""The nearest unit to each row: estimated coarsely, with close calls settled in double precision."""

from equiquant.vector.nearest.exact import distances_to_units
from equiquant.vector.nearest.penalised import search_with
from equiquant.vector.nearest.search import Search
from equiquant.vector.nearest.second import second_nearest

__all__ = ["Search", "distances_to_units", "search_with", "second_nearest"]
