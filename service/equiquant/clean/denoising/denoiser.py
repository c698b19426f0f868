"""Applies each column's denoising curve to samples, by looking it up in a table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from equiquant.clean.curves import Bounds
from equiquant.jit import kernel, kernel_rows
from equiquant_api.arrays import Array, Floats
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

# A binary search of this many steps finds a sample's segment. A table then takes 3 kB, and stays in the nearest cache.
HALVINGS = 7
SEGMENTS = 2**HALVINGS
# Rows that are searched in step: enough to hide the wait for each comparison.
TILE = 128


class Table(NamedTuple):
    """A curve of `SEGMENTS` straight segments. Each holds from its start on; the first also holds under its start."""

    starts: Floats
    """Noisy values, in rising order."""
    values: Floats
    """The clean value at each start."""
    slopes: Floats

    @classmethod
    def line(cls, intercept: float, slope: float = 0.0) -> Self:
        """One straight line, whose value at 0 is `intercept`."""
        return cls(np.zeros(SEGMENTS), np.full(SEGMENTS, intercept), np.full(SEGMENTS, slope))

    @classmethod
    def through(cls, noisy: Floats, clean: Floats) -> Self:
        """The curve that joins fewer than `SEGMENTS` nodes, and goes on at a slope of 1 past both ends."""
        noisy, distinct = np.unique(noisy, return_index=True)
        clean = clean[distinct]
        slopes = np.ones(SEGMENTS)
        slopes[1 : len(noisy)] = np.diff(clean) / np.diff(noisy)
        nodes = (np.arange(SEGMENTS) - 1).clip(0, len(noisy) - 1)  # The first starts two segments, the last the rest.
        return cls(noisy[nodes], clean[nodes], slopes)


class Denoiser:
    """Maps noisy samples to estimates of their clean values. It never changes, whatever its map learns later."""

    def __init__(self, row_format: RowFormat, tables: Sequence[Table], bounds: Bounds) -> None:
        """There is a table for each column, or for each part of each complex column."""
        self._row_format = row_format
        self._tables = np.array(tables)
        self._bounds = bounds

    def __call__(self, samples: Samples) -> Array:
        checked = self._row_format.check(samples)
        rows = kernel_rows(checked)
        parts = rows.view(rows.real.dtype)
        cleaned = np.empty(parts.shape)
        _look_up(parts, self._tables, *self._bounds, cleaned)
        if self._row_format.options.complex:
            return cleaned.view(np.complex128).reshape(checked.shape)
        return cleaned.reshape(checked.shape)


@kernel()
def _look_up(parts: Array, tables: Floats, low: float, high: float, cleaned: Floats) -> None:
    """Fill `cleaned` with each part's value on its curve, kept from `low` to `high`.

    Searches go a tile of rows at a time, in step, so that they overlap and their table stays in the cache.
    """
    noisy = np.empty(TILE)
    segments = np.empty(TILE, np.uint64)  # An unsigned index needs no test for wrapping around.
    for first in range(0, len(parts), TILE):
        rows = min(TILE, len(parts) - first)
        for part in range(parts.shape[1]):
            table = tables[part * len(tables) // parts.shape[1]]
            starts, values, slopes = table[0], table[1], table[2]  # The fields of a `Table`.
            for row in range(rows):
                noisy[row] = parts[first + row, part]
                segments[row] = 0
            for halving in range(HALVINGS):
                step = np.uint64(SEGMENTS // 2 >> halving)
                for row in range(rows):  # A product, since a branch here would be mispredicted half the time.
                    segments[row] += step * np.uint64(starts[segments[row] + step] <= noisy[row])
            for row in range(rows):
                segment = segments[row]
                x = values[segment] + slopes[segment] * (noisy[row] - starts[segment])
                # Unlike min and max, these comparisons let NaN through.
                cleaned[first + row, part] = low if x < low else high if x > high else x
