"""How much each difference between the observed and the predicted bins should count.

Both channels are samples. The observed one errs by counting. The noise's errors reach the bins blurred by the clean
signal, through the response matrix B of the noise's cells. So the differences have the covariance

    C = diag(s / m) + B' diag(w / n) B + UNSHARED (1 + n / m) D D'                                    (1)

where s are the bins' shares, w those of the noise's cells, m and n the channels' counts, and D the noise's broad
errors in the bins. The first two terms grow with the channels' fine correlation. With C = L L', to whiten is to
multiply by L^-1.

A chi-square is too lenient where a fit leaves a bin nearly empty. If the part u of a bin's k samples is missing,
Poisson's deviance exceeds the chi-square by

    k (-2 log(1 - u) - 2 u - u^2)                                                                     (2)
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import ranks_of, tail_heavy_levels
from equiquant.clean.matrices import cholesky, gram, whiten
from equiquant.clean.sampling import Sampling
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined_sum
from equiquant_api.arrays import Floats

# The noise's cells. They are half as many again as the bins, so that each bin sees several.
NOISE_LEVELS = tail_heavy_levels(96)
NOISE_SHARES = np.diff(NOISE_LEVELS)
# Where pauses alternate with the signal, most of the noise's broad errors are common to the channels, and cancel.
UNSHARED = 0.05
# The most that u can be in eq. 2, so that the charge for an empty bin is finite.
MOST_MISSING = 0.99
# Stands in for the share of a bin that has no samples, so that u is defined.
LEAST_SHARE = 1e-12


class BinErrors(NamedTuple):
    """What eq. 2 needs."""

    shares: Floats
    factor: Floats
    """L."""
    independent_samples: Floats
    """k for each bin."""


class Weighting:
    """Eq. 1 for bins with these `shares`. `blur` is B, with a row for each cell between `NOISE_LEVELS`.

    Attributes:
        whitener: L^-1, which recombines the bins so that their errors are independent and of size 1.
    """

    def __init__(self, of_observed: Sampling, of_noise: Sampling, shares: Floats, blur: Floats) -> None:
        self._of_observed = of_observed
        self._of_noise = of_noise
        self._blur = blur
        m, n = of_observed.count, of_noise.count

        # A signal that wanders is still the signal, so the observed channel counts as no worse than the noise.
        inflation = min(of_observed.fine_inflation, of_noise.fine_inflation)
        counting = np.maximum(shares, 1 / m) * (inflation / m)
        # Correlation in the noise errs twice: in the pauses, and under the signal.
        noise_variance = of_noise.fine_inflation / n + (of_noise.fine_inflation - 1) / m
        from_noise = blur.T * np.sqrt(noise_variance * NOISE_SHARES)
        if of_noise.has_broad_errors:
            broad = self._blurred(of_noise.broad_errors(NOISE_LEVELS)) * math.sqrt(UNSHARED * (1 + n / m))
            from_noise = np.hstack([from_noise, broad])
        self.errors, self.whitener = _factorise(shares, counting, np.ascontiguousarray(from_noise))

    @cached_property
    def slow_errors(self) -> Floats:
        """In columns, whitened: the observed broad errors and the noise's wander. Intervals allow for all of these."""
        observed_errors = np.diff(self._of_observed.broad_errors(ranks_of(self.errors.shares)), axis=0)
        noise_wander = self._blurred(self._of_noise.wander(NOISE_LEVELS))
        return self.whitener @ np.hstack([observed_errors, noise_wander])

    def _blurred(self, errors: Floats) -> Floats:
        """Columns of errors at the noise's levels, as errors in the bins."""
        return np.asarray(self._blur.T @ (errors[1:] - errors[:-1]))


@kernel()
def _factorise(shares: Floats, counting: Floats, from_noise: Floats) -> tuple[BinErrors, Floats]:
    """L and L^-1. `counting` is the first term of eq. 1, and the others are `from_noise` times its transpose."""
    covariance = gram(from_noise)
    identity = np.zeros(covariance.shape)
    independent_samples = np.empty(len(shares))
    for b in range(len(shares)):
        covariance[b, b] += counting[b]
        identity[b, b] = 1
        independent_samples[b] = shares[b] ** 2 / covariance[b, b]
    factor = cholesky(covariance)
    return BinErrors(shares, factor, independent_samples), whiten(factor, identity)


@inlined_sum
def poisson_excess(residuals: Floats, errors: BinErrors) -> float:
    """Eq. 2, summed over the bins, for these whitened residuals."""
    excess = 0.0
    for b in range(len(residuals)):
        shortfall = 0.0
        for other in range(b + 1):
            shortfall += errors.factor[b, other] * residuals[other]
        if shortfall > 0:
            missing = min(shortfall / max(errors.shares[b], LEAST_SHARE), MOST_MISSING)
            excess += errors.independent_samples[b] * (-2 * math.log1p(-missing) - 2 * missing - missing**2)
    return excess
