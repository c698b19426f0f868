"""The bins in which the observed channel is compared with a fit. The first and the last bin are open."""

import numpy as np

from equiquant.clean.curves import distinct, edges_at, tail_heavy_levels
from equiquant.clean.sampling import useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# Enough to show a centre, a width, a skew and tails, however few the samples are.
FEWEST_BINS = 6
# A bin's count is near enough to normal for a chi-square if it is this large on average, and 5 at least (Cochran).
MEAN_SAMPLES = 20
END_SAMPLES = 5
# With under 20 samples the end bins take a quarter each, so that some edges are left.
GREATEST_END_SHARE = 0.25
# A gap between knots is a void if it takes up this part of its bin,
VOID_PART = 0.9
# and is this many margins wide: then the noise cannot reach its middle from either side.
VOID_MARGINS = 8
# A repeated value that has this share of the samples gets a bin to itself,
ATOM_SHARE = 0.01
# which reaches this far each way at most, in spreads of the signal.
ATOM_MARGIN = 0.01
SAME_VALUE = 1e-6  # In the same unit. Sums that are this close differ only by rounding, in single precision.
# Unless the noise has this share on one value, it blurs the signal enough for wide bins to place it.
NOISE_ATOM_SHARE = 0.1
# On a grid, up to this many of the commonest values get a bin each. More would slow a solve for little gain.
MOST_VALUES = 64


def bin_edges(observed: Distribution, most_bins: int) -> Floats:
    """Edges for bins that each hold several samples. They lie at the sketch's knots, where its counts are exact."""
    count = useful_count(observed)
    bins = max(FEWEST_BINS, min(most_bins, int(count / MEAN_SAMPLES)))
    levels = tail_heavy_levels(bins)
    end_share = min(END_SAMPLES / count, GREATEST_END_SHARE)
    knots = observed.upto.searchsorted(levels[(levels > end_share) & (levels < 1 - end_share)])
    return edges_at(observed, observed.upto[knots] / 2 + observed.below[knots] / 2)


def with_voids(observed: Distribution, edges: Floats, margin: float) -> Floats:
    """Give each gap that nearly fills its bin a bin of its own, but for a `margin` at either end.

    Otherwise a fit cannot tell that the gap is empty.
    """
    starts, stops = observed.knots[:-1], observed.knots[1:]
    is_wide = stops - starts > VOID_MARGINS * margin
    if not is_wide.any():
        return edges
    bin_widths = np.diff(edges, prepend=-np.inf, append=np.inf)[edges.searchsorted(starts, "right")]
    is_void = is_wide & (stops - starts > VOID_PART * bin_widths)
    return distinct(edges, starts[is_void] + margin, stops[is_void] - margin)


def around_atoms(observed: Distribution, noise: Distribution) -> Floats:
    """Rising edges, close to either side of each value that is often repeated in a standardised channel.

    It may be the sum of such a value in the signal and one in the noise. In a wide bin, a fit could not tell where
    the signal's lies.
    """
    if (noise.upto - noise.below).max() < NOISE_ATOM_SHARE:
        return np.empty(0)
    least_share = max(ATOM_SHARE, MEAN_SAMPLES / useful_count(observed))
    atoms = observed.knots[observed.upto - observed.below > least_share]
    if not len(atoms):
        return atoms
    atoms = atoms[np.diff(atoms, prepend=-np.inf) > SAME_VALUE]
    # All get the same margin, so that the noise can move what fills one bin into another.
    margin = (np.diff(atoms) / 3).min(initial=ATOM_MARGIN)
    return np.column_stack([atoms - margin, atoms + margin]).ravel()


def with_atoms(edges: Floats, atom_edges: Floats) -> Floats:
    """Add the bins from `around_atoms`. No other edge may cut one, or the mesh's cell would be too wide for it."""
    is_outside = atom_edges.searchsorted(edges) % 2 == 0
    return distinct(edges[is_outside], atom_edges)


def between_values(observed: Distribution, edges: Floats, step: float) -> Floats:
    """For data on a grid: put edges half a step from the values beside each old edge, and around the commonest values.

    A run of values that never occur then has a bin of its own, which tells a fit to leave it empty. So has all that
    lies past either end.
    """
    knots = observed.knots
    samples = (observed.upto - observed.below) * observed.count
    commonest = np.argsort(-samples, kind="stable")[:MOST_VALUES]
    common = knots[commonest[samples[commonest] >= MEAN_SAMPLES]]
    edges = np.r_[edges, common - step / 2, common + step / 2]

    above = knots.searchsorted(edges).clip(1, len(knots) - 1)
    last_in_bins = np.r_[knots[above - 1], knots[-1], knots[above] - step, knots[0] - step]
    moved = np.sort(last_in_bins) + step / 2
    is_distinct = np.diff(moved, prepend=-np.inf) > step / 2
    return np.asarray(moved[is_distinct])
