"""Transposing against its plain twin in numpy."""

import numba
import numpy as np
import pytest

from equiquant.simd.lanes import LANES
from equiquant.simd.rows_to_runs import SIDE, square_to_runs

transpose = numba.njit(lambda a, b, c, d, e, f, g: square_to_runs(a, b, c, d, e, f, g))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("first_row", [1, SIDE])
def test_a_square_is_moved_scaled_and_transposed(dtype, first_row):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(SIDE + 3, SIDE + 5)).astype(dtype)
    origin = rng.normal(size=SIDE + 5).astype(dtype)
    block = np.zeros((SIDE + 5, LANES), np.float32)
    transpose(rows, first_row, 2, origin, dtype(3), block, SIDE)

    taken = rows.take(range(first_row, first_row + SIDE), axis=0, mode="clip")
    expected = np.zeros_like(block)
    expected[2 : 2 + SIDE, SIDE:] = ((taken - origin) * 3).T[2 : 2 + SIDE]
    np.testing.assert_array_equal(block, expected)
