import numba
import numpy as np
import pytest

from equiquant.simd.prefetching import prefetch, prefetch_line


@pytest.mark.parametrize("index", [0, 2, -1, 2**40])
def test_a_prefetch_changes_nothing_wherever_it_points(index):
    array = np.arange(3.0)
    numba.njit(lambda array, index: (prefetch_line(array, index), prefetch(array, index, 100)))(array, index)
    assert array.tolist() == [0, 1, 2]
