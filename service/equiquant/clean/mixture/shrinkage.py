"""How much of a component's measured covariance to believe.

Both functions take the eigenvalues of each component's covariance, in units of the blur and with the blur taken out,
and its count of rows. They return the variances to keep, and how many free parameters each covariance then has.
"""

from collections.abc import Callable

import numpy as np

from equiquant_api.arrays import Floats

Shrinkage = Callable[[Floats, Floats], tuple[Floats, Floats]]

# A signal keeps at least this many standard errors of the blur's variance. A narrower one cannot be told from it, and
# a component without any width could not be cut into cells.
LEAST_WIDTH = 0.5
# The largest of a few chance variances often passes the edge that holds for many, and would make a round cluster long.
EDGE_MARGIN = 1.0  # So this is added to the root of the count of dimensions.
ROWS_PER_AXIS = 4  # With fewer, a direction of the noise may be flat only because no row has moved along it.


def of_signal(excess: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Keep the directions that stand out from chance, and spread the remaining variance evenly.

    With g = dim / count, chance alone gives an excess of up to g + 2 sqrt(g) (Marchenko and Pastur). A true variance v
    appears as v + g + g / v, along a direction that is somewhat off, and v - g / v is kept.
    """
    dim = excess.shape[1]
    ratios = (np.sqrt(dim) + EDGE_MARGIN) ** 2 / counts[:, None]
    spikes = np.sqrt(((excess - ratios).clip(0) ** 2 - 4 * ratios).clip(0))
    remainder = (excess - spikes).mean(axis=1)
    least = LEAST_WIDTH * np.sqrt(2 / (dim * counts))
    ranks = np.count_nonzero(spikes, axis=1)
    return spikes + np.maximum(remainder, least)[:, None], 1 + ranks * dim - ranks * (ranks - 1) / 2


def of_noise(excess: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Pull the variances towards their mean, by the share of their scatter that is chance (Ledoit and Wolf).

    Directions in which the noise does not vary stay so, if there are enough rows to tell.
    """
    varies = (excess > 0) | (counts < ROWS_PER_AXIS * excess.shape[1])[:, None]
    ranks = np.count_nonzero(varies, axis=1)
    variances = excess.clip(0)
    totals = variances.sum(axis=1)
    gaps = np.where(varies, variances - (totals / ranks.clip(1))[:, None], 0)
    chance = (totals**2 + (variances**2).sum(axis=1)) / counts
    scatter = (gaps**2).sum(axis=1)
    pull = np.divide(chance, scatter, out=np.ones(len(counts)), where=scatter > chance)
    return variances - pull[:, None] * gaps, 1 + (1 - pull) * (ranks * (ranks + 1) / 2 - 1)
