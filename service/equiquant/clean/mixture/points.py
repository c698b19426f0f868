"""The rows that a mixture is fitted to. In few dimensions, rows that the noise cannot tell apart become one point."""

import math

import numpy as np

from equiquant.clean.mixture.density import BLOCK_ROWS, Block
from equiquant_api.arrays import Floats

CELL = 0.25  # A cell's side, in standard deviations of the noise.
MOST_POOLED_DIM = 4  # In more, hardly two rows share a cell.
MOST_CELLS_ACROSS = 2**15  # So that a cell's number fits 64 bits.


class Points:
    """Weighted points in blocks, for rows in coordinates where the noise is white."""

    def __init__(self, rows: Floats) -> None:
        self._rows = rows
        self.count, self.dim = rows.shape
        points, weights = _pool(rows) if self.dim <= MOST_POOLED_DIM else (rows, np.ones(self.count))
        self._size = len(points)
        self.mean: Floats = weights @ points / self.count
        offsets = points - self.mean
        self.covariance: Floats = (offsets.T * weights) @ offsets / self.count
        # A cell of evenly spread rows has the variance CELL^2 / 12, and the mean of n of them keeps 1 / n of that.
        self.lost_variance = CELL**2 / 12 * (1 - len(points) / self.count)
        """What the rows had along each axis, and the points lack."""
        self.blocks = []
        for first in range(0, len(points), BLOCK_ROWS):
            block = Block(points[first : first + BLOCK_ROWS])
            padded = np.zeros(block.width, np.float32)
            padded[: block.count] = weights[first : first + BLOCK_ROWS]
            self.blocks.append((block, padded))

    def thinned(self, most: int) -> "Points":
        """These points if there are at most so many, or else those of so many rows."""
        if self._size <= most:
            return self
        return Points(np.random.default_rng(0).choice(self._rows, most, replace=False))


def _pool(rows: Floats) -> tuple[Floats, Floats]:
    """The mean and the count of the rows in each cell of a grid."""
    cells = np.floor(rows.T / CELL, order="C")
    cells -= cells.min(axis=1, keepdims=True)
    for axis in cells:
        if axis.max() >= MOST_CELLS_ACROSS:
            axis[:] = np.unique(axis, return_inverse=True)[1]
    sides = [int(axis.max()) + 1 for axis in cells]
    if math.prod(sides) >= 2**63:
        return rows, np.ones(len(rows))
    numbers = np.ravel_multi_index(tuple(cells.astype(np.intp)), sides)
    _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(places, column) for column in rows.T])
    return sums / counts[:, None], counts.astype(np.float64)
