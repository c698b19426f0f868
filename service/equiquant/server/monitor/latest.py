"""A map's latest observed rows, with all their columns, and the drawing of rows by their weights."""

import numpy as np

from equiquant_api.arrays import Array, Floats

RECENT_ROWS = 4096  # Chance alone then gives a drift of about 0.87 / sqrt(4096) = 0.014.
# A wide map keeps fewer rows, in 8 MiB; but no fewer than put 16 in each of 32 cells.
MOST_VALUES = 2**20
FEWEST_ROWS = 512


class LatestRows:
    """Not thread-safe. An instance is replaced when its channel is."""

    def __init__(self, width: int) -> None:
        self._room = min(max(MOST_VALUES // width, FEWEST_ROWS), RECENT_ROWS)
        self._random = np.random.default_rng(0)
        self._rows: Array = np.empty((0, width), np.float32)
        self._weights: Floats = np.empty(0)

    def add(self, rows: Array, weights: Floats) -> None:
        """Of a batch that is larger than the room, rows are taken from across it."""
        if len(rows) > self._room:
            chosen = self._random.choice(len(rows), self._room, replace=False)
            rows, weights = rows[chosen], weights[chosen]
        kept = max(len(self._rows) + len(rows) - self._room, 0)
        self._rows = np.concatenate([self._rows[kept:], rows])
        self._weights = np.concatenate([self._weights[kept:], weights])

    def sample(self) -> Array:
        """Rows of equal weight that stand for the latest ones, in shape (n, width)."""
        return np.asarray(self._rows[drawn_by_weight(self._weights)])


def drawn_by_weight(weights: Floats) -> Array:
    """Indices that each stand for the same weight, and are as many as the rows' effective number (Kish's)."""
    if not weights.any():
        return np.arange(0)
    shares = weights / weights.max()
    draws = round(shares.sum() ** 2 / (shares**2).sum())
    steps = (np.arange(draws) + 0.5) * (shares.sum() / draws)
    return np.asarray(shares.cumsum().searchsorted(steps))
