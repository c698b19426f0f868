"""Brings samples into the form that kernels work on: contiguous float64 columns, in pieces that stay in the cache.

A *block* is a run of a batch's rows. A *tile* holds a few of a block's columns, transposed, one in each of its rows.
"""

from collections.abc import Iterator

import numpy as np

from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import signed
from equiquant_api.arrays import Array, Floats

# This many float64 fill a cache line of a block's row. It is even, so a complex column's parts share a tile.
TILE_COLUMNS = 8
# Either way a tile takes about 512 kB, the size of a level 2 cache.
MOST_ROWS = 1 << 16
MOST_ROWS_IF_WIDE = MOST_ROWS // TILE_COLUMNS
# A cache line between a tile's rows keeps them from competing for the same cache sets.
TILE_PADDING = 8


def blocks(samples: Array) -> Iterator[tuple[int, Array]]:
    """Cut checked samples into blocks, each with the number of its first row. A complex value becomes two reals."""
    is_narrow = samples.size <= 2 * len(samples)
    step = MOST_ROWS if is_narrow else MOST_ROWS_IF_WIDE
    for start in range(0, len(samples), step):
        rows = kernel_rows(samples[start : start + step])
        yield start, rows.view(rows.real.dtype) if rows.dtype.kind == "c" else rows


@kernel()
def new_tile(rows: Array, parts: int) -> Floats:
    """Make room for `fill_tile`."""
    columns = rows.shape[1] // parts
    return np.empty((min(columns, TILE_COLUMNS), len(rows) * parts + TILE_PADDING))


@kernel()
def fill_tile(tile: Floats, rows: Array, first: int, parts: int) -> int:
    """Copy columns from `first` on into the tile, and return how many. A column is `parts` neighbouring reals."""
    count = min(len(tile), rows.shape[1] // parts - first)
    # The narrowest blocks have loops of their own, whose fixed strides let them be vectorised.
    flat = rows.reshape(-1)
    if rows.shape[1] == parts:
        only = tile[0]
        for i in range(len(flat)):
            only[i] = flat[i]
    elif rows.shape[1] == 2:
        left, right = tile[0], tile[1]
        for i in range(len(rows)):
            left[i] = flat[np.uint64(2 * i)]
            right[i] = flat[np.uint64(2 * i + 1)]
    else:
        for part in range(parts):
            for i in range(len(rows)):
                for c in range(count):
                    tile[c, np.uint64(i * parts + part)] = rows[i, np.uint64((first + c) * parts + part)]
    return count


@kernel()
def fill_tile_with_parts(tile: Floats, rows: Array, first: int, is_complex: bool) -> int:
    """`fill_tile` with a row for each part. If either part of a complex sample is not finite, both become NaN."""
    count = fill_tile(tile, rows, first, signed(1))
    if is_complex:
        for c in range(0, count, 2):
            real, imaginary = tile[c], tile[c + 1]
            for i in range(len(rows)):
                if not (abs(real[i]) < np.inf) & (abs(imaginary[i]) < np.inf):
                    real[i] = imaginary[i] = np.nan
    return count
