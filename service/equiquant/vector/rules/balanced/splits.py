"""Gives a second unit to cells that straddle separate clusters, which Lloyd's iteration alone never does."""

import numpy as np

from equiquant.vector.rules.balanced.sample import Sample
from equiquant.vector.rules.balanced.shortlists import Shortlists
from equiquant_api.arrays import Array

HALVING_STEPS = 3
SMALLEST_PART = 0.25  # Of the cell. A smaller one would make too uneven a cell.
# Only a unit whose loss would add less than this share to the error of its rows is taken. Such units crowd clusters of
# many dimensions. Elsewhere each is needed, and the penalties would have to undo the split.
REDUNDANT = 0.1
MARGIN = 4.0  # By how much the gain of a split must beat the loss of the unit that it takes.


def split_worst_cells(sample: Sample, cells: Array, lists: Shortlists, units: int, most: int) -> None:
    """Try the cells with the most error, and change `cells` in place. Units are taken from small cells."""
    nearest = lists.units[:, 0]
    sizes = np.bincount(nearest, sample.counts, units)
    errors = np.bincount(nearest, lists.squares[:, 0] * sample.counts, units)
    losses = np.bincount(nearest, lists.squares[:, 1] * sample.counts, units) - errors
    worst = np.argsort(-errors, kind="stable")[:most]
    losses[worst] = np.inf
    losses[losses >= REDUNDANT * errors] = np.inf
    if np.isinf(losses).all():
        return
    for unit in worst:
        members = np.flatnonzero(cells == unit)
        far_part, gain = _halve(sample.points[members].astype(np.float64))
        affordable = np.flatnonzero(losses < gain / MARGIN)
        if not len(affordable):
            continue
        spare = affordable[sizes[affordable].argmin()]
        orphans = np.flatnonzero(cells == spare)
        cells[orphans] = np.where(nearest[orphans] == spare, lists.units[orphans, 1], nearest[orphans])
        cells[members[far_part]] = spare
        losses[spare] = np.inf


def _halve(points: Array) -> tuple[Array, float]:
    """Two-means from the farthest point. Returns which points go with it, and the squared error that is saved."""
    if len(points) < 2:
        return np.zeros(len(points), bool), 0.0
    offsets = points - points.mean(axis=0)
    direction = offsets[np.einsum("nd,nd->n", offsets, offsets).argmax()]
    border = 0.0
    for _ in range(HALVING_STEPS):
        far_part = np.einsum("nd,d->n", offsets, direction) > border
        share = far_part.mean()
        if share in (0, 1):
            return far_part, 0.0
        far_mean = offsets[far_part].mean(axis=0)
        near_mean = offsets[~far_part].mean(axis=0)
        direction = far_mean - near_mean
        border = np.sum(direction * (far_mean + near_mean)) / 2
    if min(share, 1 - share) < SMALLEST_PART:
        return far_part, 0.0
    return far_part, float(len(points) * share * (1 - share) * np.sum(direction**2))
