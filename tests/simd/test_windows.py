import numba
import numpy as np
import pytest

from equiquant.simd.bits import bits_of, float_of
from equiquant.simd.windows import FILL_WIDTH, SUM_WIDTH, accumulate, fill, unzip


def test_fill_writes_one_window():
    array = np.zeros(FILL_WIDTH + 5, np.uint16)
    numba.njit(lambda array: fill(array, 3, 65_535))(array)
    assert array.tolist() == [0] * 3 + [65_535] * FILL_WIDTH + [0] * 2


def test_accumulate_gives_running_sums_and_carries_the_last():
    array = np.random.default_rng(0).integers(100, size=SUM_WIDTH + 2).astype(float)
    expected = np.r_[array[0], 0.5 + array[1:-1].cumsum(), array[-1]]
    assert numba.njit(lambda array: accumulate(array, 1, 0.5))(array) == expected[-2]
    assert np.array_equal(array, expected)


def test_unzip_parts_neighbours():
    pairs = np.arange(2.0 * SUM_WIDTH + 2)
    firsts, seconds = np.full((2, SUM_WIDTH + 1), -1.0)
    numba.njit(lambda pairs, firsts, seconds: unzip(pairs, firsts, seconds, 1))(pairs, firsts, seconds)
    assert firsts.tolist() == [-1, *pairs[2::2]]
    assert seconds.tolist() == [-1, *pairs[3::2]]


@pytest.mark.parametrize("start", [-1, 1])
def test_a_window_is_checked_where_indices_are(start):
    with pytest.raises(IndexError):
        numba.njit(lambda array, start: fill(array, start, 1), boundscheck=True)(np.zeros(FILL_WIDTH, np.uint16), start)


def test_bits_agree_with_a_view():
    both_ways = numba.njit(lambda x: (bits_of(x), float_of(bits_of(x))))
    for x in np.array([-np.inf, -1.5, -0.0, 5e-324, 1e308]):
        assert both_ways(x) == (x.view(np.int64), x)
