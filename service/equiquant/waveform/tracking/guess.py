"""The noise under a floor that is neither proven nor labelled. Its lines may be a signal that never pauses."""

import numpy as np
from scipy import ndimage

from equiquant.waveform.tracking.lines import LINE_HEIGHT, LINE_REACH, TONAL_SHARE
from equiquant_api.arrays import Array, Floats

# A steady tone spreads over this many bins each way.
TONE_REACH = 2
# A wider peak, such as a modulated carrier, is a line from this height on. A room's resonances are lower.
WIDE_LINE_HEIGHT = 25.0
# A rumble's bins are at most this many times as strong as the lowest ones.
RUMBLE_RISE = 2.0
# An opening follows the dips of a spectrum that is a mean of a few dozen frames. The mean lies this much higher.
MEAN_OVER_OPENING = 1.35
# If more than this share of what is left lies under the lines, it may be their own leakage and not noise.
MOST_HIDDEN = 0.4


def noise_under_lines(power: Floats, zero_bin: int) -> Floats | None:
    """The spectrum less its lines, or None if they hide the noise. `zero_bin` is the bin at 0 Hz."""
    broad = _without_peaks(power, LINE_REACH)
    is_line = (power > LINE_HEIGHT * _without_peaks(power, TONE_REACH)) | (power > WIDE_LINE_HEIGHT * broad)
    is_hidden = ndimage.maximum_filter1d(is_line & ~_is_rumble(power, zero_bin), 2 * TONE_REACH + 1)
    noise = np.where(is_hidden, np.minimum(power, MEAN_OVER_OPENING * broad), power)
    is_tonal = power.sum() - noise.sum() > TONAL_SHARE * power.sum()
    if is_tonal and noise[is_hidden].sum() > MOST_HIDDEN * noise.sum():
        return None
    return noise


def _without_peaks(power: Floats, reach: int) -> Floats:
    """A morphological opening, which levels every peak that is no wider than twice the reach."""
    return np.asarray(ndimage.grey_opening(power, 2 * reach + 1, mode="mirror"))


def _is_rumble(power: Floats, zero_bin: int) -> Array:
    """A rumble falls away from the bins at 0 Hz and next to it, and is no line. It ends where the power rises."""
    distances = np.abs(np.arange(len(power)) - zero_bin)
    has_risen = power > RUMBLE_RISE * power[distances <= 1].max()
    return np.asarray(distances < distances[has_risen].min(initial=LINE_REACH))
