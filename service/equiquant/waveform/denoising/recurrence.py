"""The filter for a slow waveform that never pauses, such as an ECG, whose noise is known from the noise channel.

Each stretch of the samples y is first estimated as t, the mean of earlier stretches like it. The clean signal is the
sum of two long filters, one on t and one on y, which are designed from the spectra of t and of the rest, r = y - t.
Where nothing recurs t is 0, and this is Wiener's filter on the samples.
"""

import numpy as np

from equiquant.waveform.denoising.shapes import Shapes
from equiquant.waveform.denoising.sharing import GROWTH, Gains, shared_out
from equiquant.waveform.fine_noise import FRAME_STEPS, step_of
from equiquant.waveform.frames import LEAST_COVERAGE, bridged
from equiquant.waveform.framing import OVERLAP, Framing
from equiquant.waveform.model import HISTORY, Knowledge
from equiquant.waveform.wiener import hann, periodograms, present, share_above, taps_of, usable_frames
from equiquant_api.arrays import Array, Floats

# The taps reach this many steps each way. With a stretch and the step being filled, the filter is 11 steps behind.
REACH_STEPS = 6
# A spectrum is not used before it holds this many frames.
LEAST_FRAMES = 4
# The spectra of t and r take a frame every few steps, and are means of about this many.
STEPS_A_FRAME = 4
MEMORY_FRAMES = 128
# The history is indexed anew this often, and the filter first runs through this much of it to measure those spectra.
INDEX_STEPS = 64
REHEARSAL_STEPS = 160
# No spectrum shows what is slower than a frame. It is judged by the frames' means, and belongs to these bins.
TREND_BINS = [-1, 0, 1]
# A bin with this many times its usual power holds something new, of which filters made for the history know nothing.
# An electrode's baseline lurches to over 50 times its own.
NOVELTY = 500.0


