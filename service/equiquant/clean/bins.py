"""The bins in which an observed channel is compared with a fit."""

import numpy as np

from equiquant.clean.curves import cuts, tail_heavy_levels
from equiquant.clean.sampling import useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

FEWEST_BINS = 6
# The samples that a bin holds at least: on average, and in the outermost.
MEAN_SAMPLES, END_SAMPLES = 20, 5
# On a grid, up to this many of the commonest values get a bin each. More would slow a solve for little gain.
MOST_VALUES = 64
# A void takes up this part of its bin, and is this many margins wide.
VOID_PART, VOID_MARGINS = 0.9, 8


def bin_edges(observed: Distribution, most: int) -> Floats:
    """Edges on the lattice's knots, where its counts are exact, for bins that each hold several samples."""
    count = useful_count(observed)
    levels = tail_heavy_levels(max(FEWEST_BINS, min(most, int(count / MEAN_SAMPLES))))
    least = min(END_SAMPLES / count, 0.25)
    knots = observed.upto.searchsorted(levels[(levels > least) & (levels < 1 - least)])
    return cuts(observed, observed.upto[knots] / 2 + observed.below[knots] / 2)


def with_voids(observed: Distribution, edges: Floats, margin: float) -> Floats:
    """Give each gap that nearly fills its bin a bin of its own. Otherwise a fit cannot tell that the gap is empty."""
    starts, stops = observed.knots[:-1], observed.knots[1:]
    bins = np.diff(edges, prepend=-np.inf, append=np.inf)[edges.searchsorted(starts, "right")]
    void = stops - starts > np.maximum(VOID_PART * bins, VOID_MARGINS * margin)
    return np.unique(np.concatenate([edges, starts[void] + margin, stops[void] - margin]))


def between_values(observed: Distribution, edges: Floats, step: float) -> Floats:
    """For data on a grid: move each edge to half a step from the values beside it, and close off both ends.

    A run of values that never occur then has a bin of its own, which tells a fit to leave it empty.
    """
    knots = observed.knots
    samples = (observed.upto - observed.below) * observed.count
    commonest = np.argsort(-samples, kind="stable")[:MOST_VALUES]
    common = knots[commonest[samples[commonest] >= MEAN_SAMPLES]]
    edges = np.r_[edges, common - step / 2, common + step / 2]
    above = knots.searchsorted(edges).clip(1, len(knots) - 1)
    moved = np.sort(np.r_[knots[above - 1], knots[-1], knots[above] - step, knots[0] - step]) + step / 2
    return np.asarray(moved[np.diff(moved, prepend=-np.inf) > step / 2])
