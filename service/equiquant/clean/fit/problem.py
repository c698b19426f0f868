"""A deconvolution, set out as least squares: observed bins, their errors, and how clean mass reaches them."""

import math

import numpy as np

from equiquant.clean.bins import between_values, bin_edges, with_voids
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import landing, sharpen, weigh
from equiquant.clean.curves import from_curve, median, ranks_of, shares, spread, to_curve
from equiquant.clean.fit.gauss_newton import Response
from equiquant.clean.fit.weighting import Weighting
from equiquant.clean.sampling import useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

MOST_BINS = 64
# The clean signal's variance is guessed to be at least this part of the observed one.
LEAST_SIGNAL = 0.05
# Outliers further out than this are drawn in, so that their squares stay finite.
FARTHEST = 1e30
# The grid's regular cells are even this near the median, and widen in proportion beyond. They reach a margin further
# than a clean value is likely to be.
REGULAR_CELLS, EVEN_REACH, MARGIN = 256, 0.25, 0.1
PILOT_STEPS = 10
# The pilot starts with this share left as wide as it was observed, since outliers do not narrow.
LEFT_WIDE = 0.01


class Problem:
    """All values are standardised: the medians are at 0, and a guess at the clean signal's spread is 1."""

    def __init__(self, channels: Channels) -> None:
        observed, noise, bounds = channels.observed, channels.noise, channels.support
        shrinkage = math.sqrt(max(1 - min(spread(noise) / spread(observed), 1) ** 2, LEAST_SIGNAL))
        self._origin, self._unit = median(observed) - median(noise), max(shrinkage * spread(observed), math.ulp(0))
        self.observed, self.noise = self._standardise(observed), self._standardise(noise)
        low, high = ((bound - self._origin) / self._unit for bound in bounds)
        self.grid = self._grid(low, high)
        if channels.grids:
            borders, step = channels.grids.clean.borders, channels.grids.clean.step
            points = self.restore(self.grid)
            points = np.r_[points[0] - step, points, points[-1] + step]
            self.grid = (np.unique(borders.nearest(points)) - self._origin) / self._unit
        self.cells = self.grid.clip(low, high)
        """Where each cell's mass really is. What a fit puts past a bound lies on the bound."""

        edges = bin_edges(self.observed, min(MOST_BINS, math.isqrt(int(useful_count(observed) / 2))))
        edges = with_voids(self.observed, edges, spread(self.noise))
        if channels.grids:
            edges = between_values(self.observed, edges, channels.grids.clean.step / self._unit)
        self.shares, self.chances = shares(self.observed, edges), landing(self.cells, self.noise, edges)
        filled = self.shares[self.shares > 0]
        self.open_shares = (filled[0], filled[-1])
        self.pilot = self._pilot(shrinkage)
        """A rough answer, as the mass in each cell."""

        self.weighting = Weighting(self.observed, self.noise, from_curve(self.cells, ranks_of(self.pilot)), edges)
        self.target = self.weighting.whiten(self.shares.reshape(-1, 1)).ravel()
        self.response = self._response()

    def misfit(self, masses: Floats) -> float:
        """The chi-square of these masses in the grid's cells. A true answer scores about one for each bin."""
        residuals = self.target - weigh(self.response.cells.T, masses)
        return float(residuals @ residuals) + self.weighting.neglect(residuals)

    def restore(self, values: Floats) -> Floats:
        """Clean values in the user's units."""
        return self._origin + self._unit * values

    def _standardise(self, channel: Distribution) -> Distribution:
        values, ranks = to_curve(channel)
        with np.errstate(over="ignore"):
            values = ((values - median(channel)) / self._unit).clip(-FARTHEST, FARTHEST)
        return from_curve(values, ranks, channel.count, channel.covariance)

    def _grid(self, *bounds: float) -> Floats:
        """Cells that are fine near the median, and wherever the observed lattice is."""
        low = self.observed.knots[0] - self.noise.quantiles(0.98) - MARGIN
        high = self.observed.knots[-1] - self.noise.quantiles(0.02) + MARGIN
        steps = np.linspace(math.asinh(low / EVEN_REACH), math.asinh(high / EVEN_REACH), REGULAR_CELLS + 1)
        regular = EVEN_REACH * np.sinh(steps)
        return np.unique(np.concatenate([regular, self.observed.knots, np.clip(bounds, regular[0], regular[-1])]))

    def _pilot(self, shrinkage: float) -> Floats:
        """The observed distribution, narrowed and then sharpened a little."""
        ranks = (1 - LEFT_WIDE) * self.observed.cdf(self.grid / shrinkage) + LEFT_WIDE * self.observed.cdf(self.grid)
        return sharpen(np.diff(ranks).clip(1e-12), self.chances, self.shares, PILOT_STEPS)

    def _response(self) -> Response:
        cells = self.weighting.whiten(self.chances).T.copy()
        areas, integrals = cells * np.diff(self.grid)[:, None], np.zeros_like(cells)
        middle = int(self.grid.searchsorted(0)) - 1  # Summed outwards, so that an outlier's vast cell costs no digits.
        integrals[middle + 1 :] = areas[middle:-1].cumsum(axis=0)
        integrals[:middle] = -areas[:middle][::-1].cumsum(axis=0)[::-1]
        return Response(self.grid, cells, integrals)
