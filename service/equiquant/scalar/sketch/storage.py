"""A channel of the rule `mer` in a snapshot.

The arrays are float64 but for `gaps`. The first three are left out until a lattice exists, and the rest while no row
waits.

    ledgers  (columns, 76)    each column's `LEDGER`, field by field
    knots    (knots,)         the knots in use, column after column
    masses   (knots, 2)       the mass in the gap below each knot, and on it
    queue    (rows, width)    the rows that wait; 0 stands in for each value that is not finite
    gaps     (bytes,), uint8  a bit for each value of the queue, highest first, set where it is not finite
    times    (rows,)          the times of those rows, in a map that forgets
"""

import numpy as np

from equiquant.scalar.sketch import batch_means
from equiquant.scalar.sketch.columns import LEDGER, Columns
from equiquant.snapshot import Arrays, require
from equiquant_api.arrays import Array, Floats

# No stream reaches this, and below it no sum or square of a snapshot's numbers overflows.
MOST_MASS = 2.0**100
# A lattice's newest sample weighs 1.
LEAST_MASS = 0.5


def lattice_arrays(columns: Columns) -> dict[str, Array]:
    knots, masses, ledgers = columns
    used = _used(ledgers, knots.shape[1])
    return {
        "ledgers": ledgers.view(np.float64).reshape(len(ledgers), -1),
        "knots": knots[used],
        "masses": masses[used.repeat(2, axis=1)].reshape(-1, 2),
    }


def take_lattices(arrays: Arrays, columns: int, capacity: int) -> Columns:
    ledgers = arrays.take("ledgers", np.float64, columns, LEDGER.itemsize // 8).view(LEDGER)[:, 0]
    sizes, squares = ledgers["size"], ledgers["squares"]
    require(((sizes >= 0) & (sizes <= capacity) & (sizes % 1 == 0)).all(), "a lattice has a wrong size")
    used, (knots, masses, _) = _used(ledgers, capacity), Columns.empty(columns, capacity)
    knots[used] = arrays.take("knots", np.float64, int(sizes.sum()))
    masses[used.repeat(2, axis=1)] = arrays.take("masses", np.float64, int(sizes.sum()), 2).ravel()

    require(((knots[:, 1:] > knots[:, :-1]) | ~used[:, 1:]).all(), "a lattice's knots are out of order")
    require(masses.min() >= 0 and masses.max() <= MOST_MASS and not masses[:, 0].any(), "a mass is out of range")
    weighty = (masses.sum(axis=1) >= LEAST_MASS) & (squares >= LEAST_MASS) & (squares <= MOST_MASS)
    require(np.where(sizes > 0, weighty, squares == 0).all(), "a lattice's weights do not add up")
    require(batch_means.are_sound(ledgers, MOST_MASS), "a column's stretches are out of range")
    return Columns(knots, masses, ledgers)


def queue_arrays(rows: Floats) -> dict[str, Array]:
    gaps = ~np.isfinite(rows)
    return {"queue": np.where(gaps, 0.0, rows), "gaps": np.packbits(gaps)}


def take_queue(arrays: Arrays, width: int, room: int) -> Floats:
    rows = arrays.take("queue", np.float64, None, width)
    require(len(rows) < room, "its queue is too long")
    gaps = np.unpackbits(arrays.take("gaps", np.uint8, (rows.size + 7) // 8), count=rows.size)
    return np.where(gaps.reshape(rows.shape), np.nan, rows)


def _used(ledgers: Array, capacity: int) -> Array:
    return np.asarray(np.arange(capacity) < ledgers["size"].astype(int)[:, None])
