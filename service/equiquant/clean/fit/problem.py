"""A deconvolution, set out as least squares: observed bins, their errors, and how clean mass reaches them.

The clean values are cut into the cells of a mesh. Masses m in those cells fill the bins with m R, where R is the
noise's response matrix. With s the observed shares, and L the factor of their errors from `weighting`, the misfit is

    |L^-1 (s - m R)|^2, plus Poisson's excess                                                         (1)

All values are standardised: the medians are at 0, and a guess at the clean signal's spread is 1. The guess is the
observed spread times

    shrinkage = sqrt(1 - (noise's spread / observed spread)^2)                                        (2)
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.clean.bins import around_atoms, between_values, bin_edges, with_atoms, with_voids
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import response_matrix, richardson_lucy, serial_dot
from equiquant.clean.curves import Bounds, distinct, from_curve, median, ranks_of, shares, spread
from equiquant.clean.fit.response import Response, response_of
from equiquant.clean.fit.weighting import NOISE_LEVELS, BinErrors, Weighting, poisson_excess
from equiquant.clean.grid import Grid
from equiquant.clean.sampling import Sampling, useful_count
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

# Over twice the parameters of the largest shape. Noise blurs away what more bins would show, and they cost time.
MOST_BINS = 64
# The least square of eq. 2. Spreads do not add exactly, so a detected signal may seem to have none.
LEAST_SIGNAL = 0.05
# Outliers further out than this are drawn in, so that their squares stay finite.
FARTHEST = 1e30
# The mesh starts from 256 regular cells, four for each bin.
REGULAR_STEPS = np.linspace(0, 1, 256 + 1)
# They are even this near the median, where a peak may be sharp, and widen in proportion beyond.
EVEN_REACH = 0.25
# They reach to the observed extremes less the noise's quantiles at these levels, past which a clean value is unlikely,
NOISE_TAILS = (0.02, 0.98)
# and this much further, so that a signal that is nearly constant has room too.
MARGIN = 0.1
# The pilot only weights the errors and places the seeds, for which a few steps of Richardson-Lucy are enough.
PILOT_STEPS = 10
# It starts with this share left as wide as it was observed, since outliers do not narrow,
LEFT_WIDE = 0.01
# and with this mass in each empty cell, since those steps cannot raise a mass of 0.
LEAST_PILOT_MASS = 1e-12
# It fills this much of the bins of atoms that are sums, or more. Those of rounding get about half at most.
LEAST_FILLED = 2 / 3


class LeastSquares(NamedTuple):
    """Eq. 1, as kernels take it."""

    target: Floats
    """s, whitened."""
    response: Response
    """R, whitened."""
    errors: BinErrors


class Problem:
    """One column's deconvolution.

    Attributes:
        observed, noise: The channels, standardised.
        atom_edges: Close to either side of each repeated value that has a bin of its own.
        mesh: The edges of the clean cells.
        cell_edges: Where each cell's mass really is. What a fit puts past a bound lies on the bound.
        shares, response_matrix: s and R in eq. 1.
        pilot: A rough answer, as the mass in each cell.
        weighting: The bins' errors.
        least_squares: What a fit needs of all that.
    """

    def __init__(self, channels: Channels) -> None:
        observed, noise = channels.observed, channels.noise
        observed_spread = spread(observed)
        noise_part = min(spread(noise) / observed_spread, 1)
        shrinkage = math.sqrt(max(1 - noise_part**2, LEAST_SIGNAL))
        self._origin = median(observed) - median(noise)
        self._unit = max(shrinkage * observed_spread, math.ulp(0))
        self._grid = channels.grids.clean if channels.grids else None
        self.observed = self._standardise(observed)
        self.noise = self._standardise(noise)
        low, high = ((bound - self._origin) / self._unit for bound in channels.support)

        atom_edges = np.empty(0) if self._grid else around_atoms(self.observed, self.noise)
        self._lay_out(atom_edges, (low, high), shrinkage)
        if len(atom_edges) and not self._atoms_are_sums():
            self._lay_out(np.empty(0), (low, high), shrinkage)

        # The clean signal is not known yet, so the pilot blurs the noise in its stead.
        pilot = from_curve(self.cell_edges, ranks_of(self.pilot))
        blur = response_matrix(self.noise.quantiles(NOISE_LEVELS), pilot, self._edges)
        self.weighting = Weighting(Sampling.of(observed), Sampling.of(noise), self.shares, blur)
        whitener = self.weighting.whitener
        response = response_of(self.mesh, self.response_matrix, whitener)
        self.least_squares = LeastSquares(whitener @ self.shares, response, self.weighting.errors)

    def misfit(self, masses: Floats) -> float:
        """Eq. 1. A true answer scores about one for each bin."""
        bins = self.weighting.whitener @ serial_dot(masses, self.response_matrix)
        return sum(misfit_of(bins, self.least_squares))

    def restore(self, values: Floats) -> Floats:
        """Standardised clean values in the user's units."""
        return self._origin + self._unit * values

    def _standardise(self, channel: Distribution) -> Distribution:
        with np.errstate(over="ignore"):
            values = ((channel.knots - median(channel)) / self._unit).clip(-FARTHEST, FARTHEST)
        return from_curve(values.repeat(2), channel.ranks, channel.count, channel.covariance)

    def _lay_out(self, atom_edges: Floats, bounds: Bounds, shrinkage: float) -> None:
        """Set the cells, the bins, the response between them, and the pilot."""
        self.atom_edges = atom_edges
        self.mesh = self._mesh(bounds)
        if self._grid:
            self.mesh = self._mesh_of_whole_steps(self._grid)
        self.cell_edges = self.mesh.clip(*bounds)

        self._edges = self._bin_edges()
        self.shares = shares(self.observed, self._edges)
        self.response_matrix = response_matrix(self.cell_edges, self.noise, self._edges)
        self.pilot = self._pilot(shrinkage)

    def _atoms_are_sums(self) -> bool:
        """Whether a clean signal can fill the atoms' bins. It cannot if they come of rounding or of saturation."""
        atom_bins = self._edges.searchsorted(self.atom_edges[1::2])
        wanted = self.shares[atom_bins]
        filled = np.minimum(serial_dot(self.pilot, self.response_matrix)[atom_bins], wanted)
        return bool(filled.sum() >= LEAST_FILLED * wanted.sum())

    def _mesh(self, bounds: Bounds) -> Floats:
        """Cells that are fine near the median, and wherever the observed sketch is.

        Each stretch has the regular edges or the sketch's knots, whichever are finer: both would only make slivers,
        and every cell costs time. A value that is often repeated has cells as narrow as its bin.
        """
        low_noise, high_noise = self.noise.quantiles(NOISE_TAILS)
        low = self.observed.knots[0] - high_noise - MARGIN
        high = self.observed.knots[-1] - low_noise + MARGIN
        first, last = math.asinh(low / EVEN_REACH), math.asinh(high / EVEN_REACH)
        regular = EVEN_REACH * np.sinh(first + (last - first) * REGULAR_STEPS)
        inner_bounds = [bound for bound in bounds if regular[0] < bound < regular[-1]]
        knots = self.observed.knots
        return distinct(
            _where_finer(regular, knots), _where_finer(knots, regular), self.atom_edges, np.array(inner_bounds)
        )

    def _mesh_of_whole_steps(self, grid: Grid) -> Floats:
        """The mesh with each edge moved midway between two of the grid's values, and a step to spare at both ends."""
        edges = self.restore(self.mesh)
        edges = np.r_[edges[0] - grid.step, edges, edges[-1] + grid.step]
        return (np.unique(grid.borders.nearest(edges)) - self._origin) / self._unit

    def _bin_edges(self) -> Floats:
        # With sqrt(count / 2) bins, the outermost still holds about five samples.
        bins = min(MOST_BINS, math.isqrt(int(useful_count(self.observed) / 2)))
        edges = with_voids(self.observed, bin_edges(self.observed, bins), margin=spread(self.noise))
        if self._grid:
            return between_values(self.observed, edges, self._grid.step / self._unit)
        return with_atoms(edges, self.atom_edges)

    def _pilot(self, shrinkage: float) -> Floats:
        """The observed distribution, narrowed and then sharpened a little."""
        narrowed = self.observed.cdf(self.mesh / shrinkage)
        ranks = (1 - LEFT_WIDE) * narrowed + LEFT_WIDE * self.observed.cdf(self.mesh)
        masses = np.maximum(ranks[1:] - ranks[:-1], LEAST_PILOT_MASS)
        return richardson_lucy(masses, self.response_matrix, self.shares, PILOT_STEPS)


def _where_finer(edges: Floats, others: Floats) -> Floats:
    """The edges that bound a cell which is no wider than the cell of the others in which they lie."""
    widths, other_widths = _open_widths(edges), _open_widths(others)
    return edges[np.minimum(widths[:-1], widths[1:]) <= other_widths[others.searchsorted(edges)]]


def _open_widths(edges: Floats) -> Floats:
    """Of the cells between edges, and of the endless one on either side."""
    widths = np.full(len(edges) + 1, np.inf)
    widths[1:-1] = edges[1:] - edges[:-1]
    return widths


@kernel(reorder=True)
def misfit_of(bins: Floats, problem: LeastSquares) -> tuple[float, float]:
    """The two terms of eq. 1, for these whitened bins."""
    residuals = np.empty(len(bins))
    chi_square = 0.0
    for b in range(len(bins)):
        residuals[b] = problem.target[b] - bins[b]
        chi_square += residuals[b] ** 2
    return chi_square, poisson_excess(residuals, problem.errors)
