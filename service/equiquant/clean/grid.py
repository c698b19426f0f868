"""Data on a grid, such as counts or the steps of a coarse converter.

If the observed values are y0 + i step and the noise's are z0 + j step, then the clean ones are (y0 - z0) + k step.
A fit still describes them by a smooth curve, but only that curve's mass within half a step of each value has a meaning.
So the fit's bins and cells end midway between values, and its answer is rounded to the grid.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import Bounds, from_curve, midpoints, ranks_of, shares, tail_heavy_levels
from equiquant.distribution import Distribution
from equiquant.distribution.picture import REPEATED_SAMPLES
from equiquant_api.arrays import Floats

# A grid is coarse enough to matter if the sketch holds this share of the samples on repeated values, as it does up to
# some 600 values. A finer one is taken for a rounded continuum, whose thresholds are better left between the values.
REPEATED_SHARE = 0.8
# With a long tail of rarer values, it is enough that one value has this share, which is most of a cell of 32.
HEAVY_SHARE = 0.02
# Values that differ by less than this part of their size are one value, reached by different sums. Each is a few
# units in the last place: of float32, and of float64.
ROUNDING_ERRORS = (1e-6, 2e-15)
# The nearest two values may be several steps apart: 0, 3, 10 and 13 have a step of 1.
MOST_STEPS_APART = 8
# The step is measured again over gaps of up to this many steps, each time well enough to count the steps in the next.
REFINEMENTS = (4, 100, 1e5)
# A value may miss the grid by this part of a step, as volts do that were printed with few decimals,
TOLERANCE = 0.06
# and this share of the samples may miss it altogether, as a sentinel or a glitch does.
STRAY_SHARE = 0.01
# Rounding looks for values at these levels. It finds each that holds 4e-4 of the mass, and rarer ones in the tails.
ROUNDING_LEVELS = tail_heavy_levels(4096)[1:-1]


@dataclass(frozen=True)
class Grid:
    """The values origin + k step, for every whole number k."""

    origin: float
    step: float

    def place(self, values: Floats) -> Floats:
        """How many steps each value lies from the origin."""
        with np.errstate(over="ignore"):
            return (values - self.origin) / self.step

    def nearest(self, values: Floats) -> Floats:
        rounded = self.origin + self.step * np.round(self.place(values))
        return np.where(np.isfinite(rounded), rounded, values)

    @property
    def borders(self) -> "Grid":
        """The points midway between the values."""
        return Grid(self.origin + self.step / 2, self.step)

    def within(self, bounds: Bounds) -> Bounds:
        """The outermost values that the bounds allow."""
        low, high = self.place(np.array(bounds))
        first = self.origin + self.step * np.ceil(low - TOLERANCE)
        last = self.origin + self.step * np.floor(high + TOLERANCE)
        return float(first), float(last)

    def rounded(self, distribution: Distribution) -> Distribution:
        """The distribution of the nearest value on the grid."""
        atoms = distribution.knots[distribution.upto > distribution.below]
        values = np.unique(self.nearest(np.r_[atoms, distribution.quantiles(ROUNDING_LEVELS)]))
        ranks = ranks_of(shares(distribution, midpoints(values)))
        return Distribution(values, ranks[:-1], ranks[1:], distribution.count, distribution.covariance)

    def spelled_like(self, distribution: Distribution, data: Distribution) -> Distribution:
        """Give each value the very float that the data has for it, so that `cdf(0.3)` counts the mass on 0.3."""
        heaviest_first = data.knots[np.argsort(data.below - data.upto, kind="stable")]
        on_grid = heaviest_first[self.holds(heaviest_first)]
        places, firsts = np.unique(np.round(self.place(on_grid)), return_index=True)
        spellings = dict(zip(places, on_grid[firsts], strict=True))
        wanted = zip(np.round(self.place(distribution.knots)), distribution.knots, strict=True)
        values = np.array([spellings.get(place, value) for place, value in wanted])
        return from_curve(values.repeat(2), distribution.ranks, distribution.count)

    def holds(self, values: Floats) -> np.ndarray:
        """Which values lie on the grid."""
        return np.asarray(np.abs(values - self.nearest(values)) <= TOLERANCE * self.step)


class Grids(NamedTuple):
    """The grids of a column's three sources. They share their step."""

    observed: Grid
    noise: Grid
    clean: Grid


def find_grids(observed: Distribution, noise: Distribution) -> Grids | None:
    """The coarsest grids that hold both channels, or None if either channel is continuous or constant.

    A sum's grid holds its noise too. If the observed one does not, then the sums have been rounded, and there is none.
    """
    if not (_is_coarse(observed) and _is_coarse(noise)):
        return None
    for rounding_error in ROUNDING_ERRORS:
        gaps = _gaps(observed, rounding_error)
        if not (len(gaps) and len(_gaps(noise, rounding_error))):
            continue
        for steps_apart in range(1, MOST_STEPS_APART + 1):
            step = _refined(gaps.min() / steps_apart, gaps)
            observed_grid, noise_grid = Grid(_mode(observed), step), Grid(_mode(noise), step)
            if _lies_on(observed, observed_grid):
                is_shared = _lies_on(noise, noise_grid)
                return Grids(observed_grid, noise_grid, _difference(observed_grid, noise_grid)) if is_shared else None
    return None


def _repeats(channel: Distribution) -> tuple[Floats, Floats]:
    """The values that occur more than once, and their shares."""
    on_knots = channel.upto - channel.below
    repeated = on_knots > REPEATED_SAMPLES / channel.count
    return channel.knots[repeated], on_knots[repeated]


def _is_coarse(channel: Distribution) -> bool:
    _, on_values = _repeats(channel)
    if len(on_values) < 2 or not math.isfinite(channel.count):
        return False
    return bool(on_values.sum() >= REPEATED_SHARE or on_values.max() >= HEAVY_SHARE)


def _gaps(channel: Distribution, rounding_error: float) -> Floats:
    """Between neighbouring repeated values, unless rounding alone tells them apart."""
    values, _ = _repeats(channel)
    with np.errstate(over="ignore"):
        gaps = np.diff(values)
    size = np.abs(channel.quantiles([STRAY_SHARE, 1 - STRAY_SHARE])).max()
    return np.asarray(gaps[(gaps > rounding_error * size) & np.isfinite(gaps)])


def _refined(step: float, gaps: Floats) -> float:
    for most_steps in REFINEMENTS:
        near = gaps[gaps < most_steps * step]
        steps = np.round(near / step)
        whole = np.abs(near / step - steps) <= 4 * TOLERANCE  # Both ends of this gap may miss, and of the first.
        if whole.any():
            step = float(near[whole].sum() / steps[whole].sum())
    return step


def _mode(channel: Distribution) -> float:
    return float(channel.knots[np.argmax(channel.upto - channel.below)])


def _lies_on(channel: Distribution, grid: Grid) -> bool:
    """Knots are samples, so each also speaks for the mass that the sketch keeps in the gap below it."""
    masses = np.diff(channel.upto, prepend=0)
    return bool(masses[~grid.holds(channel.knots)].sum() <= STRAY_SHARE)


def _difference(observed: Grid, noise: Grid) -> Grid:
    """The clean signal's grid. If it passes through 0, it does so exactly."""
    grid = Grid(observed.origin - noise.origin, observed.step)
    return Grid(0.0, grid.step) if grid.holds(np.zeros(1))[0] else grid
