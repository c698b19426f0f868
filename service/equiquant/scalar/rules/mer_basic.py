"""The paper's basic rule: only the two weights that bound the sample's cell step towards it."""

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.rules.stepping import Stepping
from equiquant_api.arrays import Floats


@kernel()
def _step(weights: Floats, samples: Floats, rate: float) -> None:
    """Eq. 11, in the form of eq. 2, which also holds while the lattice is tangled and its cells overlap."""
    w, n = weights, len(weights)
    active = np.empty(n + 1)
    for v in samples:
        # An overload cell has one vertex, so eq. 1 counts it twice.
        active[0], active[n] = 2.0 * (v < w[0]), 2.0 * (v >= w[n - 1])
        for k in range(n - 1):
            active[k + 1] = (v < w[k]) != (v < w[k + 1])
        for i in range(n):
            w[i] += (active[i] + active[i + 1]) * (-rate if v < w[i] else rate)


class MerBasic(Stepping):
    step = staticmethod(_step)
