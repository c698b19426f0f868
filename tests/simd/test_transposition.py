import numba
import numpy as np
import pytest

from equiquant.simd.transposition import SIDE, transpose_square


@pytest.mark.parametrize(("source_type", "target_type"), [("f4", "f8"), ("f8", "f8"), ("i1", "i1"), ("i2", "i2")])
def test_a_square_is_transposed_and_nothing_else_is_written(source_type, target_type):
    source = np.arange(1, 111).reshape(10, 11).astype(source_type)
    target, expected = np.zeros((2, 9, 13), target_type)
    numba.njit(lambda source, target: transpose_square(source, 2 * 11 + 3, target, 1 * 13 + 4))(source, target)
    expected[1 : 1 + SIDE, 4 : 4 + SIDE] = source[2 : 2 + SIDE, 3 : 3 + SIDE].T
    assert np.array_equal(target, expected)
