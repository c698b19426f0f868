"""Spreads values that lie on a grid, such as counts, evenly over its steps.

That adds the same noise to both channels, so it leaves the signal as it is. Without it, the components would be spent
on a few of the grid's points, and explain the others badly.
"""

from typing import NamedTuple

import numpy as np

from equiquant.clean.mixture.centring import Centred, in_units, probe
from equiquant_api.arrays import Floats

FINEST_STEP = 0.2  # In standard deviations of the noise. The narrowest component smooths over a finer grid.


class Dither(NamedTuple):
    steps: Floats
    """Of each column's grid, and zero where there is none."""
    real_shares: Floats
    """How much of each column's variance is the noise's own, once the noise is dithered."""

    @classmethod
    def of(cls, observed: Centred, noise: Centred, units: Floats) -> "Dither":
        """For columns whose noise has about these standard deviations."""
        noise_steps = _least_gaps(noise.offsets)
        steps = np.minimum(_least_gaps(observed.offsets), noise_steps)
        steps = np.where(np.isfinite(noise_steps) & (steps > FINEST_STEP * units), steps, 0)
        if not steps.any():
            return cls(steps, np.ones(len(steps)))
        variances = in_units(noise.offsets, steps).var(axis=0)
        return cls(steps, np.where(steps > 0, variances / (variances + 1 / 12), 1))

    def added(self, observed: Centred, noise: Centred) -> list[Floats]:
        """Each channel's offsets, with the dither."""
        offsets = [observed.offsets, noise.offsets]
        if not self.steps.any():
            return offsets
        random = np.random.default_rng(0)
        return [rows + self.steps * random.uniform(-0.5, 0.5, rows.shape) for rows in offsets]


def _least_gaps(rows: Floats) -> Floats:
    """Between two different values of each column. Infinite for a constant one."""
    gaps = np.diff(np.sort(probe(rows), axis=0), axis=0)
    return np.asarray(gaps.min(axis=0, where=gaps > 0, initial=np.inf))