class RecurrenceFilter:
    """Estimates the noise in one column, and keeps a history of its own."""

    def __init__(self, framing: Framing, knowledge: Knowledge) -> None:
        self._framing = framing
        self.step = step = step_of(framing)
        self.delay = (OVERLAP + REACH_STEPS) * step
        self._waiting = np.empty(0, framing.dtype)
        self._history = knowledge.history
        self.adopt(knowledge)

        # The last steps of y. Those of t end one step earlier, and their last three still lack some stretches.
        self._samples = np.empty((FRAME_STEPS + OVERLAP) * step, framing.dtype)
        self._typical = np.empty(len(self._samples) - step, framing.dtype)
        self._spectra = np.zeros((2, FRAME_STEPS * step))  # Of t and r.
        self._frames = 0
        self._shapes: Shapes | None = None
        self._taps: tuple[Array, Array] | None = None  # For t and y.
        self._index()
        self._rehearse()

    @staticmethod
    def suits(knowledge: Knowledge) -> bool:
        noise = knowledge.fine_noise
        return noise is not None and noise.frames >= LEAST_FRAMES and not knowledge.tracker.proven

    def adopt(self, knowledge: Knowledge) -> None:
        noise = knowledge.fine_noise
        assert noise is not None, "this filter suits only knowledge that has it"
        self._noise = noise.power
        self._noise_wander = noise.wander
        self._noise_mean = noise.mean if self._framing.complex else noise.mean.real

    def push(self, samples: Array) -> Array:
        samples = np.concatenate([self._waiting, samples])
        whole = len(samples) // self.step * self.step
        self._waiting = samples[whole:].copy()
        noise = [samples[:0]]
        for newest in samples[:whole].reshape(-1, self.step):
            self._advance(newest)
            self._unindexed.append(newest.copy())
            young = len(self._history) < INDEX_STEPS * OVERLAP * self.step
            if len(self._unindexed) >= (STEPS_A_FRAME if young else INDEX_STEPS):
                self._history = np.concatenate([self._history, *self._unindexed])[-HISTORY:]
                self._index()
            noise.append(self._noise_in_step())
        return np.concatenate(noise)

    def _rehearse(self) -> None:
        """Measure the spectra of t and r on the end of the history, so that the first samples are served as well."""
        steps = min(len(self._history) // self.step, REHEARSAL_STEPS) if self._shapes else 0
        self._clear()
        for newest in self._history[len(self._history) - steps * self.step :].reshape(-1, self.step):
            self._advance(newest)
        self._clear()

    def _clear(self) -> None:
        self._samples.fill(np.nan)
        self._typical.fill(0)
        self._steps = 0

    def _index(self) -> None:
        """Learn the history: its mean, its spectrum, and its shapes if they recur."""
        self._unindexed: list[Array] = []
        history = self._history
        frames = usable_frames(history, FRAME_STEPS * self.step)
        power = periodograms(frames).sum(axis=0)
        self._power = power / len(frames) if power.any() else None
        shapes = None
        if self._power is not None:
            self._level = history[present(history)].mean()
            self._wander = float(frames.mean(axis=1).var())
            shapes = Shapes(history, self.step, self._power, self._noise)
        shapes = shapes if shapes and shapes.recur else None
        if not (shapes and self._shapes):
            self._frames = 0
            self._steps = 0
        self._shapes = shapes
        self._design()

    def _advance(self, newest: Array) -> None:
        """Take in a step, and add the typical shape of the stretch that it completes to t."""
        step, samples, typical = self.step, self._samples, self._typical
        samples[:-step] = samples[step:]
        samples[-step:] = newest
        typical[:-step] = typical[step:]
        typical[-step:] = 0
        if not self._shapes:
            return
        shape = self._shapes.typical(bridged(samples[-(OVERLAP + 2) * step :]))
        typical[-len(shape) :] += shape * hann(len(shape)) * (2 / OVERLAP)
        self._steps += 1
        if self._steps >= FRAME_STEPS + OVERLAP and self._steps % STEPS_A_FRAME == 0:
            self._measure()

    def _measure(self) -> None:
        length = FRAME_STEPS * self.step
        samples, typical = self._samples[:length], self._typical[:length]
        if present(samples).mean() < LEAST_COVERAGE:
            return
        self._frames = min(self._frames + 1, MEMORY_FRAMES)
        spectra = periodograms(np.stack([typical, bridged(samples - typical)]))
        self._spectra += (spectra - self._spectra) / self._frames
        self._design()

    def _design(self) -> None:
        if self._power is None:
            self._taps = None
            return
        if self._shapes and self._frames >= LEAST_FRAMES:
            typical, rest = self._spectra
            gains = shared_out(self._power, self._noise, typical, rest, self._shapes.matches)
        else:
            gains = Gains(np.zeros_like(self._power), share_above(self._power, self._noise))
        self._gains = gains.passing(self._trend(self._wander, GROWTH * self._noise_wander))
        self._taps = self._taps_of(self._gains)

    def _taps_of(self, gains: Gains) -> tuple[Array, Array]:
        reach, complex = REACH_STEPS * self.step, self._framing.complex
        return taps_of(gains.typical, reach, complex), taps_of(gains.samples, reach, complex)

    def _trend(self, wander: float, explained: float) -> Floats:
        """For each bin, the share of a wander that is not explained. It is 0 but for the slowest bins."""
        shares = np.zeros_like(self._noise)
        shares[TREND_BINS] = share_above(np.array(wander), np.array(explained))
        return shares

    def _novelty(self, usual: Floats) -> Floats:
        """For each bin of the frame around the step that is due, the share that neither history nor noise explains."""
        frame = self._samples[self.step : (FRAME_STEPS + 1) * self.step]
        frame = bridged(frame - self._level)
        fast = share_above(periodograms(frame), NOVELTY * np.maximum(usual, self._noise))
        slow = self._trend(abs(frame.mean()) ** 2, NOVELTY * max(self._wander, self._noise_wander))
        return np.maximum(fast, slow)

    def _noise_in_step(self) -> Array:
        """The noise in the last step whose whole reach has its t."""
        step, reach = self.step, REACH_STEPS * self.step
        if self._taps is None or self._power is None:
            return np.zeros(step, self._framing.dtype)
        span = slice(FRAME_STEPS * step - 2 * reach - step, FRAME_STEPS * step)
        samples = self._samples[span] - self._level
        typical = bridged(np.where(present(samples), self._typical[span] - self._level, np.nan))
        samples = bridged(samples)
        novelty = self._novelty(self._power)
        typical_taps, taps = self._taps_of(self._gains.passing(novelty)) if novelty.any() else self._taps
        clean = np.convolve(typical, typical_taps, "valid") + np.convolve(samples, taps, "valid")
        return np.asarray(samples[reach:-reach] - clean + self._noise_mean)
