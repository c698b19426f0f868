from typing import NamedTuple

import numba
import numpy as np

from equiquant.simd.borrowing import borrowed


def test_a_borrowed_array_shares_its_memory():
    @numba.njit
    def set_second(array):
        borrowed(array)[1:][0] = 7

    array = np.zeros(3)
    set_second(array)
    assert array.tolist() == [0, 7, 0]


class Parcel(NamedTuple):
    count: int
    array: np.ndarray


def test_borrowing_keeps_a_tuple_as_it_is():
    @numba.njit
    def fill(parcel, other):
        parcel, other = borrowed((parcel, other))
        parcel.array[:] = parcel.count + other[0]

    array = np.zeros(2)
    fill(Parcel(3, array), np.ones(1))
    assert array.tolist() == [4, 4]
