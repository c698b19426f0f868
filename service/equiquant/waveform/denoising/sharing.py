"""How far to trust, at each frequency, a waveform's typical shape t and its samples y.

Wiener's filter shares out the rest, r = y - t, between signal and noise:

    clean = a t + g (y - a t),   g = 1 - P_noise / P_r,   a = 1 - 2 P_r / (matches P_t)

P are power spectra, and `a` takes out the noise that the mean of a few matches still has.
"""

from typing import NamedTuple

import numpy as np

from equiquant.waveform.wiener import share_above
from equiquant_api.arrays import Floats

# The noise left in t is taken at twice its expected power, since matches are chosen partly for their noise.
LEFTOVER = 2.0
# The noise may be up to GROWTH times as strong as when it was recorded. Within that, power counts as signal only as far
# as the shapes bear it out: in r up to VARIATION times theirs, and in y up to SIGNAL_OVER_SHAPES times.
GROWTH = 8.0
VARIATION = 4.0
SIGNAL_OVER_SHAPES = 2.0
# Where a filter on y alone reaches this ratio of signal to noise, t has nothing to add but its own errors.
LINEAR_SUFFICES_DB = (15.0, 19.0)


class Gains(NamedTuple):
    """For each bin: clean = typical * t + samples * y."""

    typical: Floats
    samples: Floats

    def passing(self, shares: Floats) -> "Gains":
        """The gains that let this share of each bin of y through unfiltered."""
        return Gains((1 - shares) * self.typical, self.samples + shares * (1 - self.samples))


def shared_out(power: Floats, noise: Floats, typical: Floats, rest: Floats, matches: int) -> Gains:
    """The gains, given the spectra of y, of the noise, of t and of r."""
    # The matches come from the whole history, whose noise may have been louder than that of the last frames.
    kept = share_above(typical, LEFTOVER * np.maximum(rest, power - typical) / matches)
    shapes = kept * typical
    on_rest = _wiener(rest, noise, share_above(VARIATION * shapes + rest, rest))
    alone = _wiener(power, noise, share_above(SIGNAL_OVER_SHAPES * shapes + noise, noise))

    with np.errstate(divide="ignore", invalid="ignore"):
        linear_db = np.nan_to_num(10 * np.log10((alone @ power) / (alone @ noise)))
    linear = np.interp(linear_db, LINEAR_SUFFICES_DB, (0, 1))
    return Gains((1 - linear) * kept * (1 - on_rest), (1 - linear) * on_rest + linear * alone)


def _wiener(power: Floats, noise: Floats, borne_out: Floats) -> Floats:
    """Wiener's gain, but no more than the shapes bear out unless the power is too great to be noise."""
    return np.minimum(share_above(power, noise), np.maximum(borne_out, share_above(power, GROWTH * noise)))
