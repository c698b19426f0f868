"""The unit of a sketch's masses, which is about one row, whatever the scale of the rows' weights.

A sketch's limits are counted in rows: how many deserve a knot, how little is forgotten. So it keeps `log_weight`, the
base 2 logarithm of its rows' mean weight, and a mass of 1 stands for the power of two that is nearest to that mean.
Changing the unit then rounds nothing, and no weight can overflow a sum. Without weights, `log_weight` is 0.
"""

import math
from typing import Any

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import total_of
from equiquant.simd.inlining import spliced
from equiquant_api.arrays import Floats

# No mean of finite, positive floats has a logarithm beyond this.
MOST_LOG_WEIGHT = 2048


@kernel()
def align(masses: Floats, header: Any, time: float, log_weight: float, mass: float, half_life: float) -> float:
    """Bring a sketch and an addition to one time and one unit. Returns the factor for the addition's masses.

    The addition has this `mass`, in the unit of its own `log_weight`, at this time. A sketch fades only when it gets
    samples, so age alone can neither empty it nor underflow.
    """
    if not header.size:
        header.time = time
        header.log_weight = log_weight
        return 1.0
    is_weighted = header.log_weight != 0 or log_weight != 0
    if half_life == np.inf and not is_weighted:
        return 1.0

    used = masses[: 2 * int(header.size)]
    newest = max(time, header.time)
    our_age = (newest - header.time) / half_life
    their_age = (newest - time) / half_life
    mean = _joint_mean(total_of(used), header.log_weight, our_age, mass, log_weight, their_age) if is_weighted else 0.0

    factor = math.exp2(np.rint(header.log_weight) - np.rint(mean) - our_age)
    if factor != 1:
        for i in range(len(used)):
            used[i] *= factor
        header.squares = header.squares * factor * factor
    header.time = newest
    header.log_weight = mean
    return math.exp2(np.rint(log_weight) - np.rint(mean) - their_age)


@spliced
def _joint_mean(
    our_mass: float, our_log: float, our_age: float, their_mass: float, their_log: float, their_age: float
) -> float:
    """The `log_weight` of two masses together. Ages are in half-lives, and an old row counts as part of a row."""
    our_rows = our_mass * math.exp2(np.rint(our_log) - our_log)
    their_rows = their_mass * math.exp2(np.rint(their_log) - their_log)
    rows = our_rows * math.exp2(-our_age) + their_rows * math.exp2(-their_age)
    heavier = max(our_log - our_age, their_log - their_age)
    weight = our_rows * math.exp2(our_log - our_age - heavier) + their_rows * math.exp2(their_log - their_age - heavier)
    # Rows that are old but still the heavier must not shrink to where they would be forgotten.
    return heavier + min(math.log2(weight / rows), 0.0)
