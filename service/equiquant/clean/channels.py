"""A column's two channels, as every method takes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from equiquant.clean.curves import Bounds, clipped
from equiquant.clean.grid import Grids, find_grids
from equiquant.distribution import Distribution

# The noise reaches its quantile at this level so often that a clean value of some 60 samples would have met it.
COMMON_NOISE = 0.05


@dataclass(frozen=True)
class Channels:
    """The observed and noise distributions, and what is known of the clean signal beforehand."""

    observed: Distribution
    noise: Distribution
    bounds: Bounds
    grids: Grids | None = None
    """Set if the data lies on a grid. The channels then lie exactly on theirs."""

    @classmethod
    def of(cls, observed: Distribution, noise: Distribution, bounds: Bounds) -> Self:
        grids = find_grids(observed, noise)
        if grids is None:
            return cls(observed, noise, bounds)
        low, high = grids.clean.within(bounds)
        if low >= high:  # The bounds leave the signal no two values, so it is finer than the data's grid.
            return cls(observed, noise, bounds)
        return cls(grids.observed.rounded(observed), grids.noise.rounded(noise), bounds, grids)

    @cached_property
    def support(self) -> Bounds:
        """The least and the greatest value that a clean distribution may have.

        On a grid, a trace of mass on a value that cannot be, such as -1 photons, would get a cell to itself. So the
        support ends where a clean value plus a common value of the noise would pass all that was observed.
        """
        if not self.grids:
            return self.bounds
        low, high = self.grids.clean.within(self.bounds)
        least, greatest = self.observed.knots[[0, -1]] - self.noise.quantiles([COMMON_NOISE, 1 - COMMON_NOISE])
        least, greatest = max(low, float(least)), min(high, float(greatest))
        return (least, greatest) if least < greatest else (low, high)

    @property
    def has_constant_noise(self) -> bool:
        return len(self.noise.knots) == 1

    def admissible(self, clean: Distribution) -> Distribution:
        """Move an estimate's mass to where a clean value can be: within the bounds, and on the grid."""
        clean = clipped(clean, self.support)
        return self.grids.clean.rounded(clean) if self.grids else clean
