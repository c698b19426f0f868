"""The filter that scales each bin of each frame."""

import numpy as np

from equiquant.waveform.denoising.cues import CONTEXT, cues_of
from equiquant.waveform.denoising.gains import gains_of
from equiquant.waveform.frames import analyse, blocks, whole_frames
from equiquant.waveform.framing import OVERLAP, Framing
from equiquant.waveform.model import Knowledge
from equiquant.waveform.tracking.outlook import Outlook
from equiquant_api.arrays import Array

# A frame that is mostly gap has its power made up by no more than the inverse of this.
LEAST_COVERAGE_MADE_UP = 0.05


class SpectralFilter:
    """Estimates the noise in one column, and follows it with a tracker of its own."""

    def __init__(self, framing: Framing, knowledge: Knowledge) -> None:
        self._framing = framing
        self._offset = knowledge.offset
        self.adopt(knowledge)
        self._tracker.break_off()
        # A gap comes before the first sample, so that it lies in as many frames as any other.
        self._unframed = np.full(framing.length - framing.hop, np.nan, framing.dtype)
        self._spectra = np.zeros((CONTEXT, framing.bins), np.complex128)
        self._power = np.zeros((2 * CONTEXT, framing.bins))
        self._overlap = np.zeros((OVERLAP - 1, framing.hop), framing.dtype)
        self.delay = (OVERLAP - 1 + CONTEXT) * framing.hop
        self.step = framing.hop

    def adopt(self, knowledge: Knowledge) -> None:
        self._tracker = knowledge.tracker

    def push(self, samples: Array) -> Array:
        framing = self._framing
        samples = np.concatenate([self._unframed, samples])
        self._unframed = samples[whole_frames(len(samples), framing) * framing.hop :].copy()
        return np.concatenate([samples[:0], *map(self._noise_in, blocks(samples, framing))])

    def _noise_in(self, block: Array) -> Array:
        """A hop of noise for each new frame. That frame completes the context of an earlier one."""
        framing = self._framing
        frames = analyse(block, framing, self._offset)
        count = len(frames.power)
        outlook = Outlook.empty(count, framing.bins)
        self._tracker.observe(frames, outlook)

        coverage = np.maximum(frames.measures["coverage"], LEAST_COVERAGE_MADE_UP)
        power = np.concatenate([self._power, frames.power / coverage[:, None]])
        spectra = np.concatenate([self._spectra, frames.spectra])
        self._power = power[count:]
        self._spectra = spectra[count:]

        removed = (1 - gains_of(cues_of(power, outlook))) * outlook.noise_share
        noise = framing.invert(spectra[:count] * removed)
        mean = outlook.noise_mean if framing.complex else outlook.noise_mean.real
        noise += mean[:, None] * framing.window
        noise *= framing.synthesis_window
        return self._overlap_add(noise.reshape(count, OVERLAP, framing.hop))

    def _overlap_add(self, frames: Array) -> Array:
        count = len(frames)
        hops = np.zeros((count + OVERLAP - 1, self._framing.hop), frames.dtype)
        hops[: OVERLAP - 1] = self._overlap
        for part in reversed(range(OVERLAP)):  # Oldest frame first, so that the sums do not depend on the chunks.
            hops[part : part + count] += frames[:, part]
        self._overlap = hops[count:]
        return hops[:count].reshape(-1)
