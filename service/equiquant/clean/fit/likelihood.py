"""The default method: the posterior mean of the clean distribution, over every shape that fits."""

import math

import numpy as np

from equiquant.clean.bins import bin_edges, with_atoms
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import response_matrix, richardson_lucy, serial_dot
from equiquant.clean.curves import UNBOUNDED, Bounds, from_curve, moved, ranks_of, shares
from equiquant.clean.fit.model_selection import NO_FITS, AllFits, fit_all, posterior_cdf
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.rare_values import with_rare_values
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant_api.arrays import Floats
from equiquant_api.errors import NotReady

# A free form can fit anything, so it must beat the shapes by this misfit for each bin: Akaike's price of a parameter.
FREE_FORM_COST = 2.0
# It uses about every knot of the observed sketch.
FREE_FORM_BINS = 512
# Its steps gain ever less, so they are limited to 200. Its misfit is measured after every 10.
FREE_FORM_ROUNDS = 20
FREE_FORM_STEPS = 10
# A round that leaves this much of the misfit has begun to fit chance, and is the last.
STALLED = 0.95
# A solve has failed if it misplaces this share of the observed samples, which leaves room for a noise that wanders,
MAX_MISPLACED = 0.15
# and if its misfit for each bin is also over this, so that few samples cannot account for it.
MAX_MISFIT = 5.0
# Thinning keeps an edge for each such step in the root of the bend. It errs in rank by an eighth of the square: 3e-5.
BEND_STEP = 0.015
# It also keeps one for each such step in log-odds, so that a tail's share is never off by more than about 1%.
TAIL_STEP = 0.3
# The ends of the mesh that hold less than this are dropped. It is far under one sample of the most that count.
NO_MASS = 1e-8


def likelihood(channels: Channels, earlier: AllFits) -> tuple[Distribution, AllFits]:
    """The clean distribution, not yet moved within its bounds, and the fits to start the next solve from."""
    if channels.has_constant_noise:
        return _less_constant_noise(channels), NO_FITS
    problem = Problem(channels)
    fits = fit_all(problem, earlier)
    masses = _posterior_mean(problem, fits)

    # The comparisons are written so that a misfit that is not finite loses.
    allowance = FREE_FORM_COST * len(problem.shares)
    misfit = problem.misfit(masses)
    if not misfit <= allowance:
        free_form = _free_form(problem)
        if not misfit < problem.misfit(free_form) + allowance:
            masses = free_form
        _require_fit(problem, masses, channels.bounds)

    if channels.grids:  # Each cell is a value already.
        clean = from_curve(problem.restore(problem.mesh), ranks_of(masses))
    else:
        clean = _thinned(problem, ranks_of(masses))
    filled = problem.shares[problem.shares > 0]
    return with_rare_values(clean, channels, open_shares=(filled[0], filled[-1])), fits


def _less_constant_noise(channels: Channels) -> Distribution:
    clean = moved(channels.observed, -channels.noise.knots[0])
    low, high = channels.bounds
    if clean.cdf(high) - clean.cdf(np.nextafter(low, -np.inf)) < 1 - MAX_MISPLACED:
        raise NotReady(f"no clean signal within {channels.bounds} gives the observed channel; check the clean bounds")
    return clean


def _posterior_mean(problem: Problem, fits: AllFits) -> Floats:
    """The mass in each cell of the mesh. The end cells take what lies beyond them."""
    ranks = posterior_cdf(fits, problem.mesh)
    ranks[0], ranks[-1] = 0, 1
    return np.maximum(ranks[1:] - ranks[:-1], 0)


def _free_form(problem: Problem) -> Floats:
    """Masses with detail that no mixture holds, such as dozens of distinct values. Only stopping early smooths them."""
    edges = with_atoms(bin_edges(problem.observed, FREE_FORM_BINS), problem.atom_edges)
    response = response_matrix(problem.cell_edges, problem.noise, edges)
    observed = shares(problem.observed, edges)
    masses = problem.pilot
    last_misfit = np.inf
    for _ in range(FREE_FORM_ROUNDS):
        masses = richardson_lucy(masses, response, observed, FREE_FORM_STEPS)
        masses /= masses.sum()
        misfit = problem.misfit(masses)
        if misfit < len(problem.shares) or misfit > STALLED * last_misfit:
            break
        last_misfit = misfit
    return masses


def _require_fit(problem: Problem, masses: Floats, bounds: Bounds) -> None:
    misplaced = np.abs(serial_dot(masses, problem.response_matrix) - problem.shares).sum() / 2
    if misplaced <= MAX_MISPLACED or problem.misfit(masses) <= MAX_MISFIT * len(problem.shares):
        return
    within = "" if bounds == UNBOUNDED else f" within the clean bounds {bounds}"
    raise NotReady(
        f"no clean signal{within}, added to this noise, gives the observed channel: the best misplaces "
        f"{misplaced:.0%} of its samples; check that the noise channel holds the noise that is under the signal"
    )


def _thinned(problem: Problem, ranks: Floats) -> Distribution:
    """Drop the empty ends of the mesh, and the edges where the curve hardly bends, so that a cached solve is small."""
    filled = slice(ranks.searchsorted(NO_MASS) - 1, ranks.searchsorted(1 - NO_MASS) + 1)
    edges, masses = _merged_cells(problem.mesh[filled], ranks[filled])
    return from_curve(problem.restore(edges), ranks_of(masses))


@kernel()
def _merged_cells(edges: Floats, ranks: Floats) -> tuple[Floats, Floats]:
    """The edges that are worth keeping, and the masses between them."""
    kept, masses = edges.copy(), np.empty(len(edges))
    cells = 0
    kept_rank = ranks[0]
    bent = 0.0
    last_step = -np.inf
    for edge in range(1, len(edges)):
        step = np.inf  # The last edge always stays.
        if edge < len(edges) - 1:
            before, after = edges[edge] - edges[edge - 1], edges[edge + 1] - edges[edge]
            jump = (ranks[edge + 1] - ranks[edge]) / after - (ranks[edge] - ranks[edge - 1]) / before
            bent += math.sqrt(abs(jump) * max(before, after))
            step = np.floor(bent / BEND_STEP + math.log(ranks[edge] / (1 - ranks[edge])) / TAIL_STEP)
        if not step <= last_step:
            masses[cells] = ranks[edge] - kept_rank
            cells += 1
            kept[cells] = edges[edge]
            kept_rank = ranks[edge]
        last_step = step
    return kept[: cells + 1], masses[:cells]
