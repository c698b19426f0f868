"""A channel's rows as offsets from their centre, at any offset and scale, and whatever outliers there are."""

from typing import NamedTuple

import numpy as np

from equiquant_api.arrays import Array, Floats

LARGEST = 1e300  # So that differences stay finite.
FARTHEST = 1e9  # In spreads. A row beyond is taken to lie here, so that its square fits single precision.
PROBE_ROWS = 2048  # Medians and quantiles are taken from about this many rows.
BULK = 0.99
SPREAD = 2.58  # How far the bulk of a Gaussian reaches, in standard deviations.
REACH = 3.0  # An outlier is this many times farther from the centre than the bulk of the rows reaches.


class Centred(NamedTuple):
    centre: Floats
    """The mean of the rows that are no outliers."""
    offsets: Floats
    spreads: Floats
    """How far the bulk of each column reaches, or else its farthest value. Zero only for a constant column."""
    usual: Array
    """Which rows are no outliers."""

    @classmethod
    def of(cls, rows: Floats) -> "Centred":
        # From one of the column's own values, so that a constant column has offsets of exactly zero.
        median = np.quantile(probe(rows), 0.5, axis=0, method="lower").clip(-LARGEST, LARGEST)
        offsets = np.asfortranarray(rows).clip(-LARGEST, LARGEST) - median
        spreads = np.quantile(np.abs(probe(offsets)), BULK, axis=0, method="lower")
        spreads = np.where(spreads > 0, spreads, np.abs(offsets).max(axis=0))
        scaled = in_units(offsets, spreads)
        lengths = radii(scaled)
        usual = lengths <= REACH * np.quantile(probe(lengths), BULK, method="lower")
        shift = usual @ scaled / usual.sum() * spreads
        return cls(median + shift, offsets - shift, spreads, usual)


def probe(rows: Floats) -> Floats:
    return rows[:: len(rows) // PROBE_ROWS | 1]


def in_units(offsets: Floats, units: Floats) -> Floats:
    """Offsets over each column's unit, within `FARTHEST`. A column whose unit is zero becomes zero."""
    with np.errstate(over="ignore"):
        scaled = offsets / np.where(units > 0, units, np.inf)
    return scaled.clip(-FARTHEST, FARTHEST, out=scaled)


def radii(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
