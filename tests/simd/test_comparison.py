import numba
import numpy as np
import pytest

from equiquant.simd.comparison import FIND_WIDTH, count_at_most_of_4, count_at_most_of_8, count_before, either


def plain_count_at_most(keys, start, x, width):
    return sum(key <= x for key in keys[start : start + width])


@pytest.mark.parametrize(("count_at_most", "width"), [(count_at_most_of_4, 4), (count_at_most_of_8, 8)])
def test_a_vector_comparison_agrees_with_its_plain_twin(count_at_most, width):
    compiled = numba.njit(lambda keys, start, x: count_at_most(keys, start, x))
    values = [-np.inf, -1.5, -0.0, 0.0, 5e-324, 2.0, 1e308, np.inf, np.nan]
    keys = np.random.default_rng(0).choice(values, 40)
    for start in range(len(keys) - width + 1):
        for x in values:
            assert compiled(keys, start, x) == plain_count_at_most(keys, start, x, width)


def test_count_before_stops_at_the_first_match_in_its_window():
    compiled = numba.njit(lambda integers, start, wanted: count_before(integers, start, wanted))
    integers = np.arange(2 * FIND_WIDTH, dtype=np.uint32) % (FIND_WIDTH + 7)
    for start in range(FIND_WIDTH + 1):
        for wanted in range(FIND_WIDTH + 8):
            window = integers[start : start + FIND_WIDTH].tolist()
            assert compiled(integers, start, wanted) == [*window, wanted].index(wanted)


def test_either_chooses():
    compiled = numba.njit(lambda condition: either(condition, -1, 2))
    assert (compiled(True), compiled(False)) == (-1, 2)
