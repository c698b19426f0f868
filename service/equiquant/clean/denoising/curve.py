"""The curve that takes a noisy value y to an estimate of its clean value.

If the fit were certain, the best estimate would be its posterior mean m(y). Write that as the sample, less the noise's
mean, less a correction:

    c(y) = y - mean(z) - m(y)                                                                         (1)

Without the correction the signal is whole and so is the noise, which does no harm. So two doubts scale it down.

The noise under the signal may be weaker than the noise channel says. If the noise is worth n independent samples in its
channel and m under the signal, then at k standard errors its variance may be only this part of what was measured:

    least(k) = exp(-k sqrt(2 / n + 2 / m))                                                            (2)

By Tweedie's formula the right correction is in proportion to the noise's variance, and a correction does harm once it
is over twice the right one. So it is multiplied by

    trust = min(1, 2 least(TRUST_ERRORS))                                                             (3)

And the signal may do what it has not done yet: get louder, or give a rare pulse. The fit gives y the density p(y). If
such a surprise has the prior odds `doubt` and the density q(y), then the chance that the fit explains a sample is

    familiar(y) = p(y) / (p(y) + doubt q(y))                                                          (4)

This is near 1 where samples are common, and falls to 0 past all that the fit and the noise can reach. The estimate is

    x(y) = y - mean(z) - trust familiar(y) c(y)                                                       (5)
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.clean.channels import Channels
from equiquant.clean.convolution import response_matrix, serial_dot
from equiquant.clean.curves import (
    distinct,
    edges_at,
    median,
    midpoints,
    shares,
    spread,
    standard_deviation,
    tail_heavy_levels,
    to_curve,
)
from equiquant.clean.denoising.denoiser import SEGMENTS, Table
from equiquant.clean.sampling import Sampling, useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# In eq. 3. With fewer standard errors, an ECG was harmed under baseline wander that had weakened since its recording.
TRUST_ERRORS = 2.0
# In `silent_gain`. A gain cannot be negative, so its mean lies about this many standard errors above a measured 0.
SILENT_ERRORS = 0.5
# Tweedie's formula is for the bulk of the noise. An impulse of more than this many spreads is one at any noise level.
BULK_SPREADS = 4.0
# In eq. 4, `doubt` is the greatest of these odds that would add under this part to the squared error of a true fit.
DOUBTS = np.geomspace(1e-6, 0.3, 23)
DOUBT_COST = 0.002
# A signal that wanders may well do something new. So `doubt` is at least this over the number of independent samples
# that the observed channel is worth, up to a limit. Speech reaches the limit, which keeps a talker who gets 10 dB
# louder under clattering dishes within 1 dB, and gives up about half a decibel if the talker does not.
WANDER_DOUBT = 15.0
MOST_WANDER_DOUBT = 0.1
# A surprise is the observed signal made louder by one of these factors: 12 or 18 dB.
LOUDER = (4, 8)

# The curve has a node in each bin. Between these levels, bins of equal share are joined by bins of equal width, since
# the curve bends most in the valleys between modes.
BULK = (0.002, 0.998)
EQUAL_SHARE_LEVELS = tail_heavy_levels(24)[1:-1]
# Beyond them this many edges a side lie ever further apart. The rest of the table's segments go to equal widths.
TAIL_EDGES = 12
EQUAL_WIDTH_EDGES = SEGMENTS - len(EQUAL_SHARE_LEVELS) - 2 * TAIL_EDGES - 2
# Outside these levels the curve never falls. Inside it may: under two-valued noise the best curve is a sawtooth.
UNFOLDED = (0.01, 0.99)
# A share under this is rounding error.
NEVER = 1e-12
# The noise's mean is taken over these quantiles, so that one glitch does not shift every sample.
MEAN_LEVELS = (np.arange(1000) + 0.5) / 1000


class Bins(NamedTuple):
    """What a model expects in each bin of the noisy value."""

    shares: Floats
    noisy: Floats
    """The mean noisy value."""
    clean: Floats
    """The mean clean value."""


def passing_curve(noise: Distribution) -> Table:
    """For a column that no model explains: the sample, less the noise's mean."""
    return Table.line(-_typical_mean(noise), slope=1.0)


