"""Finds where a waveform has had a shape before. The noise differed each time, so the mean of those has little."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from equiquant.waveform.frames import LEAST_COVERAGE, bridged
from equiquant.waveform.framing import OVERLAP
from equiquant.waveform.wiener import hann, present, share_above, taps_of
from equiquant_api.arrays import Array, Floats

# A shape is the mean of this many matches, or of fewer if that would take more than one in every few steps.
MOST_MATCHES = 16
STEPS_A_MATCH = 12
# Shapes are compared through a filter with the gain (Wiener's gain) / power^WHITENING. Full whitening, at 0.5, would
# compare the faint detail as closely as the outline.
WHITENING = 0.35
LEAST_GAIN = 0.02
# For Gaussian samples nothing beats the linear filter. Shapes are used above this kurtosis, over the Gaussian's.
LEAST_KURTOSIS = 1.3
# A match that is this much closer than the next is the very stretch that is being looked up, noise and all.
ITSELF = 0.01
# A key with less than this share of the mean energy comes from a flat line.
FLAT = 1e-9
# The history is correlated in blocks of this many windows.
BLOCK_WINDOWS = 4


class Shapes:
    """A fixed history, in which stretches of `OVERLAP` steps can be looked up."""

    def __init__(self, history: Array, step: int, power: Floats, noise: Floats) -> None:
        self._step = step
        self._weights = hann(OVERLAP * step)
        self._complex = np.iscomplexobj(history)
        self._history = bridged(history)
        self.matches = min(len(history) // (STEPS_A_MATCH * step), MOST_MATCHES)

        smooth_power = uniform_filter1d(power / power.max(), 5, mode="wrap").clip(1e-12)
        gains = np.maximum(share_above(power, noise), LEAST_GAIN) / smooth_power**WHITENING
        gains[[-1, 0, 1]] = 0
        self._taps = taps_of(gains, step, self._complex)
        keys = np.convolve(np.pad(self._history, step, "edge"), self._taps, "valid")
        energies = np.abs(keys) ** 2
        scale = energies.mean()
        gaussian_kurtosis = 2 if self._complex else 3
        self.recur = bool(self.matches > 1 and np.mean((energies / scale) ** 2) > LEAST_KURTOSIS * gaussian_kurtosis)
        if self.recur:
            self._taps /= np.sqrt(scale)
            self._index(keys / np.sqrt(scale))
            self._rule_out(~present(history) | (energies < FLAT * scale))

    def typical(self, stretch: Array) -> Array:
        """The mean of the stretches that are most like this one, which comes with a step more at either end."""
        key = np.convolve(stretch, self._taps, "valid")
        distances = self._energies - 2 * self._correlate(key * self._weights) + np.abs(key) ** 2 @ self._weights

        # The best start in each step is a candidate, unless it only leads up to a better one next to it.
        by_step = distances[: len(distances) // self._step * self._step].reshape(-1, self._step)
        starts = by_step.argmin(axis=1) + self._step * np.arange(len(by_step))
        least = distances[starts]
        least[1:-1][(least[1:-1] > least[2:]) | (least[1:-1] > least[:-2])] = np.inf
        best = np.argsort(least)[: self.matches + 1]
        best = best[1:] if least[best[0]] < ITSELF * least[best[1]] else best[:-1]
        return np.asarray(self._history[starts[best, None] + np.arange(len(key))].mean(axis=0))

    def _index(self, keys: Array) -> None:
        """Transform the keys once, in overlapping blocks, so that each look-up is one product and one transform."""
        window = len(self._weights)
        self._block = scipy.fft.next_fast_len(BLOCK_WINDOWS * window, real=True)
        self._starts = len(keys) - window + 1
        padded = np.pad(keys, (0, self._block))
        self._spectra = self._forward(sliding_window_view(padded, self._block)[: self._starts : self._block - window])
        self._energies = np.correlate(np.abs(keys) ** 2, self._weights, "valid")

    def _rule_out(self, blank: Array) -> None:
        """A gap or a flat line has no noise, so it would be the closest match of every quiet stretch."""
        share = np.correlate(blank, self._weights / self._weights.sum(), "valid")
        self._energies[share > 1 - LEAST_COVERAGE] = np.inf

    def _correlate(self, key: Array) -> Floats:
        product = self._spectra * self._forward(key).conj()
        blocks = scipy.fft.ifft(product).real if self._complex else scipy.fft.irfft(product, self._block)
        return np.asarray(blocks[:, : self._block - len(key)].reshape(-1)[: self._starts])

    def _forward(self, values: Array) -> Array:
        transform = scipy.fft.fft if self._complex else scipy.fft.rfft
        return np.asarray(transform(values, self._block))
