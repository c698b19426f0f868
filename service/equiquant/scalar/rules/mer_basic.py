"""The paper's basic rule: only the two weights that bound the sample's cell step towards it.

    w_i += rate * (active(cell below w_i) + active(cell above w_i)) * sign(v - w_i)

This is eq. 11 in the form of eq. 2, which also holds while the weights are out of order and their cells overlap.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.rules.stepping import OUTER_CELL, Stepping
from equiquant_api.arrays import Floats


@kernel()
def _step(weights: Floats, samples: Floats, rate: float) -> None:
    w = weights
    n = len(w)
    active = np.empty(n + 1)
    for v in samples:
        active[0] = OUTER_CELL if v < w[0] else 0.0
        active[n] = OUTER_CELL if v >= w[n - 1] else 0.0
        for k in range(n - 1):
            active[k + 1] = (v < w[k]) != (v < w[k + 1])
        for i in range(n):
            w[i] += (active[i] + active[i + 1]) * (-rate if v < w[i] else rate)


class MerBasic(Stepping):
    step = staticmethod(_step)
