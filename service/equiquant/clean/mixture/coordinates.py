"""Coordinates in which the noise is white, and the few axes among them along which a mixture is fitted."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from equiquant.clean.mixture.centring import FARTHEST, Centred, in_units, probe
from equiquant.clean.mixture.spectrum import Spectrum
from equiquant_api.arrays import Floats

# Where there is no noise, something else must set the scale.
LEAST_UNIT = 1e-4  # Of an observed column's spread.
LEAST_VARIANCE = 1e-4  # Along any direction, in the columns' units.
MOST_AXES = 64
CORE = 9.0  # In median sizes of a column's offsets. For a Gaussian that is six standard deviations.
FEWEST_CORE_ROWS = 128  # With fewer, one median of many columns may be small by chance.
ROWS_PER_AXIS = 8


@dataclass(frozen=True, eq=False)
class Whitening:
    """A linear map of offsets, after which the noise's core has unit variance in each direction in which it varies."""

    units: Floats
    """Each column's scale. Zero for one that is constant in both channels."""
    inward: Spectrum
    outward: Spectrum

    @classmethod
    def of(cls, observed: Centred, noise: Centred, chosen: slice) -> Self:
        """From the chosen rows of the noise."""
        usual = _drawn_in(noise.offsets[chosen][noise.usual[chosen]])
        units = np.maximum(_deviations(usual, noise.spreads), LEAST_UNIT * observed.spreads)
        units = np.where(units > 0, units, noise.spreads)
        spectrum = Spectrum.of(in_units(usual, units))
        deviations = np.sqrt(spectrum.values.clip(LEAST_VARIANCE))
        rest = max(spectrum.rest, LEAST_VARIANCE) ** 0.5
        return cls(units, Spectrum(spectrum.axes, 1 / deviations, 1 / rest), Spectrum(spectrum.axes, deviations, rest))

    def whiten(self, offsets: Floats) -> Floats:
        return (in_units(offsets, self.units) @ self.inward).clip(-FARTHEST, FARTHEST)

    def restore(self, white: Floats) -> Floats:
        return (white @ self.outward) * self.units


def _drawn_in(offsets: Floats) -> Floats:
    """The rows, each shortened to lie within the core of every column.

    The variance of a heavy tail says nothing of the other rows, and no detail far below the unit is fitted.
    """
    some = probe(offsets)
    if len(some) < FEWEST_CORE_ROWS:
        return offsets
    lower, upper = np.quantile(some, [0.25, 0.75], axis=0, method="lower")
    # A column that mostly repeats one value has no core to measure.
    sizes = np.where(upper > lower, np.quantile(np.abs(some), 0.5, axis=0, method="lower"), 0)
    excess = np.abs(in_units(offsets, sizes)).max(axis=1) / CORE
    return np.asarray(offsets / excess.clip(1)[:, None])


def _deviations(offsets: Floats, spreads: Floats) -> Floats:
    """Each column's standard deviation, pulled towards the others' by as much as chance explains (James and Stein)."""
    deviations = np.sqrt(np.mean(in_units(offsets, spreads) ** 2, axis=0)) * spreads
    varies = deviations > 0
    if varies.sum() > 3:
        logarithms = np.log(deviations[varies])
        gaps = logarithms - logarithms.mean()
        chance = (len(gaps) - 3) / (2 * len(offsets))  # The logarithm of each has the variance 1 / 2n.
        deviations[varies] *= np.exp(-gaps * chance / max(gaps @ gaps, chance))
    return np.asarray(deviations)


class Elsewhere(NamedTuple):
    """A Gaussian signal in Gaussian noise, as matrices that are zero along a subspace's axes."""

    signal_deviations: Spectrum
    noise_shares: Spectrum
    """Of the observed variance. This is Wiener's filter for the noise."""
    precisions: Spectrum
    """Of the observed rows."""


@dataclass(frozen=True, eq=False)
class Subspace:
    """The white axes that the mixtures describe. Along all other directions, signal and noise are taken as Gaussian."""

    axes: Floats
    """(dim, count), orthonormal."""
    others: Elsewhere | None
    """None where the axes are all that there are."""

    @classmethod
    def of(cls, observed: Floats, noise: Floats) -> Self:
        """For white rows of each channel, whose mean is about zero."""
        count, dim = observed.shape
        if dim <= MOST_AXES and dim * ROWS_PER_AXIS <= count:
            return cls(np.eye(dim), None)
        spectrum = Spectrum.of(observed)
        axes = spectrum.axes
        # An imperfect whitening leaves the noise wider along some axes than along others, so it is measured too.
        noise_spectrum = Spectrum.along(axes, noise)
        totals = np.append(spectrum.values, spectrum.rest)
        noises = np.append(noise_spectrum.values, noise_spectrum.rest).clip(max=totals)
        # An axis is found well only if it stands out, from the noise and from most others, by more than chance.
        typical = spectrum.rest if 2 * axes.shape[1] < dim else np.median(spectrum.values)
        clear = np.count_nonzero(totals > (1 + np.sqrt(dim / count)) * noises.clip(typical))
        leading = max(min(int(clear), MOST_AXES, count // ROWS_PER_AXIS), 1)
        deviations = np.sqrt(totals - noises)
        precisions = 1 / totals.clip(LEAST_VARIANCE)
        precisions[:leading] = deviations[:leading] = 0
        matrices = (Spectrum(axes, values[:-1], values[-1]) for values in (deviations, noises * precisions, precisions))
        return cls(axes[:, :leading].copy(), Elsewhere(*matrices))
