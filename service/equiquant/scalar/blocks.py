"""Brings samples into the form that kernels work on: contiguous float64 columns, in pieces that stay in the cache.

A *block* is a run of a batch's rows. A *tile* holds a few of a block's columns, transposed, one in each of its rows.
"""

from collections.abc import Iterator

import numpy as np

from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import spliced, unsigned
from equiquant.simd.prefetching import prefetch_line
from equiquant.simd.transposition import SIDE, transpose_square
from equiquant_api.arrays import Array, Floats

# This many float64 fill a cache line of a block's row. It is even, so a complex column's parts share a tile.
TILE_COLUMNS = SIDE
# Either way a tile takes about 512 kB, the size of a level 2 cache.
MOST_ROWS = 1 << 16
MOST_ROWS_IF_WIDE = MOST_ROWS // TILE_COLUMNS
# A cache line between a tile's rows keeps them from competing for the same cache sets.
TILE_PADDING = 8
# A lone column is copied in runs, and memory is asked for this many values ahead. Without that, copying samples
# that are not in the cache takes half as long again.
RUN = 128
AHEAD = 1024
# A processor does not foresee reads that are a wide row apart, so those are asked for this many rows ahead.
ROWS_AHEAD = 32


def blocks(samples: Array) -> Iterator[tuple[int, Array]]:
    """Cut checked samples into blocks, each with the number of its first row. A complex value becomes two reals."""
    is_narrow = samples.size <= 2 * len(samples)
    step = MOST_ROWS if is_narrow else MOST_ROWS_IF_WIDE
    for start in range(0, len(samples), step):
        rows = kernel_rows(samples[start : start + step])
        yield start, rows.view(rows.real.dtype) if rows.dtype.kind == "c" else rows


@kernel()
def new_tile(rows: Array) -> Floats:
    """Make room for `fill_tile`."""
    return np.empty((min(rows.shape[1], TILE_COLUMNS), len(rows) + TILE_PADDING))


@kernel()
def fill_tile(tile: Floats, rows: Array, first: int, is_complex: bool | np.bool_) -> int:
    """Copy columns from `first` on into the tile, and return how many.

    With `is_complex`, the columns are pairs of parts, and both become NaN where either is not finite.
    """
    width = rows.shape[1]
    count = min(len(tile), width - first)
    flat = rows.reshape(-1)
    done = 0  # The rows that a vectorised loop has copied.
    if width == 1:
        while done + RUN <= len(rows):
            for ahead in range(AHEAD, AHEAD + RUN, TILE_COLUMNS):
                prefetch_line(rows, done + ahead)
            for i in range(unsigned(done), unsigned(done + RUN)):
                tile[0, i] = flat[i]
            done += RUN
    elif width == 2:
        for i in range(len(rows)):
            tile[0, i] = flat[unsigned(2 * i)]
            tile[1, i] = flat[unsigned(2 * i + 1)]
        done = len(rows)
    elif count == SIDE:
        while done + SIDE <= len(rows):
            for ahead in range(ROWS_AHEAD, ROWS_AHEAD + SIDE):
                prefetch_line(rows, (done + ahead) * width + first + SIDE - 1)
            transpose_square(rows, done * width + first, tile, done)
            done += SIDE
    for i in range(unsigned(done), unsigned(len(rows))):
        for c in range(count):
            tile[c, i] = rows[i, unsigned(first + c)]

    if is_complex:
        for c in range(0, count, 2):
            real, imaginary = tile[c], tile[c + 1]
            for i in range(len(rows)):
                if not (abs(real[i]) < np.inf) & (abs(imaginary[i]) < np.inf):
                    real[i] = imaginary[i] = np.nan
    return count


@spliced
def drain_tile(tile: Array, rows: Array, first: int) -> None:
    """The inverse of `fill_tile`, for a tile of the rows' own type."""
    width = rows.shape[1]
    count = min(len(tile), width - first)
    done = 0
    while count == SIDE and done + SIDE <= len(rows):
        transpose_square(tile, done, rows, done * width + first)
        done += SIDE
    for i in range(unsigned(done), unsigned(len(rows))):
        for c in range(count):
            rows[i, unsigned(first + c)] = tile[c, i]
