"""Denoises rows as they arrive: each column through the filter that suits it, and all in step."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from equiquant.jit import kernel
from equiquant.waveform.denoising.recurrence import RecurrenceFilter
from equiquant.waveform.denoising.spectral import SpectralFilter
from equiquant.waveform.framing import Framing
from equiquant.waveform.model import ROWS_AT_ONCE, Knowledge
from equiquant_api.arrays import Array

# A column keeps this many frames that it has given out, to start another filter on.
KEPT_FRAMES = 4


class Filter(Protocol):
    """Estimates the noise in one column. What it gives does not depend on how the samples are cut into chunks."""

    step: int
    """It takes samples in, and gives noise out, this many at a time."""
    delay: int
    """Its first values, this many, belong to the time before the first sample."""

    def adopt(self, knowledge: Knowledge) -> None:
        """Go on from what the map knows now."""

    def push(self, samples: Array) -> Array:
        """The noise that these samples let it estimate."""


class Stream:
    """One stream of rows. It starts from the knowledge of each column, which it may change.

    Args:
        position: The rows that came before, if this takes over from a stream that was cut. Its frames then lie where
            that stream's did.
    """

    def __init__(self, framing: Framing, knowledge: Sequence[Knowledge], position: int = 0) -> None:
        self._framing = framing
        self._columns = [_Column(framing, each, position) for each in knowledge]

    def adopt(self, knowledge: Sequence[Knowledge]) -> None:
        """Go on from what the map knows now."""
        for column, each in zip(self._columns, knowledge, strict=True):
            column.adopt(each)

    def push(self, rows: Array) -> Array:
        """The clean rows that these rows complete."""
        parts = [np.empty((0, len(self._columns)), self._framing.dtype)]
        for start in range(0, len(rows), ROWS_AT_ONCE):
            for column, samples in zip(self._columns, rows[start : start + ROWS_AT_ONCE].T, strict=True):
                column.push(samples)
            parts.append(self._take())
        return parts[1] if len(parts) == 2 else np.concatenate(parts)

    def finish(self) -> Array:
        """The rest of the clean rows."""
        for column in self._columns:
            column.finish()
        return self._take()

    def _take(self) -> Array:
        count = min(column.ready for column in self._columns)
        return np.stack([column.take(count) for column in self._columns], axis=1)


class _Column:
    """Keeps a column's samples until its filter has their noise."""

    def __init__(self, framing: Framing, knowledge: Knowledge, position: int) -> None:
        self._framing = framing
        self._samples = np.empty(0, framing.dtype)
        self._position = position  # Of the first of those in the stream.
        self._given = 0  # How many of them have been given out.
        self._noise = self._gap(0)  # In the samples after those.
        self._start(knowledge)

    @property
    def ready(self) -> int:
        return min(len(self._noise), len(self._samples) - self._given)

    def adopt(self, knowledge: Knowledge) -> None:
        if isinstance(self._filter, self._kind_for(knowledge)):
            self._filter.adopt(knowledge)
        else:
            self._start(knowledge)

    def push(self, samples: Array) -> None:
        self._samples = np.concatenate([self._samples, samples], dtype=self._framing.dtype)
        self._filter_samples(self._samples[len(self._samples) - len(samples) :])

    def finish(self) -> None:
        self._filter_samples(self._gap(self._filter.delay + self._filter.step))

    def take(self, count: int) -> Array:
        clean = np.empty(count, self._framing.dtype)
        _subtract(self._samples, self._given, self._noise, self._framing.hop, clean)
        self._noise = self._noise[count:]
        self._given += count
        dropped = max(self._given - KEPT_FRAMES * self._framing.length, 0)
        self._samples = self._samples[dropped:]
        self._position += dropped
        self._given -= dropped
        return clean

    def _kind_for(self, knowledge: Knowledge) -> type[RecurrenceFilter] | type[SpectralFilter]:
        return RecurrenceFilter if RecurrenceFilter.suits(knowledge) else SpectralFilter

    def _start(self, knowledge: Knowledge) -> None:
        """Start a filter on the samples that are kept, so that it has their context for those not yet given out."""
        self._filter: Filter = self._kind_for(knowledge)(self._framing, knowledge)
        lead = self._position % self._filter.step
        self._noise = self._gap(0)
        self._unwanted = self._filter.delay + lead + self._given
        self._filter_samples(np.concatenate([self._gap(lead), self._samples]))

    def _filter_samples(self, samples: Array) -> None:
        noise = self._filter.push(samples)
        self._noise = np.concatenate([self._noise, noise[self._unwanted :]])
        self._unwanted = max(self._unwanted - len(noise), 0)

    def _gap(self, length: int) -> Array:
        return np.full(length, np.nan, self._framing.dtype)


@kernel()
def _subtract(samples: Array, first: int, noise: Array, silent_run: int, clean: Array) -> None:
    """Take the noise from the samples from `first` on. A long run of one value is digital silence, and has none."""
    end = first + len(clean)
    start = max(first - silent_run, 0)
    while start < end:
        stop = start + 1
        while stop < min(end + silent_run, len(samples)) and samples[stop] == samples[start]:
            stop += 1
        silent = stop - start >= silent_run
        for i in range(max(start, first), min(stop, end)):
            clean[i - first] = samples[i] if silent else samples[i] - noise[i - first]
        start = stop