def fitted_curve(channels: Channels, clean: Distribution) -> Table:
    """For a column whose clean distribution is known: eq. 5."""
    observed, noise = channels.observed, channels.noise
    if not standard_deviation(noise):
        return passing_curve(noise)
    edges = _edges(channels)
    bins = _expect(clean, noise, edges)
    corrections = bins.noisy - _typical_mean(noise) - bins.clean
    bulk = BULK_SPREADS * spread(noise)
    trust = min(1, 2 * _least_noise(observed, noise, TRUST_ERRORS))
    trusted = corrections - (1 - trust) * corrections.clip(-bulk, bulk)
    surprises = _surprises(observed, edges)
    doubt = _affordable_doubt(channels, clean, bins, corrections, surprises)
    return _table(channels, edges, bins, trusted, doubt * surprises)


def silent_curve(channels: Channels) -> Table:
    """For a column with no detectable signal: a line of slope `silent_gain`, as far as the noise explains a sample."""
    observed, noise = channels.observed, channels.noise
    if not (standard_deviation(observed) and standard_deviation(noise)):
        return passing_curve(noise)
    edges = _edges(channels)
    offset = _typical_mean(observed) - _typical_mean(noise)
    constant = Distribution(np.array([offset]), np.zeros(1), np.ones(1))
    bins = _expect(constant, noise, edges)
    corrections = (1 - silent_gain(observed, noise)) * (bins.noisy - _typical_mean(observed))
    return _table(channels, edges, bins, corrections, _least_doubt(observed, noise) * _surprises(observed, edges))


def silent_gain(observed: Distribution, noise: Distribution) -> float:
    """Wiener's gain for the strongest signal that may have gone undetected."""
    observed_level, noise_level = standard_deviation(observed), standard_deviation(noise)
    if not observed_level:
        return 0.0
    # A noise channel that is the wider one has erred by at least that ratio, so it may err as much again.
    ratio = min(noise_level, observed_level) / max(noise_level, observed_level)
    return 1 - _least_noise(observed, noise, SILENT_ERRORS) * ratio**2


def _least_noise(observed: Distribution, noise: Distribution, errors: float) -> float:
    """Eq. 2. The noise is as correlated under the signal as it is in its channel."""
    sampling = Sampling.of(noise)
    in_channel = sampling.independent_count
    under_signal = in_channel * useful_count(observed) / sampling.count
    return math.exp(-errors * math.sqrt(2 / in_channel + 2 / under_signal))


def _typical_mean(channel: Distribution) -> float:
    centre = median(channel)
    departures = channel.quantiles(MEAN_LEVELS) - centre
    return centre + float(np.sum(departures / len(departures)))  # Their plain sum could overflow.


def _edges(channels: Channels) -> Floats:
    """The bins' edges. They reach past every value that the noise can make of a common one."""
    observed, noise = channels.observed, channels.noise
    low, high = observed.quantiles(BULK)
    equal_widths = observed.cdf(np.linspace(low, high, EQUAL_WIDTH_EDGES))
    bulk = edges_at(observed, distinct(EQUAL_SHARE_LEVELS, equal_widths))
    reach = (high - low) + (noise.knots[-1] - noise.knots[0])
    with np.errstate(over="ignore"):  # Next to the largest float, the outermost edges are infinite.
        distances = np.geomspace(min(spread(noise), reach) / 4, reach, TAIL_EDGES)
        edges = np.concatenate([bulk[0] - distances, bulk, bulk[-1] + distances])
    return distinct(channels.grids.observed.borders.nearest(edges) if channels.grids else edges)


