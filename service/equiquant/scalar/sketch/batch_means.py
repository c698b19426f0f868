"""Measures how uncertain a sketch's shares are, by the method of batch means, so that serial correlation counts.

The stream is cut into *stretches*, which are that method's batches. At the start of each, *probes* are set at the
sketch's quantiles. At its end, the *surprise* is its count at or under each probe, less the count that the sketch
foresaw. For a stretch of n samples,

    covariance of the shares = mean(surprise surprise^T / n) / the sketch's count

Where rows differ in importance, n is their effective number, (sum of weights)^2 / (sum of squared weights).
"""

from typing import Any

import numpy as np

from equiquant.distribution import PROBE_LEVELS, fraction
from equiquant.jit import kernel
from equiquant.scalar.sketch.counting import Block, Tally
from equiquant.scalar.sketch.knots import total_of
from equiquant.scalar.sketch.weights import sums_of
from equiquant.simd.bisection import bisect
from equiquant.simd.inlining import inlined, spliced, unsigned
from equiquant_api.arrays import Array, Floats

PROBES = len(PROBE_LEVELS)
# All that is remembered makes this many stretches. Fewer would see longer correlations, but measure them less surely.
STRETCHES = 24
SHORTEST = 32  # Samples in a stretch. In fewer, the outer probes would hardly ever be passed.
# Each new surprise fades the earlier ones by this factor, so that the short stretches of a young stream drop out.
RETENTION = 1 - 1 / 32
ENOUGH = PROBES + 1  # With fewer stretches the covariance is singular, or nearly so.

# The fields that this module keeps in a sketch's header.
FIELDS = [
    ("probes", np.float64, (PROBES,)),
    ("expected", np.float64, (PROBES,)),  # The sketch's share at or under each probe.
    ("hits", np.float64, (PROBES,)),  # The open stretch's count at or under each probe.
    ("seen", np.float64),  # The samples in the open stretch so far,
    ("length", np.float64),  # and how many it is to have.
    ("surprises", np.float64, (PROBES, PROBES)),  # The faded sum of surprise surprise^T / n,
    ("stretches", np.float64),  # and the faded number of its terms.
]


def covariance(header: Any, count: float) -> Floats | None:
    """The covariance of the errors in the shares at `PROBE_LEVELS`; None until there have been enough stretches."""
    stretches = header["stretches"]
    return header["surprises"] / (stretches * count) if stretches >= ENOUGH else None


@spliced
def follow(header: Any, knots: Floats, masses: Floats, block: Block, tally: Tally, worth: float | None) -> None:
    """Note a block that was just counted into these knots and masses.

    `worth` is its effective number of samples, or None if they have no importances.
    """
    samples = float(len(block.x)) if worth is None else worth
    # A block that is not much longer than a stretch can stay whole, and then its tally has the hits already.
    # One that weighs less than a sample is late, and does not belong in the open stretch.
    if samples <= 2 * header.length and block.mass >= 1:
        _add_hits(header, tally, samples * block.scale / block.mass)
        header.seen += samples
        for probe in range(PROBES):
            header.hits[probe] = min(header.hits[probe], header.seen)  # Rounding could take them past it.
        if header.seen >= header.length:
            _close(header)
            _open(header, knots, masses)
    else:
        _close(header)
        _open(header, knots, masses)
        if samples == len(block.x):
            _count_stretches(header, block.x)
        elif worth is not None and block.mass >= 1:
            _count_weighted_stretches(header, block.x, block.weights, worth)


@inlined
def _add_hits(header: Any, tally: Tally, hits_per_weight: float) -> None:
    """Count the tally's weight at or under each probe."""
    knots, weights = tally
    slot = unsigned(0)
    summed = 0  # The weight in the slots before this one.
    for probe in range(PROBES):
        value = header.probes[probe]
        above = bisect(knots, value)  # The first knot above the probe.
        for i in range(slot, unsigned(2 * above)):
            summed += weights[i]
        slot = unsigned(2 * above)
        in_gap = weights[slot] * fraction(knots[above - 1], value, knots[above]) if 0 < above < len(knots) else 0.0
        header.hits[probe] += hits_per_weight * (summed + in_gap)


