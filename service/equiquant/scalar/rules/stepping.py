"""What the paper's rules share (Van Hulle 1996): N weights for each part, which step after every sample.

With the cell weighting of eq. 1 the weights settle at the quantiles (i - 1/2) / N, the medians of N equal cells.
"""

from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant.scalar.blocks import blocks, fill_tile, new_tile
from equiquant.scalar.rules.rule import (
    LEAST_SHARE_OF_PART,
    MOST_CHANNEL_BYTES,
    Reading,
    Rule,
    parts_per_column,
    shares_parts,
)
from equiquant.snapshot import require
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions

PAPER_RATE = 1e-4  # The default step, which suits samples of about unit size.
# A step that is smaller than the spacing of the largest floats cannot make a weight overflow.
MOST_RATE = 1e250
# An outer cell is bounded by one weight where the others have two, so eq. 1 counts it twice.
OUTER_CELL = 2.0
NUMBER_BYTES = 8
NUMBERS_BESIDE_WEIGHTS = 3  # A size and two extremes.


class State(NamedTuple):
    """A channel, with a row for each part. A snapshot holds these arrays under these names."""

    weights: Floats
    """In shape (parts, N), in the order of the paper's chain of neurons."""
    sizes: Array
    """How many of each part's weights have been set, as int64."""
    extremes: Floats
    """In shape (parts, 2): the least and the greatest sample."""

    def copy(self, parts: slice | Array) -> "State":
        return State(*(array[parts].copy() for array in self))


class Stepping(Rule):
    """A part's first N samples, sorted, are its starting weights."""

    clean_methods = ("shortcut", "cepstrum")

    def __init__(self, options: ScalarOptions) -> None:
        self._options = options
        parts, weights = _shape(options)
        self._state = State(np.zeros((parts, weights)), np.zeros(parts, np.int64), np.zeros((parts, 2)))

    @staticmethod
    @abstractmethod
    def step(weights: Floats, samples: Floats, rate: float) -> None:
        """Apply the rule to one part's weights, sample by sample."""

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        if options.half_life or options.half_life_seconds:
            raise InvalidArgument(
                f"the rule {options.rule} forgets by its learning rate; for a half-life use the rule mer"
            )
        if (options.learning_rate or 0) > MOST_RATE:
            raise InvalidArgument(f"learning_rate must be at most {MOST_RATE:g}, got {options.learning_rate:g}")
        return options.model_copy(update={"learning_rate": options.learning_rate or PAPER_RATE})

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        parts, weights = _shape(options)
        return NUMBER_BYTES * parts * (weights + NUMBERS_BESIDE_WEIGHTS)

    def learn(self, samples: Array, time: float | Floats, weights: Floats | None = None) -> int:
        rate = self._options.learning_rate or PAPER_RATE
        finite_values = 0
        for _, rows in blocks(samples):
            tile = new_tile(rows)
            for first in range(0, rows.shape[1], len(tile)):
                count = fill_tile(tile, rows, first, self._options.complex)
                for part in range(first, first + count):
                    finite, rest = _admit(*self._state, part, tile[part - first, : len(rows)])
                    self.step(self._state.weights[part], rest, rate)
                    finite_values += finite
        return finite_values // parts_per_column(self._options)

    def read(self, parts: slice, least_half_life: float = 0) -> Reading:
        copy = self._state.copy(parts)
        return lambda: [_distribution(*part) for part in zip(*copy, strict=True)]

    def copy(self) -> Self:
        twin = type(self)(self._options)
        twin._state = self._state.copy(slice(None))
        return twin

    def reorder(self, parts: Array) -> None:
        self._state = self._state.copy(parts)

    def shift(self, rows: float) -> None:
        """These rules keep no time."""

    def merge(self, other: Self) -> None:
        raise InvalidArgument(f"the rule {self._options.rule} keeps no counts to add; to merge maps use the rule mer")

    def arrays(self) -> dict[str, Array]:
        return self._state._asdict()

    def restore(self, arrays: snapshot.Arrays) -> None:
        parts, weights = _shape(self._options)
        if shares_parts(arrays, self._options):
            shared = _thinned(_take(arrays, self._options.columns, self._options.levels), weights)
            self._state = shared.copy(np.arange(parts) // 2)
        else:
            self._state = _take(arrays, parts, weights)


def _shape(options: ScalarOptions) -> tuple[int, int]:
    """The number of parts, and of weights for each: `levels`, unless complex parts would then pass the state limit."""
    parts = options.columns * parts_per_column(options)
    if not options.complex:
        return parts, options.levels
    fitting = MOST_CHANNEL_BYTES // (NUMBER_BYTES * parts) - NUMBERS_BESIDE_WEIGHTS
    fewest = int(LEAST_SHARE_OF_PART * options.levels)
    return parts, min(max(fitting, fewest), options.levels)


def _take(arrays: snapshot.Arrays, parts: int, weights: int) -> State:
    state = State(
        weights=arrays.take("weights", np.float64, parts, weights),
        sizes=arrays.take("sizes", np.int64, parts),
        extremes=arrays.take("extremes", np.float64, parts, 2),
    )
    require(((state.sizes >= 0) & (state.sizes <= weights)).all(), "a column has a wrong number of weights")
    require((state.extremes[:, 0] <= state.extremes[:, 1]).all(), "a column's extremes are out of order")
    return state


def _thinned(state: State, count: int) -> State:
    """The state with room for `count` weights a part. Where there are more, evenly spaced ones stay."""
    strides = np.maximum(state.sizes / count, 1)
    kept = (strides[:, None] * (np.arange(count) + 0.5)).astype(int)
    return State(np.take_along_axis(state.weights, kept, axis=1), np.minimum(state.sizes, count), state.extremes)


def _distribution(weights: Floats, size: int, extremes: Floats) -> Distribution | None:
    if not size:
        return None
    if size < len(weights):  # The weights are still the samples themselves.
        knots, counts = np.unique(weights[:size], return_counts=True)
        upto = counts.cumsum()
        return Distribution(knots, (upto - counts) / size, upto / size)
    values = np.concatenate([extremes[:1], np.sort(weights).clip(*extremes), extremes[1:]])
    levels = np.concatenate([[0], (np.arange(size) + 0.5) / size, [1]])
    knots = np.unique(values)
    return Distribution(knots, levels[values.searchsorted(knots)], levels[values.searchsorted(knots, "right") - 1])


@kernel()
def _admit(weights: Floats, sizes: Array, extremes: Floats, part: int, x: Floats) -> tuple[int, Floats]:
    """Note a part's extremes, and set any of its weights that are missing.

    Returns how many samples are finite, and those of them that are left to learn.
    """
    own = weights[part]
    size = sizes[part]
    low, high = (extremes[part, 0], extremes[part, 1]) if size else (np.inf, -np.inf)
    rest = np.empty(len(x))
    finite = left = 0
    for value in x:
        if not abs(value) < np.inf:
            continue
        finite += 1
        low, high = min(low, value), max(high, value)
        if size < len(own):
            _insert_sorted(own, size, value)
            size += 1
        else:
            rest[left] = value
            left += 1
    if size:
        sizes[part] = size
        extremes[part, 0], extremes[part, 1] = low, high
    return finite, rest[:left]


@kernel(inline=True)
def _insert_sorted(values: Floats, size: int, value: float) -> None:
    place = size
    while place and values[place - 1] > value:
        values[place] = values[place - 1]
        place -= 1
    values[place] = value
