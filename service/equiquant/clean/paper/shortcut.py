"""The paper's shortcut (Van Hulle 1996, section 3): exact for Gaussians, and rough for anything else."""

import numpy as np

from equiquant.clean.curves import from_curve, median, tail_heavy_levels
from equiquant.distribution import Distribution

LEVELS = tail_heavy_levels(512)


def shortcut(observed: Distribution, noise: Distribution) -> Distribution:
    """Subtract the noise's spread from the observed one in quadrature, level by level, about the medians."""
    y, z = (channel.quantiles(LEVELS) - median(channel) for channel in (observed, noise))
    remainder = np.sqrt(np.maximum(0, abs(y) - abs(z))) * np.sqrt(abs(y) + abs(z))  # Squares could overflow.
    values = np.sort(median(observed) - median(noise) + np.sign(y) * remainder)
    return from_curve(values, LEVELS, min(observed.count, noise.count))
