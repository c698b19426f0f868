"""Measures how uncertain a lattice's shares are, by batch means, so that serial correlation is in the figure.

The stream is cut into stretches. At the start of each, the probes are set at the lattice's quantiles. At its end, the
stretch's own shares at the probes are compared with the lattice's. The mean outer product of these surprises, times
the stretch's length, is the covariance that one sample contributes.
"""

from typing import Any

import numpy as np

from equiquant.distribution import PROBE_LEVELS, fraction, last_at_most
from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import total_of
from equiquant_api.arrays import Array, Floats

PROBES = len(PROBE_LEVELS)
STRETCHES = 24  # A stretch is this many times shorter than all that is remembered,
SHORTEST = 32  # and at least this many samples long.
RETENTION = 1 - 1 / 32  # Of the earlier surprises, at each new one.
ENOUGH = 8.0

# The fields that this module keeps in a column's ledger.
FIELDS = [
    ("probes", np.float64, (PROBES,)),
    ("expected", np.float64, (PROBES,)),  # The lattice's share at or under each probe,
    ("hits", np.float64, (PROBES,)),  # and the open stretch's count.
    ("seen", np.float64),
    ("length", np.float64),
    ("surprises", np.float64, (PROBES, PROBES)),
    ("stretches", np.float64),
]


@kernel()
def under_probes(ledger: Any, knots: Floats, masses: Floats) -> Floats:
    """The lattice's mass at or under each probe."""
    under, passed, mass = np.zeros(PROBES), 0, 0.0
    for probe in range(PROBES):
        value = ledger.probes[probe]
        if len(knots) and knots[0] <= value:
            k = last_at_most(knots, value)
            mass += total_of(masses[passed : 2 * k + 2])
            under[probe], passed = mass, 2 * k + 2
            if k + 1 < len(knots):
                under[probe] += masses[passed] * fraction(knots[k], value, knots[k + 1])
    return under


@kernel()
def follow(ledger: Any, knots: Floats, masses: Floats, x: Floats, before: Floats, mass: float) -> None:
    """Note samples of this `mass` that the lattice has just absorbed, given `under_probes` from before it did."""
    # A block that is not much longer than a stretch can stay whole, and then the lattice has counted it already.
    if len(x) <= 2 * ledger.length and mass >= 1:
        after = under_probes(ledger, knots, masses)
        for probe in range(PROBES):
            ledger.hits[probe] += len(x) * min(max((after[probe] - before[probe]) / mass, 0.0), 1.0)
        ledger.seen += len(x)
        if ledger.seen >= ledger.length:
            _close(ledger)
            _open(ledger, knots, masses)
        return

    _close(ledger)
    _open(ledger, knots, masses)
    length = int(min(ledger.length, len(x) + 1))
    for start in range(0, len(x), length):
        stretch = x[start : start + length]
        for probe in range(PROBES):
            value, hits = ledger.probes[probe], 0
            for i in range(len(stretch)):
                hits += stretch[i] <= value
            ledger.hits[probe] = hits
        ledger.seen = len(stretch)
        if len(stretch) == length:
            _close(ledger)


@kernel()
def _open(ledger: Any, knots: Floats, masses: Floats) -> None:
    """Put each probe on the first knot at its level. The share there is known without interpolation."""
    total, upto, i = total_of(masses), masses[1], 0
    for probe in range(PROBES):
        while upto < PROBE_LEVELS[probe] * total and i + 1 < len(knots):
            i += 1
            upto += masses[2 * i] + masses[2 * i + 1]
        ledger.probes[probe], ledger.expected[probe] = knots[i], min(upto / total, 1.0)
    ledger.length = max(SHORTEST, np.floor(total * total / ledger.squares / STRETCHES))


@kernel()
def _close(ledger: Any) -> None:
    if ledger.seen > 0:
        for a in range(PROBES):
            ledger.hits[a] -= ledger.seen * ledger.expected[a]
        for a in range(PROBES):
            for b in range(PROBES):
                surprise = ledger.hits[a] * ledger.hits[b] / ledger.seen
                ledger.surprises[a, b] = RETENTION * ledger.surprises[a, b] + surprise
        ledger.stretches = RETENTION * ledger.stretches + 1
    for a in range(PROBES):
        ledger.hits[a] = 0
    ledger.seen = 0


@kernel()
def pool(ledger: Any, other: Any, squares: float, other_squares: float) -> None:
    """Average two merging columns' surprises, each by the sum of its squared weights: its part in the variance."""
    own = squares / ledger.stretches if ledger.stretches > 0 else 0.0
    theirs = other_squares / other.stretches if other.stretches > 0 else 0.0
    measured = own * ledger.stretches + theirs * other.stretches
    if measured > 0:
        # Unequal parts are worth fewer stretches than their sum.
        part = theirs * other.stretches / measured
        worth = 1 / ((1 - part) ** 2 / max(ledger.stretches, 1.0) + part**2 / max(other.stretches, 1.0))
        worth = min(worth, 1 / (1 - RETENTION))
        for a in range(PROBES):
            for b in range(PROBES):
                ledger.surprises[a, b] = (
                    (own * ledger.surprises[a, b] + theirs * other.surprises[a, b]) / measured * worth
                )
        ledger.stretches = worth


def covariance(ledger: Any, count: float) -> Floats | None:
    """Of the errors in the shares at `PROBE_LEVELS`; None until there have been enough stretches."""
    stretches = ledger["stretches"]
    return ledger["surprises"] / (stretches * count) if stretches >= ENOUGH else None


def are_sound(ledgers: Array, most: float) -> bool:
    """Whether these fields of a snapshot's ledgers could have come from a stream."""
    seen, stretches, surprises = ledgers["seen"], ledgers["stretches"], ledgers["surprises"]
    counts = (
        (seen >= 0) & (seen % 1 == 0) & (seen <= most) & ((stretches == 0) | (stretches >= 0.5)) & (stretches <= most)
    )
    hits = (ledgers["hits"] >= 0) & (ledgers["hits"] <= seen[:, None])
    expected = (ledgers["expected"] >= 0) & (ledgers["expected"] <= 1)
    variances = surprises.diagonal(axis1=1, axis2=2)
    return bool(counts.all() and (hits & expected & (variances >= 0)).all() and (np.abs(surprises) <= most).all())
