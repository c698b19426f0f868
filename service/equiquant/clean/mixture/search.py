"""Chooses a mixture's components: split them all, fit, and merge those that do not pay for their parameters."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from equiquant.clean.mixture.density import reach
from equiquant.clean.mixture.em import Fit, Problem
from equiquant.clean.mixture.gaussians import Mixture, outer
from equiquant_api.arrays import Array, Floats

# A component must raise the log-likelihood by this for each free parameter, which is Akaike's criterion,
PARAMETER_PRICE = 1.0
# and by this times the logarithm of the count of rows, since it was the best of many that chance offered.
COMPONENT_PRICE = 1.0
# Components are sought on fewer points, and then fitted to all.
SEARCH_PAIRS = 2**14  # Those points times the components of the blur,
FEWEST_SEARCH_POINTS = 4096  # or this many.
LEAST_DISCOUNT = 0.65  # At a lower price, chance alone would pay for components there.
MOST_ROUNDS = 12
SPARE = 8  # A trial may have this many components too many, so that a full mixture can still trade them.
TRIAL_STEPS = 16
MENDING_STEPS = 6
FINAL_STEPS = 20
TRIAL_TOLERANCE = 0.05  # Of the components' prices: a smaller gain by a step ends a trial.
FINAL_TOLERANCE = 0.002
APART = 0.85  # In standard deviations: how far each half of a component moves from its middle.
WIDER = 0.6  # The share by which one half's covariance grows, and the other's shrinks.
MISFIT = 1.2  # An imperfect blur can give a pair this many times its due rows.
CROWDED = 3.0  # It is crowded if it has this many standard errors more than that.
TINY = 1e-30  # Keeps a likelihood that has underflowed from dividing by zero.


def search(problem: Problem, most: int, start: Mixture | None, explore: bool) -> Mixture:
    """The best mixture that is found of at most `most` components. Unless told to explore, it only refits `start`."""
    points = problem.points
    found = start or Mixture.single(points.mean, points.covariance)
    if explore or not start:
        fewer = points.thinned(max(SEARCH_PAIRS // len(problem.blur), FEWEST_SEARCH_POINTS))
        discount = max(fewer.count / points.count, LEAST_DISCOUNT)
        found = _explore(replace(problem, points=fewer, discount=discount), most, found)
    fit = _prune(problem, _improve(problem, _cover(problem, found), MENDING_STEPS, TRIAL_TOLERANCE), most)
    return _improve(problem, fit.mixture, FINAL_STEPS, FINAL_TOLERANCE).mixture


def _explore(problem: Problem, most: int, start: Mixture) -> Mixture:
    """Split in one way for as long as that pays, then in the other, until neither does."""
    best = _prune(problem, _improve(problem, _cover(problem, start), TRIAL_STEPS, TRIAL_TOLERANCE), most)
    splits = itertools.cycle([_side_by_side, _one_within_the_other])
    split = next(splits)
    failures = 0
    for _ in range(MOST_ROUNDS):
        if failures == 2:
            break
        grown = _grow(best.mixture, split, most).joined(_newcomers(problem, best.mixture))
        trial = _improve(problem, grown, TRIAL_STEPS, TRIAL_TOLERANCE)
        trial = _prune(problem, trial, most)
        gain = _score(problem, trial) - _score(problem, best)
        if gain > _prices(problem, best).min() and len(trial.mixture) > len(best.mixture):
            failures = 0
        else:
            failures += 1
            split = next(splits)
        if gain > 0:
            best = trial
    return best.mixture


def _cover(problem: Problem, mixture: Mixture) -> Mixture:
    """Add a component for the points that are beyond all others, such as rare bursts or a new cluster."""
    density = problem.density(mixture)
    limit = reach(mixture.dim)
    beyond = [
        block.rows[density.likelihoods(block).squares[: block.count] > limit] for block, _ in problem.points.blocks
    ]
    rows = np.concatenate(beyond)
    if not len(rows):
        return mixture
    mean = rows.mean(axis=0)
    covariance = (rows - mean).T @ (rows - mean) / len(rows)
    return mixture.joined(Mixture(np.array([len(rows) / problem.points.count]), mean[None], covariance[None]))


def _improve(problem: Problem, mixture: Mixture, steps: int, tolerance: float) -> Fit:
    price = PARAMETER_PRICE * 2 * mixture.dim + COMPONENT_PRICE * math.log(problem.points.count)
    return problem.improve(mixture, steps, tolerance * problem.discount * price * len(mixture) ** 0.5)


def _prices(problem: Problem, fit: Fit) -> Floats:
    return problem.discount * (PARAMETER_PRICE * fit.parameters + COMPONENT_PRICE * math.log(problem.points.count))


def _score(problem: Problem, fit: Fit) -> float:
    return fit.likelihood - float(_prices(problem, fit).sum())


def _newcomers(problem: Problem, mixture: Mixture) -> Mixture:
    """Components for the clusters that pass as another one plus rare noise, which no split would free.

    They show as a pair that has far more rows than its weight says. Each component offers its most crowded pair.
    """
    pairs = mixture.plus(problem.blur)
    moments = problem.moments(mixture)
    expected = problem.points.count * pairs.weights
    surprises = ((moments.counts - MISFIT * expected) / np.sqrt(expected + 1)).reshape(len(mixture), -1)
    crowded = np.arange(len(mixture)) * len(problem.blur) + surprises.argmax(axis=1)
    crowded = crowded[surprises.max(axis=1) > CROWDED] if len(problem.blur) > 1 else crowded[:0]
    counts = moments.counts[crowded]
    offsets = moments.offsets[crowded] / counts[:, None]
    return Mixture(
        weights=(counts - expected[crowded]) / problem.points.count,
        means=pairs.means[crowded] + offsets - problem.blur.weights @ problem.blur.means,
        covariances=moments.products[crowded] / counts[:, None, None],
    )


def _grow(mixture: Mixture, split: Callable[[Mixture], Mixture], most: int) -> Mixture:
    """Split as many components as there is room for: those that hold the most variance."""
    order = np.argsort(-mixture.weights * mixture.covariances.trace(axis1=1, axis2=2), kind="stable")
    room = most + SPARE - len(mixture)
    return split(mixture.select(order[:room])).joined(mixture.select(order[room:]))


def _side_by_side(mixture: Mixture) -> Mixture:
    """Halves that lie apart along each component's longest axis, as two clusters do."""
    variances, axes = np.linalg.eigh(mixture.covariances)
    moves = APART * np.sqrt(variances[:, -1:].clip(0)) * axes[:, :, -1]
    covariances = mixture.covariances - outer(moves)
    left = Mixture(mixture.weights / 2, mixture.means - moves, covariances)
    return left.joined(Mixture(mixture.weights / 2, mixture.means + moves, covariances))


