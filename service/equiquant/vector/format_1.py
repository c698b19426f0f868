"""Rows that stand in for a channel's sample in a snapshot of format 1, which kept only moments and a window of rows.

The moments were one float64 array of shape (dim + 2, dim): the covariance, then the mean, then a row that started with
the weight of the rows. Above `MAX_DIM` dimensions its shape was (0, 0).
"""

import math

import numpy as np
from scipy.special import chdtrc

from equiquant import snapshot
from equiquant.clean.mixture.centring import Centred, in_units
from equiquant.clean.mixture.gaussians import with_eigenvalues
from equiquant.clean.mixture.threads import one_thread
from equiquant_api.arrays import Floats

MAX_DIM = 512
LARGEST_MOMENT = 1e290
CHANCE = 1e-3
FLAT = 1e-12  # A direction with less of the largest variance holds only rounding.


@one_thread()
def stand_ins(arrays: snapshot.Arrays, window: Floats, most: int) -> Floats:
    """Up to `most` rows for those before the window, with the stored mean and covariance, and the window's shape.

    They are the window's rows, drawn again and blurred as for a kernel estimate of their density. Both channels are
    blurred in proportion to their covariances, so the difference of the two is the clean signal, blurred likewise.
    """
    dim = window.shape[1]
    if dim > MAX_DIM:
        return window[:0]
    moments = arrays.take("moments", np.float64, dim + 2, dim)
    covariance = moments[:dim]
    mean = moments[dim]
    weight = moments[dim + 1, 0]
    snapshot.require(np.abs(moments).max() < LARGEST_MOMENT and weight >= 1, "the covariance is out of range")
    count = int(min(weight - len(window), most))
    if count <= dim:
        return window[:0]

    random = np.random.default_rng(0)
    centred = Centred.of(window)
    shape = _white(in_units(centred.offsets[centred.usual], centred.spreads))
    # Scott's rule, as a share of the variance. What chance gave a Gaussian window must not be copied many times.
    blur = 1.0 if _is_gaussian(shape) else len(window) ** (-2 / (dim + 4))
    rows = math.sqrt(1 - blur) * random.choice(shape, count) + math.sqrt(blur) * random.standard_normal((count, dim))

    deviations = np.sqrt(np.abs(covariance.diagonal()))
    correlations = in_units(in_units(covariance, deviations).T, deviations)
    root = with_eigenvalues(correlations, lambda variances: np.sqrt(variances.clip(0)))
    return np.asarray(mean + _white(rows) @ root * deviations)


def _is_gaussian(white: Floats) -> bool:
    """Whether neither the rows' skewness (Mori, Rohatgi and Szekely) nor their kurtosis (Mardia) is significant."""
    count = len(white)
    squares = np.sum(white**2, axis=1)
    rank = squares.mean()
    if not rank:
        return True
    skewness = np.sum((squares @ white) ** 2) / (2 * (rank + 2) * count)
    kurtosis = count * (np.mean(squares**2) - rank * (rank + 2)) ** 2 / (8 * rank * (rank + 2))
    return bool(chdtrc(rank + 1, skewness + kurtosis) > CHANCE)  # For a Gaussian, each is chi-squared.


def _white(rows: Floats) -> Floats:
    """The rows with a mean of zero, and a variance of one along every direction in which they vary."""
    offsets = rows - rows.mean(axis=0)
    offsets = in_units(offsets, offsets.std(axis=0))

    def inverse_roots(variances: Floats) -> Floats:
        return np.asarray(np.where(variances > FLAT * variances[-1], variances, np.inf) ** -0.5)

    return offsets @ with_eigenvalues(offsets.T @ offsets / len(offsets), inverse_roots)
