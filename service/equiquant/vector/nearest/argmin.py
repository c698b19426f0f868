"""The least of many values, and its index, where the values come a run at a time."""

from typing import NamedTuple

import numpy as np

from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import LANES, Lanes, if_less, lane_numbers, least, repeat


class Minima(NamedTuple):
    """What each lane has seen so far. Lanes are compared with each other only once, at the end, since that is slow."""

    values: Lanes
    """The least value."""
    run_starts: Lanes
    """The index at which the run with that value starts."""


@inlined
def no_minima() -> Minima:
    return Minima(repeat(np.inf), repeat(0))


@inlined
def with_run(minima: Minima, run: int, values: Lanes) -> Minima:
    """The minima once the values of one more run are seen. NaN is never the least."""
    return Minima(
        if_less(values, minima.values, values, minima.values),
        if_less(values, minima.values, run * LANES, minima.run_starts),
    )


@inlined
def argmin(minima: Minima) -> tuple[int, float]:
    """The first index with the least value, and that value."""
    value = least(minima.values)
    indices = if_less(value, minima.values, np.inf, minima.run_starts + lane_numbers())
    return int(least(indices)), value
