"""A channel's sketches in a snapshot. The arrays are float64, and are left out until a sketch exists.

    ledgers      (parts, 76)   each sketch's `HEADER`, field by field, without the last
    log_weights  (parts,)      that last field; only if rows have had weights
    knots        (knots,)      the knots in use, part after part
    masses       (knots, 2)    the mass in the gap below each knot, and on it

In format 1 both parts of a complex column shared a sketch.
"""

import numpy as np

from equiquant.scalar.sketch import batch_means
from equiquant.scalar.sketch.knots import prune
from equiquant.scalar.sketch.sketches import HEADER, Sketches
from equiquant.scalar.sketch.units import MOST_LOG_WEIGHT
from equiquant.snapshot import Arrays, require
from equiquant_api.arrays import Array

HEADERS = "ledgers"  # The array's name in every format so far.
HEADER_FLOATS = HEADER.itemsize // 8
# No stream reaches this, and below it no sum or square of a snapshot's numbers overflows.
MOST_MASS = 2.0**100
# A sketch holds at least one row's mass, and this leaves room for the rounding of its unit.
LEAST_MASS = 0.5


def arrays_of(sketches: Sketches) -> dict[str, Array]:
    used = _used(sketches.headers, sketches.knots.shape[1])
    arrays = {
        HEADERS: sketches.headers.view(np.float64).reshape(-1, HEADER_FLOATS)[:, :-1],
        "knots": sketches.knots[used],
        "masses": _by_knot(sketches.masses)[used].view(np.float64).reshape(-1, 2),
    }
    if sketches.headers["log_weight"].any():
        arrays["log_weights"] = sketches.headers["log_weight"]
    return arrays


def take(arrays: Arrays, parts: int, capacity: int) -> Sketches:
    """The inverse of `arrays_of`. It refuses whatever no stream could have left."""
    fields = arrays.take(HEADERS, np.float64, parts, HEADER_FLOATS - 1)
    log_weights = arrays.take("log_weights", np.float64, parts) if "log_weights" in arrays else np.zeros(parts)
    require((np.abs(log_weights) <= MOST_LOG_WEIGHT).all(), "a sketch's unit is out of range")
    headers = np.column_stack([fields, log_weights]).view(HEADER)[:, 0]
    sizes = headers["size"]
    require(((sizes >= 0) & (sizes <= capacity) & (sizes % 1 == 0)).all(), "a sketch has a wrong size")
    used = _used(headers, capacity)
    knots, masses, _ = Sketches.empty(parts, capacity)
    knots[used] = arrays.take("knots", np.float64, int(sizes.sum()))
    _by_knot(masses)[used] = _by_knot(arrays.take("masses", np.float64, int(sizes.sum()), 2)).ravel()

    require(((knots[:, 1:] > knots[:, :-1]) | ~used[:, 1:]).all(), "a sketch's knots are out of order")
    require(masses.min() >= 0 and masses.max() <= MOST_MASS and not masses[:, 0].any(), "a mass is out of range")
    require(batch_means.are_sound(headers, MOST_MASS), "a column's stretches are out of range")
    sketches = Sketches(knots, masses, headers)
    _check_weights(sketches)
    return sketches


def split_in_two(shared: Sketches, capacity: int) -> Sketches:
    """Give each sketch of format 1 to both parts of its column, with half of its samples for each.

    Their mixture is then the shared sketch. Only the largest maps have less capacity for a part, and are pruned.
    """
    knots, masses, headers = shared
    for column in np.flatnonzero(headers["size"] > capacity):
        size = int(headers["size"][column])
        headers["size"][column] = prune(knots[column, :size], masses[column, : 2 * size], capacity)
    halved = Sketches(knots[:, :capacity], masses[:, : 2 * capacity] / 2, headers)
    headers["squares"] /= 2
    headers["hits"] = headers["seen"] = 0  # The open stretch held both parts.
    halved.masses[~_used(headers, capacity).repeat(2, axis=1)] = 0
    _check_weights(halved)
    return halved.copy(np.arange(len(headers)).repeat(2))


def _check_weights(sketches: Sketches) -> None:
    sizes, squares = sketches.headers["size"], sketches.headers["squares"]
    weighty = (sketches.masses.sum(axis=1) >= LEAST_MASS) & (squares >= 1 / MOST_MASS) & (squares <= MOST_MASS)
    require(np.where(sizes > 0, weighty, squares == 0).all(), "a sketch's weights do not add up")


def _used(headers: Array, capacity: int) -> Array:
    """Which places of each row of knots are in use."""
    return np.asarray(np.arange(capacity) < headers["size"].astype(int)[:, None])


def _by_knot(masses: Array) -> Array:
    """A view in which a knot's two masses are one item, so that numpy moves them together."""
    return masses.view(np.complex128)
