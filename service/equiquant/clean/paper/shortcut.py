"""The paper's shortcut (Van Hulle 1996, section 3): exact for Gaussians, and rough for anything else.

The variances of independent terms add. The shortcut treats each quantile's distance from the median as if it were a
standard deviation. With y and z those distances in the observed channel and in the noise, the clean one is

    x = sign(y) sqrt(max(0, y^2 - z^2))                                                               (1)
"""

import numpy as np

from equiquant.clean.curves import from_curve, median, tail_heavy_levels
from equiquant.distribution import Distribution

# About as many as a sketch has knots.
LEVELS = tail_heavy_levels(512)


def shortcut(observed: Distribution, noise: Distribution) -> Distribution:
    """The clean distribution by eq. 1."""
    y = observed.quantiles(LEVELS) - median(observed)
    z = noise.quantiles(LEVELS) - median(noise)
    x = np.sign(y) * (np.sqrt(np.maximum(0, abs(y) - abs(z))) * np.sqrt(abs(y) + abs(z)))  # Squares could overflow.
    values = np.sort(median(observed) - median(noise) + x)
    return from_curve(values, LEVELS, min(observed.count, noise.count))
