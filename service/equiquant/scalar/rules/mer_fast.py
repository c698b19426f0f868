"""The paper's fast rule: every weight steps after every sample, and they settle about N times sooner.

    w_i += rate * (active(cells above w_i) / (N + 1 - i) - active(cells below w_i) / i)      for i = 1 to N

This is eq. 12. One cell is active, so each sum is 0 on one side of w_i and that cell's weight on the other.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.rules.stepping import OUTER_CELL, Stepping
from equiquant_api.arrays import Floats


@kernel()
def _step(weights: Floats, samples: Floats, rate: float) -> None:
    w = weights
    n = len(w)
    rise, fall = np.empty(n), np.empty(n)
    for i in range(n):
        rise[i] = rate / (n - i)
        fall[i] = rate / (i + 1)
    for v in samples:
        below = OUTER_CELL if v < w[0] else 1.0
        above = OUTER_CELL if v >= w[n - 1] else 1.0
        for i in range(n):
            up, down = above * rise[i], -below * fall[i]  # Both are computed, so that the loop has no branch.
            w[i] += down if v < w[i] else up


class MerFast(Stepping):
    step = staticmethod(_step)
