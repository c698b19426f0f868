"""A deconvolution, set out as least squares: observed bins, their errors, and how clean mass reaches them."""

import math

import numpy as np

from equiquant.clean.convolution import landing, sharpen, weigh
from equiquant.clean.curves import (
    Bounds,
    cuts,
    from_curve,
    median,
    ranks_of,
    shares,
    spread,
    tail_heavy_levels,
    to_curve,
)
from equiquant.clean.fitting import Response
from equiquant.clean.sampling import Sampling
from equiquant.clean.triangular import cholesky, whiten
from equiquant.distribution import Distribution
from equiquant_protos.arrays import Floats

MIN_BINS, MAX_BINS = 6, 64
MIN_SAMPLES_IN_BIN = 5
VOID_PART = 0.9
REGULAR_CELLS = 256
NOISE_LEVELS = tail_heavy_levels(96)
PILOT_STEPS = 10
# Outliers further out than this many spreads are drawn in, so that their squares stay finite.
FARTHEST = 1e30
# Pauses alternate with the signal, so most of the noise's drift is common to the channels, and cancels.
UNSHARED_DRIFT = 0.3


def bin_edges(observed: Distribution, most: int) -> Floats:
    """Edges on the lattice's knots, where its counts are exact, for bins that each hold several samples."""
    count = Sampling.of(observed).count
    levels = tail_heavy_levels(max(MIN_BINS, min(most, int(count / 20))))[1:-1]
    least = min(MIN_SAMPLES_IN_BIN / count, 0.25)
    knots = observed.upto.searchsorted(levels[(levels > least) & (levels < 1 - least)])
    return cuts(observed, observed.upto[knots] / 2 + observed.below[knots] / 2)


def void_edges(observed: Distribution, edges: Floats, margin: float) -> Floats:
    """Edges around each gap that nearly fills its bin. Without them a fit cannot tell that the gap is empty."""
    starts, stops = observed.knots[:-1], observed.knots[1:]
    bins = np.diff(np.r_[-np.inf, edges, np.inf])[edges.searchsorted(starts, "right")]
    void = stops - starts > np.maximum(VOID_PART * bins, 8 * margin)
    return np.r_[starts[void] + margin, stops[void] - margin]


class Problem:
    """All values are standardised: the medians are at 0, and a guess at the clean signal's spread is 1."""

    def __init__(self, observed: Distribution, noise: Distribution, bounds: Bounds) -> None:
        noise_share = min(spread(noise) / spread(observed), 1.0)
        shrinkage = math.sqrt(max(1 - noise_share**2, 0.05))
        self.origin, self.unit = median(observed) - median(noise), shrinkage * spread(observed)
        self.observed, self.noise = self._standardise(observed), self._standardise(noise)
        self.bounds = tuple((bound - self.origin) / self.unit for bound in bounds)
        self.grid = self._grid()
        self.cells = self.grid.clip(*self.bounds)
        """Where each cell's mass really is. What a fit puts past a bound lies on the bound."""

        edges = bin_edges(self.observed, min(MAX_BINS, int(0.7 * math.sqrt(Sampling.of(observed).count))))
        edges = np.union1d(edges, void_edges(self.observed, edges, spread(self.noise)))
        self.shares, self.chances = shares(self.observed, edges), landing(self.cells, self.noise, edges)
        # The observed distribution, narrowed; a little of it is left wide, since outliers do not narrow.
        narrowed = 0.99 * self.observed.cdf(self.grid / shrinkage) + 0.01 * self.observed.cdf(self.grid)
        self.pilot = sharpen(np.maximum(np.diff(narrowed), 0) + 1e-12, self.chances, self.shares, PILOT_STEPS)
        """A rough answer, as the mass in each cell."""

        self._factor, drifts = self._errors(edges)
        self.drifts = whiten(self._factor, drifts)
        """In columns: whitened errors that correlation adds, and that the fit's weights leave out."""
        self._samples = self.shares**2 / (self._factor**2).sum(axis=1)  # What each bin is worth, in independent ones.
        self.target = whiten(self._factor, self.shares.reshape(-1, 1)).ravel()
        self.response = self._response()

    def misfit(self, masses: Floats) -> float:
        """The chi-square of these masses in the grid's cells. A true answer scores about one for each bin."""
        residuals = self.target - weigh(self.response.cells.T, masses)
        return float(residuals @ residuals) + self.neglect(residuals)

    def neglect(self, residuals: Floats) -> float:
        """What Poisson's deviance adds to a chi-square, which is too lenient where a bin is left nearly empty."""
        missing = np.clip(self._factor @ residuals / np.maximum(self.shares, 1e-12), 0, 0.99)
        return float(self._samples @ (-2 * np.log1p(-missing) - 2 * missing - missing**2))

    def restore(self, values: Floats) -> Floats:
        """Clean values in the user's units."""
        return self.origin + self.unit * values

    def _standardise(self, channel: Distribution) -> Distribution:
        values, ranks = to_curve(channel)
        with np.errstate(over="ignore"):
            values = ((values - median(channel)) / self.unit).clip(-FARTHEST, FARTHEST)
        return from_curve(values, ranks, channel.count, channel.covariance)

    def _grid(self) -> Floats:
        """Cells that are fine near the median, and wherever the observed lattice is."""
        margins = self.noise.quantiles(np.array([0.98, 0.02])) + np.array([0.1, -0.1])
        low, high = self.observed.knots[[0, -1]] - margins
        regular = np.sinh(np.linspace(math.asinh(4 * low), math.asinh(4 * high), REGULAR_CELLS)) / 4
        return np.unique(np.r_[regular, self.observed.knots, np.clip(self.bounds, regular[0], regular[-1])])

    def _errors(self, edges: Floats) -> tuple[Floats, Floats]:
        """The factor of the covariance of observed less predicted shares, and the drifts of both channels in full.

        The noise lattice is a sample too. Its errors reach the bins blurred by the clean signal.
        """
        observed, noise = Sampling.of(self.observed), Sampling.of(self.noise)
        chances = landing(self.noise.quantiles(NOISE_LEVELS), from_curve(self.cells, ranks_of(self.pilot)), edges)
        noise_drifts = chances @ np.diff(noise.drifts(NOISE_LEVELS), axis=0)
        observed_drifts = np.diff(observed.drifts(ranks_of(self.shares)), axis=0)

        # A signal that wanders is still the signal, so the observed channel counts as no worse than the noise.
        inflation = min(observed.fine_inflation, noise.fine_inflation)
        variances = inflation * np.maximum(self.shares, 1 / observed.count) / observed.count
        noise_variance = noise.fine_inflation / noise.count + (noise.fine_inflation - 1) / observed.count
        sources = np.hstack([
            chances * np.sqrt(noise_variance * np.diff(NOISE_LEVELS)),
            noise_drifts * math.sqrt(UNSHARED_DRIFT * (1 + noise.count / observed.count)),
        ])  # fmt: skip
        covariance = np.diag(variances) + np.einsum("ik,jk->ij", sources, sources)
        return cholesky(covariance), np.hstack([observed_drifts, noise_drifts])

    def _response(self) -> Response:
        cells = whiten(self._factor, self.chances).T.copy()
        areas, integrals = cells * np.diff(self.grid)[:, None], np.zeros_like(cells)
        middle = int(self.grid.searchsorted(0)) - 1  # Summed outwards, so that an outlier's vast cell costs no digits.
        integrals[middle + 1 :] = areas[middle:-1].cumsum(axis=0)
        integrals[:middle] = -areas[:middle][::-1].cumsum(axis=0)[::-1]
        return Response(self.grid, cells, integrals)