def _expect(clean: Distribution, noise: Distribution, edges: Floats) -> Bins:
    """A bin that the model leaves empty has a share of 0, and means that do not matter."""
    in_bins, clean_means = _means_given_bin(clean, noise, edges)
    _, noise_means = _means_given_bin(noise, clean, edges)
    return Bins(in_bins, clean_means + noise_means, clean_means)


def _means_given_bin(term: Distribution, other: Distribution, edges: Floats) -> tuple[Floats, Floats]:
    """The chance that the sum of two terms is in each bin, and the mean of the first term when it is."""
    values, ranks = to_curve(term)
    masses = np.diff(ranks)
    chances = response_matrix(values, other, edges)
    in_bins = serial_dot(masses, chances)
    in_bins[in_bins < NEVER] = 0
    centre = median(term)
    departures = serial_dot(masses * (midpoints(values) - centre), chances)
    return in_bins, centre + departures / np.where(in_bins, in_bins, np.inf)


def _surprises(observed: Distribution, edges: Floats) -> Floats:
    """The share of each bin under q in eq. 4."""
    centre = median(observed)
    return np.asarray(sum(shares(observed, centre + (edges - centre) / factor) for factor in LOUDER) / len(LOUDER))


def _familiar(fitted: Floats, doubted: Floats) -> Floats:
    """Eq. 4, from the two terms of its denominator."""
    return np.asarray(fitted / np.maximum(fitted + doubted, NEVER))


def _least_doubt(observed: Distribution, noise: Distribution) -> float:
    """The odds of one more sample than was seen, and more as far as the signal wanders."""
    sampling = Sampling.of(observed)
    from_wander = 1 / sampling.independent_count - 1 / sampling.count
    # Where the noise has most of the variance, it is the noise that wanders, and a louder signal would still be faint.
    signal_share = 1 - min(standard_deviation(noise) / standard_deviation(observed), 1) ** 2
    one_more = 1 / min(sampling.count, useful_count(noise))
    return one_more + min(2 * signal_share, 1) ** 2 * min(WANDER_DOUBT * float(from_wander), MOST_WANDER_DOUBT)


def _affordable_doubt(
    channels: Channels, clean: Distribution, bins: Bins, corrections: Floats, surprises: Floats
) -> float:
    """If the fit is true, leaving out a part of the correction adds that part's square to the error."""
    noise_level = standard_deviation(channels.noise)
    corrections = np.where(bins.shares, corrections, 0) / noise_level
    # The posterior mean removes its correction's variance from the noise's, and from the signal's its own.
    signal_level = min(standard_deviation(clean) / noise_level, 1)
    least_error = np.clip(1 - bins.shares @ corrections**2, 0, signal_level**2)
    left_out = (1 - _familiar(bins.shares, DOUBTS[:, None] * surprises)) * corrections
    affordable = DOUBTS[left_out**2 @ bins.shares <= DOUBT_COST * least_error]
    return max(float(affordable.max(initial=0)), _least_doubt(channels.observed, channels.noise))


def _table(channels: Channels, edges: Floats, bins: Bins, corrections: Floats, doubted: Floats) -> Table:
    """Eq. 5 at a node in each bin. The two open bins lie past all that the noise explains, and get no correction."""
    observed = channels.observed
    familiar = _familiar(bins.shares, doubted)
    familiar[[0, -1]] = 0
    middles = np.concatenate([edges[:1], midpoints(edges), edges[-1:]])
    noisy = np.where(familiar, bins.noisy, middles)
    clean = noisy - _typical_mean(channels.noise) - familiar * corrections

    # Under impulsive noise the posterior mean falls again far out. That would turn a loud signal inside out.
    low, high = observed.quantiles(UNFOLDED)
    under, over = noisy <= low, noisy >= high
    clean[under] = np.minimum.accumulate(clean[under][::-1])[::-1]
    clean[over] = np.maximum.accumulate(clean[over])
    return Table.through(noisy, clean)
