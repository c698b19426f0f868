"""The paper's shortcut (Van Hulle 1996, section 3): exact for Gaussians, and rough for anything else."""

import numpy as np

from equiquant.distribution import Distribution

LEVELS = (1 - np.cos(np.linspace(0, np.pi, 513))) / 2


def shortcut(observed: Distribution, noise: Distribution) -> Distribution:
    """Subtract the noise's spread from the observed one in quadrature, level by level, about the medians."""
    y, z = observed.quantiles(LEVELS), noise.quantiles(LEVELS)
    middle = len(LEVELS) // 2
    centre, y, z = y[middle] - z[middle], y - y[middle], z - z[middle]
    values = np.sort(centre + np.sign(y) * np.sqrt(np.maximum(0, y**2 - z**2)))
    knots = np.unique(values)
    return Distribution(knots, LEVELS[values.searchsorted(knots)], LEVELS[values.searchsorted(knots, "right") - 1])
