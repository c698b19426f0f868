"""The default method: the posterior mean of the clean distribution, over every shape that fits."""

import numpy as np

from equiquant.clean.bins import bin_edges
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import landing, sharpen, weigh
from equiquant.clean.curves import UNBOUNDED, Bounds, from_curve, moved, ranks_of, shares
from equiquant.clean.fit.model_selection import Search, Starts
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.rare_values import with_rare_values
from equiquant.clean.fit.shapes import mixture_cdf
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats
from equiquant_api.errors import NotReady

# In chi-square for each bin. A free form can fit anything, so it must do this much better than the shapes.
FREE_FORM_COST = 2.0
FREE_FORM_BINS = 512
FREE_FORM_ROUNDS, FREE_FORM_STEPS = 20, 10
STALLED = 0.95  # A round that leaves this much of the misfit is the last.
# A solve has failed if it misplaces this share of the observed samples, and chance cannot account for that.
MAX_MISPLACED, MAX_MISFIT = 0.15, 5.0
# Thinning errs in rank by an eighth of the first step's square. The second is in log-odds, and keeps the tails.
BEND_STEP, TAIL_STEP = 0.015, 0.3
NO_MASS = 1e-8


def likelihood(channels: Channels, starts: Starts) -> tuple[Distribution, Starts]:
    """The clean distribution, not yet clipped to its bounds, and the parameters to start the next solve from."""
    observed, noise, bounds = channels.observed, channels.noise, channels.bounds
    if channels.has_constant_noise:
        clean = moved(observed, -noise.knots[0])
        if clean.cdf(bounds[1]) - clean.cdf(np.nextafter(bounds[0], -np.inf)) < 1 - MAX_MISPLACED:
            raise NotReady(f"no clean signal within {bounds} gives the observed channel; check clean_bounds")
        return clean, {}
    problem = Problem(channels)
    search = Search(problem, starts)
    ranks = [weight * mixture_cdf(fit.components, fit.shape.basis, problem.grid) for weight, fit in search.posterior()]
    masses = np.diff(np.sum(ranks, axis=0)[1:-1], prepend=0, append=1).clip(0)

    allowance = FREE_FORM_COST * len(problem.shares)
    if not problem.misfit(masses) <= allowance:  # Written so, a fit that is not finite loses too.
        free = _free_form(problem)
        if not problem.misfit(masses) < problem.misfit(free) + allowance:
            masses = free
    _check(problem, masses, bounds)
    if channels.grids:
        clean = from_curve(problem.restore(problem.grid), ranks_of(masses))
    else:
        clean = _thinned(problem, ranks_of(masses))
    return with_rare_values(clean, channels, problem.open_shares), search.parameters()


def _free_form(problem: Problem) -> Floats:
    """For detail that no mixture holds, such as dozens of distinct values. Stopping early is its only smoothing."""
    edges = bin_edges(problem.observed, FREE_FORM_BINS)
    chances, observed = landing(problem.cells, problem.noise, edges), shares(problem.observed, edges)
    masses, misfit = problem.pilot, np.inf
    for _ in range(FREE_FORM_ROUNDS):
        masses = sharpen(masses, chances, observed, FREE_FORM_STEPS)
        masses /= masses.sum()
        last, misfit = misfit, problem.misfit(masses)
        if misfit < len(problem.shares) or misfit > STALLED * last:
            break
    return masses


def _check(problem: Problem, masses: Floats, bounds: Bounds) -> None:
    misplaced = np.abs(weigh(problem.chances, masses) - problem.shares).sum() / 2
    if not (misplaced <= MAX_MISPLACED or problem.misfit(masses) <= MAX_MISFIT * len(problem.shares)):
        within = "" if bounds == UNBOUNDED else f" within clean_bounds {bounds}"
        raise NotReady(
            f"no clean signal{within}, added to this noise, gives the observed channel: the best misplaces "
            f"{misplaced:.0%} of its samples; check that the noise channel holds the noise that is under the signal"
        )


def _thinned(problem: Problem, ranks: Floats) -> Distribution:
    """Drop the empty ends of the grid, and the edges where the curve hardly bends, so that a cached solve is small."""
    filled = slice(ranks.searchsorted(NO_MASS) - 1, ranks.searchsorted(1 - NO_MASS) + 1)
    edges, ranks = problem.grid[filled], ranks[filled]
    widths, inner = np.diff(edges), ranks[1:-1]
    bends = np.sqrt(np.abs(np.diff(np.diff(ranks) / widths)) * np.maximum(widths[:-1], widths[1:]))
    steps = np.floor(bends.cumsum() / BEND_STEP + np.log(inner / (1 - inner)) / TAIL_STEP)
    kept = np.r_[True, np.diff(steps, prepend=-np.inf) > 0, True]
    return from_curve(problem.restore(edges[kept]), ranks_of(np.diff(ranks[kept])))
