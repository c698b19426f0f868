"""A distribution on a line, as a lattice sees it or a deconvolution infers it."""

from dataclasses import dataclass

import numpy as np

from equiquant_protos.arrays import Floats

PROBE_LEVELS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])


@dataclass(frozen=True, eq=False)
class Distribution:
    """Masses on `knots`, and spread evenly between them. The methods take and give float64 arrays of any shape."""

    knots: Floats
    """Strictly increasing, from the least value to the greatest."""
    below: Floats
    """The share under each knot; the first is 0."""
    upto: Floats
    """The share under or on each knot; the last is 1."""
    count: float = np.inf
    """How many samples of equal weight would hold as much information, were they independent."""
    covariance: Floats | None = None
    """Of the errors in the shares at `PROBE_LEVELS`, measured along the stream, so that correlation is in it."""

    def cdf(self, x: Floats) -> Floats:
        """The share at or under each x."""
        left = np.maximum(np.searchsorted(self.knots, x, "right") - 1, 0)
        inside = self.upto[left] + self.density(x) * (np.minimum(x, self.knots[-1]) - self.knots[left]).clip(0)
        return np.where(x < self.knots[0], 0, inside)

    def quantiles(self, levels: Floats) -> Floats:
        ranks = np.column_stack([self.below, self.upto]).ravel()
        return np.asarray(np.interp(levels, ranks, self.knots.repeat(2)))

    def density(self, x: Floats) -> Floats:
        slopes = np.r_[0, (self.below[1:] - self.upto[:-1]) / np.diff(self.knots), 0]
        return np.asarray(slopes[np.searchsorted(self.knots, x, "right")])