@kernel()
def _count_stretches(header: Any, x: Floats) -> None:
    """Cut samples into stretches that share the present probes. The last is left open if it is short."""
    length = int(min(header.length, len(x) + 1))
    for start in range(0, len(x), length):
        stretch = x[start : start + length]
        for probe in range(PROBES):
            value = header.probes[probe]
            hits = 0
            for i in range(len(stretch)):
                hits += stretch[i] <= value
            header.hits[probe] = hits
        header.seen = len(stretch)
        if len(stretch) == length:
            _close(header)


@kernel()
def _count_weighted_stretches(header: Any, x: Floats, weights: Array, worth: float) -> None:
    """Cut samples of unequal importance into stretches that are each worth about the usual length."""
    stretches = max(int(worth / header.length), 1)
    for stretch in range(stretches):
        start, end = stretch * len(x) // stretches, (stretch + 1) * len(x) // stretches
        values, own_weights = x[start:end], weights[start:end]
        total, squares = sums_of(own_weights, False)
        header.seen = np.rint(total * total / squares)
        for probe in range(PROBES):
            value = header.probes[probe]
            under = 0
            for i in range(len(values)):
                under += own_weights[i] * (values[i] <= value)
            header.hits[probe] = header.seen * under / total
        _close(header)


@kernel()
def _open(header: Any, knots: Floats, masses: Floats) -> None:
    """Start a stretch. Each probe goes on the first knot at its level, where the share needs no interpolation."""
    total = total_of(masses)
    i = 0
    upto = masses[1]
    for probe in range(PROBES):
        while upto < PROBE_LEVELS[probe] * total and i + 1 < len(knots):
            i += 1
            upto += masses[2 * i] + masses[2 * i + 1]
        header.probes[probe] = knots[i]
        header.expected[probe] = min(upto / total, 1.0)
    count = total * total / header.squares
    header.length = max(SHORTEST, np.floor(count / STRETCHES))


@kernel()
def _close(header: Any) -> None:
    """End the open stretch, and add its surprise to the sum."""
    if header.seen > 0:
        for a in range(PROBES):
            header.hits[a] -= header.seen * header.expected[a]  # The hits become the surprise.
        for a in range(PROBES):
            for b in range(PROBES):
                term = header.hits[a] * header.hits[b] / header.seen
                header.surprises[a, b] = RETENTION * header.surprises[a, b] + term
        header.stretches = RETENTION * header.stretches + 1
    for a in range(PROBES):
        header.hits[a] = 0
    header.seen = 0


@kernel()
def pool(header: Any, other: Any, squares: float, other_squares: float) -> None:
    """Average two merging sketches' surprises, each by the sum of its squared weights: its share of the variance."""
    ours = squares / header.stretches if header.stretches > 0 else 0.0
    theirs = other_squares / other.stretches if other.stretches > 0 else 0.0
    measured = ours * header.stretches + theirs * other.stretches
    if measured > 0:
        # An unequal average is worth fewer stretches than their sum (the Welch-Satterthwaite equation).
        their_share = theirs * other.stretches / measured
        worth = 1 / ((1 - their_share) ** 2 / max(header.stretches, 1.0) + their_share**2 / max(other.stretches, 1.0))
        worth = min(worth, 1 / (1 - RETENTION))
        for a in range(PROBES):
            for b in range(PROBES):
                mean = (ours * header.surprises[a, b] + theirs * other.surprises[a, b]) / measured
                header.surprises[a, b] = mean * worth
        header.stretches = worth


def are_sound(headers: Array, most: float) -> bool:
    """Whether these fields of a snapshot's headers could have come from a stream. No number may pass `most`."""
    seen, hits, expected = headers["seen"], headers["hits"], headers["expected"]
    stretches, surprises = headers["stretches"], headers["surprises"]
    conditions = (
        (seen >= 0) & (seen <= most) & (seen % 1 == 0),
        (hits >= 0) & (hits <= seen[:, None]),
        (expected >= 0) & (expected <= 1),
        (stretches == 0) | ((stretches >= 0.5) & (stretches <= most)),  # At least one, but for rounding.
        surprises.diagonal(axis1=1, axis2=2) >= 0,
        np.abs(surprises) <= most,
    )
    return all(condition.all() for condition in conditions)
