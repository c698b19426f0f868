"""A bounded random sample of a channel's rows, in which a row's chance fades with its age.

The channel's mass is its count of rows, each faded by its age. The sample holds that many rows while they fit. A new
row draws a place from 0 to the mass, and replaces the row there if there is one. That is Vitter's algorithm R with a
mass for the count, and it holds each row with a chance in proportion to its faded weight. So the sample needs no
weights. Its draws come from its own generator, one for each row, so batches leave no trace.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant_api.arrays import Array, Floats

# Knuth's linear congruential generator, of which only the high 53 bits are used.
MULTIPLIER = np.uint64(6364136223846793005)
INCREMENT = np.uint64(1442695040888963407)
LOW_BITS = np.uint64(11)
HEAVIEST = 2.0**53  # From here on, a row adds nothing to the mass.


class Reservoir:
    def __init__(self, dim: int, capacity: int, seed: int) -> None:
        self.capacity = capacity
        self._room = np.empty((0, dim))
        self._count = 0
        self._mass = 0.0
        self._generator = np.random.SeedSequence(seed).generate_state(1, np.uint64)

    def rows(self) -> Floats:
        """A copy of the sample."""
        return self._room[: self._count].copy()

    def add(self, rows: Floats, half_life: float) -> None:
        """Take in finite, read-only float64 rows. The half-life is in rows."""
        needed = min(self._count + len(rows), self.capacity)
        if needed > len(self._room):
            size = min(max(needed, 2 * len(self._room)), self.capacity)
            self._room = np.concatenate([self._room, np.empty((size - len(self._room), self._room.shape[1]))])
        fade = 0.5 ** (1 / half_life)
        self._count, self._mass = _add(rows, fade, self._room, self._count, self._mass, self._generator)

    def age(self, half_lives: float) -> None:
        """Let time pass without rows. The sample shrinks to fit only when the next row comes."""
        self._mass *= 0.5**half_lives

    def arrays(self) -> dict[str, Array]:
        """A reservoir's arrays in a snapshot.

        rows       float64 (n, dim)
        mass       float64 (1)
        generator  uint64 (1)
        """
        return {"rows": self._room[: self._count], "mass": np.array([self._mass]), "generator": self._generator}

    def restore(self, arrays: snapshot.Arrays) -> None:
        self._room = arrays.take("rows", np.float64, None, self._room.shape[1])
        self._count = len(self._room)
        self._mass = float(arrays.take("mass", np.float64, 1)[0])
        self._generator = arrays.take("generator", np.uint64, 1)
        fits = self._count <= self.capacity and 0 <= self._mass <= HEAVIEST
        snapshot.require(fits, "the sample of rows does not fit the map")


@kernel(inline=True)
def _place(state: np.uint64, places: float) -> int:
    """A whole number under `places`, at random."""
    return int(np.int64(state >> LOW_BITS) * 2.0**-53 * places)


@kernel()
def _add(rows: Floats, fade: float, room: Floats, count: int, mass: float, generator: Array) -> tuple[int, float]:
    """Returns the new count and mass. There is room for all the rows, or else as much as there will ever be."""
    state = generator[0]
    dim = room.shape[1]
    while count > math.ceil(mass):  # Time has passed, so rows go at random.
        state = state * MULTIPLIER + INCREMENT
        place = _place(state, count)
        count -= 1
        for axis in range(dim):
            room[place, axis] = room[count, axis]
    for row in range(len(rows)):
        state = state * MULTIPLIER + INCREMENT
        mass = mass * fade + 1
        if count < mass and count < len(room):
            place = count
            count += 1
        else:
            place = _place(state, max(mass, count))
        if place < count:
            for axis in range(dim):
                room[place, axis] = rows[row, axis]
    generator[0] = state
    return count, mass
