import numba
import numpy as np

from equiquant.simd.exponential import exp, half_to_the
from equiquant.simd.lanes import LANES, load, store


def test_exp_agrees_with_numpy():
    x = np.r_[np.linspace(-700, 700, 10_001), 0.0, 1e-300, np.log(2) / 2]
    found = numba.njit(lambda x: [exp(value) for value in x])(x)
    np.testing.assert_allclose(found, np.exp(x), rtol=2e-13)


def test_half_to_the_agrees_with_numpy_until_it_is_negligible():
    @numba.njit
    def in_place(x):
        for run in range(len(x) // LANES):
            store(x, run, half_to_the(load(x, run), 60))

    x = np.r_[np.linspace(0, 200, 64 * LANES - 2), np.inf, np.nan].astype(np.float32)
    expected = np.where(x < 60, np.exp2(-x.astype(float)), 0)
    in_place(x)
    np.testing.assert_allclose(x, expected, rtol=2e-4)
