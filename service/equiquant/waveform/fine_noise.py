"""The spectrum of a slow waveform's noise channel, finer than the tracker's and over a longer time.

A wandering baseline lies within a hertz of an ECG, and an electrode's noise comes in episodes that last minutes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.waveform.framing import OVERLAP, Framing
from equiquant.waveform.segments import Segments
from equiquant.waveform.wiener import periodograms, usable_frames
from equiquant_api.arrays import Array, Floats

STEP_SECONDS = 0.18
"""The long filters work in steps of this time. Four of them are about a heartbeat."""
SHORTEST_STEP = 4
FRAME_STEPS = 16
"""Their spectra come from frames of this many steps."""
MEMORY_FRAMES = 512  # Six minutes.


def step_of(framing: Framing) -> int:
    return max(int(framing.rate * STEP_SECONDS), SHORTEST_STEP)


@dataclass(frozen=True)
class FineNoise:
    """Of one column: means over `frames` frames."""

    power: Floats
    mean: complex = 0.0
    frames: float = 0.0
    wander: float = 0.0
    """The variance of the frames' means: all that is too slow for `power` to show."""

    def joined(self, other: Self) -> Self:
        """With the other's frames added as the newer ones."""
        frames = min(self.frames + other.frames, MEMORY_FRAMES)
        share = min(other.frames / frames, 1) if frames else 0.0
        power = self.power + share * (other.power - self.power)
        shift = other.mean - self.mean
        wander = self.wander + share * (other.wander - self.wander) + share * (1 - share) * abs(shift) ** 2
        return type(self)(power, self.mean + share * shift, frames, wander)


class FineNoises:
    """The `FineNoise` of each column."""

    def __init__(self, framing: Framing, columns: int) -> None:
        self._framing = Framing(framing.rate, FRAME_STEPS * step_of(framing) // OVERLAP, framing.complex)
        self._segments = Segments(self._framing, columns)
        self.columns = [FineNoise(np.zeros(self._framing.length))] * columns

    def learn(self, rows: Array, segment: str) -> None:
        for column, samples in enumerate(self._segments.extend(segment, rows)):
            frames = usable_frames(samples, self._framing.length)
            for power, mean in zip(periodograms(frames), frames.mean(axis=1), strict=True):
                self.columns[column] = self.columns[column].joined(FineNoise(power, mean, 1))

    def copy(self, order: list[int]) -> Self:
        """A copy with the columns in this order."""
        copy = type(self)(self._framing, 0)
        copy._segments = self._segments.copy(order)
        copy.columns = [self.columns[column] for column in order]
        return copy

    def merge(self, other: Self) -> None:
        self.columns = [ours.joined(theirs) for ours, theirs in zip(self.columns, other.columns, strict=True)]

    def arrays(self) -> dict[str, Array]:
        return {
            "power": np.array([each.power for each in self.columns]),
            "mean": np.array([(each.mean.real, each.mean.imag) for each in self.columns]),
            "frames": np.array([each.frames for each in self.columns], np.float64),
            "wander": np.array([each.wander for each in self.columns], np.float64),
            **self._segments.arrays(),
        }

    def restore(self, arrays: snapshot.Arrays) -> None:
        columns = len(self.columns)
        power = arrays.take("power", np.float64, columns, self._framing.length)
        means = arrays.take("mean", np.float64, columns, 2).view(np.complex128)[:, 0]
        frames = arrays.take("frames", np.float64, columns)
        wander = arrays.take("wander", np.float64, columns)
        snapshot.require(min(power.min(), frames.min(), wander.min()) >= 0, "the noise's spectrum is negative")
        self.columns = [FineNoise(*fields) for fields in zip(power, means, frames, wander, strict=True)]
        self._segments.restore(arrays)
