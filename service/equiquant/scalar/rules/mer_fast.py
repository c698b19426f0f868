"""The paper's fast rule: every weight steps after every sample, and they settle about N times sooner."""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.rules.stepping import Stepping
from equiquant_api.arrays import Floats


@kernel()
def _step(weights: Floats, samples: Floats, rate: float) -> None:
    """Eq. 12. Its sums over the cells above and below w_i are 1 on the sample's side, and 2 for an overload cell."""
    w, n = weights, len(weights)
    rise, fall = np.empty(n), np.empty(n)
    for i in range(n):
        rise[i], fall[i] = rate / (n - i), rate / (i + 1)
    for v in samples:
        under, over = 1.0 + (v < w[0]), 1.0 + (v >= w[n - 1])
        for i in range(n):
            up, down = over * rise[i], -under * fall[i]
            w[i] += down if v < w[i] else up


class MerFast(Stepping):
    step = staticmethod(_step)