def _one_within_the_other(mixture: Mixture) -> Mixture:
    """A narrow half and a wide one, as under heavy tails."""
    narrow = Mixture(mixture.weights / 2, mixture.means, (1 - WIDER) * mixture.covariances)
    return narrow.joined(Mixture(mixture.weights / 2, mixture.means, (1 + WIDER) * mixture.covariances))


def _prune(problem: Problem, fit: Fit, most: int) -> Fit:
    """Merge pairs of components for as long as that saves more than it loses, or there are too many."""
    while len(fit.mixture) > 1:
        mixture = fit.mixture
        first, second = _likest_pairs(problem, mixture)
        merged = mixture.merged(first, second)
        prices = _prices(problem, fit)
        savings = np.minimum(prices[first], prices[second]) - _losses(problem, mixture, merged, first, second)
        untouched = np.ones(len(mixture), bool)
        chosen: list[int] = []
        for pair in np.argsort(-savings, kind="stable"):
            wanted = savings[pair] > 0 or len(mixture) - len(chosen) > most
            if wanted and untouched[first[pair]] and untouched[second[pair]]:
                untouched[[first[pair], second[pair]]] = False
                chosen.append(pair)
        if not chosen:
            break
        fewer = mixture.select(untouched).joined(merged.select(np.array(chosen)))
        fit = _improve(problem, fewer, MENDING_STEPS, TRIAL_TOLERANCE)
    return fit


def _likest_pairs(problem: Problem, mixture: Mixture) -> tuple[Array, Array]:
    """Each component with the one whose rows are most nearly its own, each pair once."""
    density = problem.density(mixture)
    overlaps = np.zeros((len(mixture), len(mixture)))
    for block, weights in problem.points.blocks:
        found = density.likelihoods(block)
        shares = found.parts.reshape(len(mixture), -1, block.width).sum(axis=1) / found.totals
        overlaps += (shares * weights) @ shares.T
    sizes = np.sqrt(overlaps.diagonal() + TINY)
    np.fill_diagonal(overlaps, -1)
    pairs = np.column_stack([np.arange(len(mixture)), (overlaps / sizes).argmax(axis=1)])
    first, second = np.unique(np.sort(pairs, axis=1), axis=0).T
    return first, second


def _losses(problem: Problem, mixture: Mixture, merged: Mixture, first: Array, second: Array) -> Floats:
    """How much log-likelihood is lost if one pair alone gives way to its merged component, for each pair."""
    density = problem.density(mixture.joined(merged))
    present = len(mixture)
    members = np.zeros((len(merged), present + len(merged)), np.float32)
    members[:, :present] = 1
    for own in first, second:
        members[np.arange(len(merged)), own] = 0
    members[:, present:] = np.eye(len(merged))
    losses = np.zeros(len(merged))
    for block, weights in problem.points.blocks:
        parts = density.likelihoods(block).parts.reshape(present + len(merged), -1, block.width).sum(axis=1)
        before = parts[:present].sum(axis=0) + TINY
        losses -= np.log((members @ parts + TINY) / before) @ weights
    return losses
