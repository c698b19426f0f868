"""Cuts rows of samples into the contiguous float64 columns that kernels work on, in pieces that stay in the cache."""

from collections.abc import Iterator

import numpy as np

from equiquant.jit import kernel, kernel_rows
from equiquant_api.arrays import Array, Floats

TILE_COLUMNS = 8
MOST_ROWS = 1 << 16
MOST_ROWS_OF_MANY = 1 << 13


def blocks(samples: Array) -> Iterator[tuple[int, Array]]:
    """Checked samples as blocks of kernel rows, each with the number of its first. A complex value takes two places."""
    step = MOST_ROWS if samples.size <= 2 * len(samples) else MOST_ROWS_OF_MANY
    for start in range(0, len(samples), step):
        rows = kernel_rows(samples[start : start + step])
        yield start, rows.view(rows.real.dtype) if rows.dtype.kind == "c" else rows


@kernel()
def new_tile(rows: Array, parts: int) -> Floats:
    # The padding keeps the columns from sharing cache sets.
    return np.empty((min(rows.shape[1] // parts, TILE_COLUMNS), len(rows) * parts + 8))


@kernel()
def fill_tile(tile: Floats, rows: Array, first: int, parts: int) -> int:
    """Copy columns from `first` on into the tile's rows, and return how many. A value's parts stay side by side."""
    count = min(len(tile), rows.shape[1] // parts - first)
    if rows.shape[1] == parts:
        flat, only = rows.reshape(-1), tile[0]
        for i in range(len(flat)):
            only[i] = flat[i]
        return 1
    for part in range(parts):
        for i in range(len(rows)):
            for c in range(count):
                tile[c, np.uint64(i * parts + part)] = rows[i, np.uint64((first + c) * parts + part)]
    return count
