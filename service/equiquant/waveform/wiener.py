"""Long linear filters for slow waveforms, and the spectra from which they are designed."""

import numpy as np
import scipy.fft

from equiquant.waveform.frames import LARGEST, LEAST_COVERAGE, bridged, power_of
from equiquant.waveform.framing import OVERLAP
from equiquant_api.arrays import Array, Floats


def present(samples: Array) -> Array:
    """Which samples are not gaps."""
    return np.asarray(np.abs(samples) < LARGEST)


def hann(length: int) -> Floats:
    return np.asarray(np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2)


def periodograms(frames: Array) -> Floats:
    """The power in all bins of each frame, in the order of the FFT. A frame's own mean is left out."""
    centred = frames - frames.mean(axis=-1, keepdims=True)
    return power_of(scipy.fft.fft(centred * hann(frames.shape[-1])))


def usable_frames(samples: Array, length: int) -> Array:
    """The overlapping frames that have hardly any gaps, with those bridged."""
    starts = np.arange(0, len(samples) - length + 1, length // OVERLAP)
    counts = np.concatenate([[0], np.cumsum(present(samples))])
    starts = starts[counts[starts + length] - counts[starts] >= LEAST_COVERAGE * length]
    frames = [bridged(samples[start : start + length]) for start in starts]
    return np.array(frames, samples.dtype).reshape(-1, length)


def share_above(power: Floats, noise: Floats) -> Floats:
    """Wiener's gain, 1 - noise / power, and no less than 0."""
    return np.asarray(np.divide(power - noise, power, out=np.zeros_like(power), where=power > noise))


def taps_of(gains: Floats, reach: int, complex: bool) -> Array:
    """A filter without delay that has about these gains, and looks `reach` samples each way."""
    response = scipy.fft.ifft(gains)
    taps = np.concatenate([response[-reach:], response[: reach + 1]])
    distance = np.abs(np.arange(-reach, reach + 1)) / (reach + 1)
    taps *= np.sin(np.pi * np.minimum(1 - distance, 0.5)) ** 2  # Flat in the middle, so that little detail is lost.
    # Cutting the taps short changes the gain at 0 Hz, where a wandering baseline has most of its power.
    bump = hann(len(taps))
    taps += (gains[0] - taps.sum()) * bump / bump.sum()
    return np.asarray(taps if complex else taps.real)
