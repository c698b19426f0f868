"""The short-time frames of a waveform: how long they are at each rate, and their transforms."""

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from equiquant_api.arrays import Array, Floats

OVERLAP = 4
"""A sample lies in this many frames."""

# The denoiser is a frame and a half behind: 96 ms above SLOW_RATE, and 1.95 s up to it.
FAST_FRAME_SECONDS = 0.064
SLOW_FRAME_SECONDS = 1.3
# Up to this rate, in hertz, a frame is longer than a heartbeat, so that the time between two is not taken for a pause.
SLOW_RATE = 1024
# Fewer bins tell too little of a frame. More would leave the processor's cache, and blur a radio's short bursts.
SHORTEST_SLOW_HOP = 8
SHORTEST_FAST_HOP = 64
LONGEST_HOP = 1024
# The window is this power of a sine. A sine itself leaks more, and Hann's window, its square, resolves less.
WINDOW_POWER = 1.5


@dataclass(frozen=True)
class Framing:
    """Overlapping frames of `length` samples, one every `hop`. Bins are in order of frequency, also if complex."""

    rate: float
    hop: int
    complex: bool

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def at(rate: float, complex: bool = False) -> "Framing":
        """The frames that suit a sample rate."""
        if rate <= SLOW_RATE:
            hop = max(rate * SLOW_FRAME_SECONDS / OVERLAP, SHORTEST_SLOW_HOP)
        else:
            hop = min(max(rate * FAST_FRAME_SECONDS / OVERLAP, SHORTEST_FAST_HOP), LONGEST_HOP)
        return Framing(rate, scipy.fft.prev_fast_len(int(hop), real=True), complex)

    @property
    def slow(self) -> bool:
        return self.rate <= SLOW_RATE

    @property
    def length(self) -> int:
        return OVERLAP * self.hop

    @property
    def bins(self) -> int:
        return self.length if self.complex else self.length // 2 + 1

    @property
    def dtype(self) -> type[np.inexact]:
        return np.complex128 if self.complex else np.float64

    @cached_property
    def window(self) -> Floats:
        """It has unit energy, so that white noise has its variance as the mean power of every bin."""
        window = np.sin(np.pi * (np.arange(self.length) + 0.5) / self.length) ** WINDOW_POWER
        return np.asarray(window / np.sqrt(window @ window))

    @cached_property
    def synthesis_window(self) -> Floats:
        """With this second window, overlapping frames add up to the samples."""
        overlapped = (self.window**2).reshape(OVERLAP, self.hop).sum(axis=0)
        return np.asarray(self.window / np.tile(overlapped, OVERLAP))

    def frequencies(self) -> Floats:
        if self.complex:
            return np.asarray(scipy.fft.fftshift(scipy.fft.fftfreq(self.length, 1 / self.rate)))
        return np.asarray(scipy.fft.rfftfreq(self.length, 1 / self.rate))

    def density(self, power: Floats) -> Floats:
        """The bins' powers as a density per hertz, which is one-sided for real samples."""
        density = power / self.rate
        if not self.complex:
            density[1:-1] *= 2
        return density

    def transform(self, frames: Array) -> Array:
        """The spectra of windowed frames, a row for each."""
        if self.complex:
            return np.asarray(scipy.fft.fftshift(scipy.fft.fft(frames), axes=-1))
        return np.asarray(scipy.fft.rfft(frames))

    def invert(self, spectra: Array) -> Array:
        """The windowed frames that have these spectra."""
        if self.complex:
            return np.asarray(scipy.fft.ifft(scipy.fft.ifftshift(spectra, axes=-1)))
        return np.asarray(scipy.fft.irfft(spectra))
