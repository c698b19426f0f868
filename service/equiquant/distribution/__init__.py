"""A distribution on a line, as a sketch sees it or a deconvolution infers it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equiquant.distribution.kernels import blend, cdf_of, fraction, last_at_most, quantiles_of
from equiquant.distribution.picture import picture_of
from equiquant.distribution.voids import without_voids
from equiquant_api import distribution as plain
from equiquant_api.arrays import Floats

__all__ = ["PROBE_LEVELS", "Distribution", "blend", "fraction", "last_at_most", "quantiles_of", "without_voids"]

# The levels at which a sketch measures its own error: the median, the quartiles, and two in each tail.
PROBE_LEVELS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])


@dataclass(frozen=True, eq=False)
class Distribution(plain.Distribution):
    """The library's distribution. It knows its own error, and interpolates with kernels, for a solve's sake."""

    count: float = np.inf
    covariance: Floats | None = None
    """Of the errors in the shares at `PROBE_LEVELS`, measured along the stream, so that correlation is in it."""

    @cached_property
    def picture(self) -> plain.Picture:
        return picture_of(self)

    def _shares_at(self, x: Floats) -> Floats:
        return cdf_of(self.knots, self.ranks, x)

    def _values_at(self, levels: Floats) -> Floats:
        return quantiles_of(self.knots, self.ranks, levels)
