"""What the paper's rules share (Van Hulle 1996): N weights a column, which step after every sample.

With the cell weighting of eq. 1 the weights settle at the quantiles (i - 1/2) / N, the medians of N equal cells.
"""

from abc import abstractmethod
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant.scalar.blocks import blocks, fill_tile, new_tile
from equiquant.scalar.rules.rule import Learner, Reading
from equiquant.snapshot import require
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions

PAPER_RATE = 1e-4
# A step that is smaller than the spacing of the largest floats cannot make a weight overflow.
MOST_RATE = 1e250


class Stepping(Learner):
    """A column's first N samples, in order, are its starting weights. Its extremes are kept beside them."""

    clean_methods = ("shortcut", "cepstrum")

    def __init__(self, options: ScalarOptions) -> None:
        self._options = options
        self._weights = np.zeros((options.columns, options.levels))
        self._sizes = np.zeros(options.columns, np.int64)
        self._extremes = np.zeros((options.columns, 2))

    @staticmethod
    @abstractmethod
    def step(weights: Floats, samples: Floats, rate: float) -> None:
        """Apply the rule to one column's weights, sample by sample."""

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        if options.half_life or options.half_life_seconds:
            raise InvalidArgument(
                f"the rule {options.rule} forgets by its learning_rate; for a half-life use rule='mer'"
            )
        if (options.learning_rate or 0) > MOST_RATE:
            raise InvalidArgument(f"learning_rate must be at most {MOST_RATE:g}, got {options.learning_rate:g}")
        return options.model_copy(update={"learning_rate": options.learning_rate or PAPER_RATE})

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        return 8 * options.columns * (options.levels + 3)

    def learn(self, samples: Array, clock: float) -> int:
        parts, learned = 1 + self._options.complex, 0
        for _, rows in blocks(samples):
            tile = new_tile(rows, parts)
            for first in range(0, len(self._sizes), len(tile)):
                for column in range(first, first + fill_tile(tile, rows, first, parts)):
                    x = tile[column - first, : len(rows) * parts]
                    finite, rest = _start(self._weights, self._sizes, self._extremes, column, x, parts)
                    self.step(self._weights[column], rest, self._options.learning_rate or PAPER_RATE)
                    learned += finite
        return learned

    def read(self, columns: slice) -> Reading:
        copies = [array[columns].copy() for array in (self._weights, self._sizes, self._extremes)]
        return lambda: [_distribution(*column) for column in zip(*copies, strict=True)]

    def copy(self) -> Self:
        twin = type(self)(self._options)
        twin._weights, twin._sizes, twin._extremes = self._weights.copy(), self._sizes.copy(), self._extremes.copy()
        return twin

    def shift(self, rows: float) -> None:
        """These rules keep no time."""

    def merge(self, other: Self) -> None:
        raise InvalidArgument(f"the rule {self._options.rule} keeps no counts to add; to merge maps use rule='mer'")

    # A channel's part of a snapshot:
    #
    #   weights   (columns, levels), float64   in lattice order
    #   sizes     (columns,), int64            how many of them have been set
    #   extremes  (columns, 2), float64        the least and the greatest sample
    def arrays(self) -> dict[str, Array]:
        return {"weights": self._weights, "sizes": self._sizes, "extremes": self._extremes}

    def restore(self, arrays: snapshot.Arrays) -> None:
        columns, levels = self._weights.shape
        self._weights = arrays.take("weights", np.float64, columns, levels)
        self._sizes = arrays.take("sizes", np.int64, columns)
        self._extremes = arrays.take("extremes", np.float64, columns, 2)
        require(((self._sizes >= 0) & (self._sizes <= levels)).all(), "a column has a wrong number of weights")
        require((self._extremes[:, 0] <= self._extremes[:, 1]).all(), "a column's extremes are out of order")


def _distribution(weights: Floats, size: int, extremes: Floats) -> Distribution | None:
    if not size:
        return None
    if size < len(weights):
        knots, counts = np.unique(weights[:size], return_counts=True)
        return Distribution(knots, (counts.cumsum() - counts) / size, counts.cumsum() / size)
    values = np.concatenate([extremes[:1], np.sort(weights).clip(*extremes), extremes[1:]])
    levels = np.concatenate([[0], (np.arange(size) + 0.5) / size, [1]])
    knots = np.unique(values)
    return Distribution(knots, levels[values.searchsorted(knots)], levels[values.searchsorted(knots, "right") - 1])


@kernel()
def _start(weights: Floats, sizes: Array, extremes: Floats, column: int, x: Floats, parts: int) -> tuple[int, Floats]:
    """Count the finite values, note their extremes, and set any missing weights. Gives the samples left to learn."""
    rest, count, finite = np.empty(len(x)), 0, 0
    own, size = weights[column], sizes[column]
    low, high = (extremes[column, 0], extremes[column, 1]) if size else (np.inf, -np.inf)
    for i, value in enumerate(x):
        if not (abs(value) < np.inf and abs(x[i ^ (parts - 1)]) < np.inf):
            continue
        low, high, finite = min(low, value), max(high, value), finite + 1
        if size < len(own):
            place, size = size, size + 1
            while place and own[place - 1] > value:
                own[place], place = own[place - 1], place - 1
            own[place] = value
        else:
            rest[count], count = value, count + 1
    if size:
        sizes[column], extremes[column, 0], extremes[column, 1] = size, low, high
    return finite // parts, rest[:count]
