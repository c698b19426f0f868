"""A bounded random sample of the rows that a rule remembers, and the shares of the cells that it reveals.

A rule counts each row for the unit that won it at the time. Units move, so those counts can describe cells that are
gone. Kept rows can be counted again, against the units as they are now.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, unsigned
from equiquant.vector.nearest import Search
from equiquant.vector.nearest.exact import copy_row
from equiquant.vector.rules.arrays import MAX_COUNT, read_only, within
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import VectorOptions

ROWS_PER_UNIT = 32  # With m rows a unit, chance misplaces a share of 0.4 / sqrt(m): here 7%.
# A small map keeps more rows than that, as long as they are narrow enough to cost nothing.
SMALL_MAP_ROWS = 4096
SMALL_MAP_VALUES = 2**16
MAX_VALUES = 2**20  # 8 MiB.
FEWEST_ROWS_PER_UNIT = 2  # Fewer would say nothing of the shares, so a map that large keeps no rows.
STANDARD_ERRORS = 3.0  # By how many the sample must contradict a rule's own counts before it corrects them.


class Reservoir:
    """Vitter's algorithm R, with rows whose weight can fade. The kept rows are in random order."""

    def __init__(self, capacity: int, dim: int) -> None:
        self._slots = np.zeros((capacity, dim))
        self._seen = 0
        self._weight = 0.0  # Of all the rows seen, where the latest weighs 1.

    @staticmethod
    def capacity(options: VectorOptions) -> int:
        """The most rows that are kept for the sake of the shares."""
        affordable = MAX_VALUES // options.dim
        if affordable < FEWEST_ROWS_PER_UNIT * options.units:
            return 0
        small_map = min(SMALL_MAP_ROWS, SMALL_MAP_VALUES // options.dim)
        return min(max(ROWS_PER_UNIT * options.units, small_map), affordable)

    @property
    def rows(self) -> Floats:
        """The kept rows: as many as all rows seen weigh, up to the capacity."""
        return read_only(self._slots[: int(self._weight)])

    def add(self, rows: Floats, decay: float = 1.0) -> None:
        """Offer rows, each of which multiplies the weight of all earlier ones by `decay`."""
        self._weight = _offer(rows, self._slots, self._seen, self._weight, decay)
        self._seen += len(rows)

    def fade(self, factor: float) -> None:
        """Multiply the weight of all the rows so far."""
        self._weight *= factor

    def shares(self, units: Floats, wins: Floats) -> Floats:
        """Each unit's share of the remembered rows.

        Args:
            units: The present units.
            wins: The weight of the rows that each unit won when they were learned.
        """
        remembered: Floats = wins / wins.sum()
        rows = self.rows
        if not len(rows):
            return remembered
        counted = np.bincount(Search(read_only(np.ascontiguousarray(units)))(rows), minlength=len(units)) / len(rows)
        if len(rows) == self._seen:
            return counted
        # The wins may be stale, and the sample is noisy. As in James and Stein's estimator, go from the first towards
        # the second by the part of their squared difference that chance does not explain.
        variances = remembered * (1 - remembered) / len(rows)
        chance = variances.sum() + STANDARD_ERRORS * math.sqrt(2 * np.sum(variances**2))
        difference = np.sum((counted - remembered) ** 2)
        if difference <= chance:
            return remembered
        return np.asarray(remembered + (1 - variances.sum() / difference) * (counted - remembered))

    def arrays(self) -> dict[str, Array]:
        """The reservoir's arrays in a snapshot.

        rows    float64 (n, dim)
        seen    int64 (1)
        weight  float64 (1)
        """
        return {"rows": self.rows, "seen": np.array([self._seen], np.int64), "weight": np.array([self._weight])}

    def restore(self, arrays: snapshot.Arrays) -> None:
        seen = arrays.take("seen", np.int64, 1)
        weight = arrays.take("weight", np.float64, 1)
        snapshot.require(within(seen, 0, MAX_COUNT) and within(weight, 0, MAX_COUNT), "a count is out of range")
        self._seen = seen.item()
        self._weight = weight.item()
        self._slots[: len(self.rows)] = arrays.take("rows", np.float64, *self.rows.shape)

    def fill_with(self, units: Floats, wins: Floats, half_life: float) -> None:
        """Let each unit stand in for the rows that it has won, where those were not kept."""
        endless_stream = half_life / math.log(2)  # What the rows of one weigh.
        self._weight = min(float(wins.sum()), endless_stream, MAX_COUNT / 2)
        self._seen = int(self._weight) + 1  # Stand-ins must never pass for the whole stream.
        count = len(self.rows)
        levels = (np.random.default_rng(0).permutation(count) + 0.5) / max(count, 1)
        self._slots[:count] = units[np.searchsorted(np.cumsum(wins) / wins.sum(), levels)]


@inlined
def _uniform(index: int) -> float:
    """A number in [0, 1) that looks random but depends on the index alone: the mixing function of SplitMix64."""
    bits = np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel()
def _offer(rows: Floats, slots: Floats, seen: int, weight: float, decay: float) -> float:
    """Give each row its chance of a slot. Returns the new weight of all rows."""
    uniforms = np.empty(len(rows))
    for row in range(len(rows)):
        uniforms[row] = _uniform(seen + row)

    # The rows that get a slot are listed first, without a branch, since that would be mispredicted half the time.
    listed = np.empty(len(rows), np.intp)
    their_slots = np.empty(len(rows), np.intp)
    count = 0
    for row in range(len(rows)):
        has_room = weight < len(slots)
        first_free = int(weight)
        weight = weight * decay + 1
        slot = int(uniforms[row] * weight)
        if has_room:
            if first_free < int(weight):  # One more row is kept, so the one that is displaced moves to the end.
                slot = min(slot, first_free)
                copy_row(slots, slot, slots, first_free)
            if slot < len(slots):
                copy_row(rows, row, slots, slot)
        else:
            listed[unsigned(count)] = row
            their_slots[unsigned(count)] = slot
            count += slot < len(slots)
    for index in range(count):
        copy_row(rows, listed[index], slots, their_slots[index])
    return weight
