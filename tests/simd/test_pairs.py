"""Sums of products of int16 pairs against their plain twin in numpy."""

import numba
import numpy as np

from equiquant.simd.lanes import LANES, runs, store
from equiquant.simd.pairs import add_products, as_lanes, no_sums


def test_each_lane_sums_the_products_of_its_own_pairs():
    @numba.njit
    def dot(tiles, factors, result):
        sums = no_sums()
        for pair in range(len(factors)):
            sums = add_products(sums, tiles, pair, factors, pair)
        store(result, 0, as_lanes(sums))

    tiles = np.random.default_rng(0).integers(-32_767, 32_768, (3, LANES, 2), dtype=np.int16)
    factors = np.array([[32_767, -5], [-20_000, 1], [7, 9_000]], np.int16)
    result = runs(1)
    dot(tiles, factors, result)
    np.testing.assert_array_equal(result, np.einsum("plk,pk->l", tiles, factors, dtype=np.int64).astype(np.float32))
