"""All that a map keeps of its waveforms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.waveform.fine_noise import FRAME_STEPS, FineNoise, FineNoises, step_of
from equiquant.waveform.frames import Offset, analyse, blocks
from equiquant.waveform.framing import Framing
from equiquant.waveform.segments import OPEN_SEGMENTS, Segments
from equiquant.waveform.tracking.guess import noise_under_lines
from equiquant.waveform.tracking.tracker import Tracker
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, Channel

# Rows are converted and framed this many at a time, so that a long batch needs little memory.
ROWS_AT_ONCE = 1 << 17
HISTORY = 32_768
"""A slow waveform keeps this many of its last observed samples, in which the denoiser finds shapes that recur."""


@dataclass(frozen=True)
class Knowledge:
    """A copy of what a map knows of one column, from which a denoiser starts."""

    tracker: Tracker
    offset: Offset
    history: Array
    fine_noise: FineNoise | None

    def copy(self) -> Self:
        """A denoiser changes its tracker and its offset."""
        return replace(self, tracker=self.tracker.copy(), offset=replace(self.offset))


@dataclass(frozen=True)
class Pauses:
    """Observed samples, of which some hold noise alone."""

    hops: Array
    """By column, hop and sample."""
    is_pause: Array
    """By column and hop."""
    rows_after: int
    """How many rows of the batch are still to come."""

    def rows(self, keep_places: bool) -> Array:
        """The noise, with NaN for the rest. Rows without any noise are left out, unless each must keep its place."""
        chosen = slice(None) if keep_places else self.is_pause.any(axis=0)
        noise = np.where(self.is_pause[:, chosen, None], self.hops[:, chosen], np.nan)
        return noise.reshape(len(noise), -1).T


class Waveforms:
    """A tracker for each column, and the open segments of each channel. The map calls every method under its lock."""

    def __init__(self, framing: Framing, columns: int) -> None:
        self.framing = framing
        self.trackers = [Tracker(framing) for _ in range(columns)]
        self._segments: dict[Channel, Segments] = {
            "observed": Segments(framing, columns, HISTORY if framing.slow else 0),
            "noise": Segments(framing, columns),
        }
        self._fine = FineNoises(framing, columns) if framing.slow else None
        self._offsets = {channel: [Offset() for _ in range(columns)] for channel in CHANNELS}

    @staticmethod
    def state_bytes(framing: Framing, columns: int) -> int:
        tracker = sum(array.nbytes for array in Tracker(framing).arrays().values())
        samples = len(CHANNELS) * OPEN_SEGMENTS * framing.length
        if framing.slow:
            samples += HISTORY + (OPEN_SEGMENTS + 1) * FRAME_STEPS * step_of(framing)
        return columns * (tracker + samples * np.dtype(framing.dtype).itemsize)

    def observe(self, rows: Array, segment: str) -> Iterator[Pauses]:
        """Learn observed rows, which continue the named segment, and yield the pauses in them as they are found."""
        hop = self.framing.hop
        for start in range(0, len(rows), ROWS_AT_ONCE):
            end = min(start + ROWS_AT_ONCE, len(rows))
            samples = self._segments["observed"].extend(segment, rows[start:end])
            is_pause = np.array([self._observe_column(column, values) for column, values in enumerate(samples)])
            if is_pause.any():
                # A frame vouches for its second hop, which has the most of the frame's weight around it.
                hops = samples[:, hop : hop + is_pause.shape[1] * hop].reshape(*is_pause.shape, hop)
                yield Pauses(hops, is_pause, rows_after=len(rows) - end)

    def label(self, rows: Array, segment: str) -> None:
        """Learn rows of noise alone, which continue the named segment."""
        for start in range(0, len(rows), ROWS_AT_ONCE):
            batch = rows[start : start + ROWS_AT_ONCE]
            if self._fine:
                self._fine.learn(batch, segment)
            samples = self._segments["noise"].extend(segment, batch)
            for values, tracker, offset in zip(samples, self.trackers, self._offsets["noise"], strict=True):
                for block in blocks(values, self.framing):
                    tracker.label(analyse(block, self.framing, offset))

    def noise_density(self, column: int) -> Floats | None:
        """The recent noise's power per hertz in each bin, or None while nothing has looked like noise."""
        power = self.trackers[column].noise_power()
        return None if power is None else self.framing.density(power)

    def signal_density(self, column: int) -> Floats:
        """The power per hertz that has lately stood above the noise in each bin."""
        return self.framing.density(self.trackers[column].signal_power())

    def noise_level(self, column: int) -> float | None:
        """The recent noise's standard deviation: that of either part, if it is complex.

        While the noise is only a guess, its lines do not count, since they may be a signal that never pauses.
        """
        tracker = self.trackers[column]
        power = tracker.noise_power()
        if power is not None and not (tracker.labelled or tracker.proven):
            power = noise_under_lines(power, zero_bin=self.framing.length // 2 if self.framing.complex else 0)
        if power is None:
            return None
        variance = self.framing.density(power).sum() * self.framing.rate / self.framing.length
        return math.sqrt(variance / 2 if self.framing.complex else variance)

    def knowledge(self) -> list[Knowledge]:
        return [
            Knowledge(
                tracker.copy(),
                replace(self._offsets["observed"][column]),
                self._segments["observed"].history(column),
                self._fine.columns[column] if self._fine else None,
            )
            for column, tracker in enumerate(self.trackers)
        ]

    def copy(self, order: list[int] | None = None) -> Self:
        """A copy, with the columns in this order if one is given."""
        order = order or list(range(len(self.trackers)))
        copy = type(self)(self.framing, 0)
        copy.trackers = [self.trackers[column].copy() for column in order]
        copy._fine = self._fine.copy(order) if self._fine else None
        for channel in CHANNELS:
            copy._segments[channel] = self._segments[channel].copy(order)
            copy._offsets[channel] = [replace(self._offsets[channel][column]) for column in order]
        return copy

    def reset(self, channel: Channel) -> None:
        self.take_channel(type(self)(self.framing, len(self.trackers)), channel)

    def take_channel(self, other: Self, channel: Channel) -> None:
        """Replace what one channel taught with what it taught another map, of which this is given a copy."""
        for ours, theirs in zip(self.trackers, other.trackers, strict=True):
            ours.take_channel(theirs, channel)
        self._segments[channel] = other._segments[channel]
        self._offsets[channel] = other._offsets[channel]
        if channel == "noise":
            self._fine = other._fine

    def merge(self, other: Self) -> None:
        for tracker, other_tracker in zip(self.trackers, other.trackers, strict=True):
            tracker.merge(other_tracker)
        if self._fine and other._fine:
            self._fine.merge(other._fine)
        for channel in CHANNELS:
            self._segments[channel].merge(other._segments[channel])
            pairs = zip(self._offsets[channel], other._offsets[channel], strict=True)
            self._offsets[channel] = [ours if ours.frames else replace(theirs) for ours, theirs in pairs]

    # A snapshot holds each of the trackers' arrays with a first axis for the columns. Under each channel's name it
    # holds that channel's segments, and `offsets`: for each column the real part, the imaginary part and the frames.
    # A slow waveform also has its fine noise, under `fine`.
    def arrays(self) -> dict[str, Array]:
        states = [tracker.arrays() for tracker in self.trackers]
        arrays = {name: np.stack([state[name] for state in states]) for name in states[0]}
        for channel in CHANNELS:
            offsets = np.array([(each.value.real, each.value.imag, each.frames) for each in self._offsets[channel]])
            arrays |= snapshot.nested(channel, {"offsets": offsets, **self._segments[channel].arrays()})
        if self._fine:
            arrays |= snapshot.nested("fine", self._fine.arrays())
        return arrays

    def restore(self, arrays: snapshot.Arrays) -> None:
        columns = len(self.trackers)
        shapes = {name: array.shape for name, array in self.trackers[0].arrays().items()}
        stacks = {name: arrays.take(name, np.float64, columns, *shape) for name, shape in shapes.items()}
        for column, tracker in enumerate(self.trackers):
            tracker.restore({name: stack[column] for name, stack in stacks.items()})
        if self._fine:
            self._fine.restore(arrays.under("fine"))
        for channel in CHANNELS:
            self._segments[channel].restore(arrays.under(channel))
            offsets = arrays.under(channel).take("offsets", np.float64, columns, 3).tolist()
            snapshot.require(all(frames >= 0 for _, _, frames in offsets), "a count of frames is negative")
            self._offsets[channel] = [Offset(complex(real, imag), frames) for real, imag, frames in offsets]

    def _observe_column(self, column: int, samples: Array) -> Array:
        """Whether each whole frame of the samples is a pause."""
        tracker, offset = self.trackers[column], self._offsets["observed"][column]
        was_proven = tracker.proven
        pauses = [np.zeros(0, np.bool_)]
        means = []
        for block in blocks(samples, self.framing):
            frames = analyse(block, self.framing, offset)
            pauses.append(tracker.observe(frames))
            means.append(frames.means)
        # Without a proof the pauses may hold a steady signal, which could not be taken back from the noise channel.
        is_pause = np.concatenate(pauses) & tracker.proven
        if tracker.proven and not was_proven:  # Before the proof, a plateau of the signal passed for a pause too.
            is_pause &= tracker.are_level(np.concatenate(means))
        return np.asarray(is_pause)
