"""Denoising of rows that come in pieces."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from equiquant.clean import Denoiser
from equiquant.waveform import Framing, Knowledge, Stream
from equiquant_api.arrays import Array
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples
from equiquant_api.verbs import Denoising


class Teacher(Protocol):
    """A scalar map, as a denoising sees it."""

    row_format: RowFormat

    @property
    def changes(self) -> int: ...

    def denoiser(self) -> "Denoiser | WaveformDenoiser": ...

    def knowledge(self) -> list[Knowledge]: ...


class MapDenoising(Denoising):
    """It starts from what a map knows when the first rows come, and goes on from that until it is told to `follow`."""

    is_cheap = False
    """Whether a push costs a fraction of a microsecond a sample, with no solve or search."""

    def __init__(self, model: Teacher) -> None:
        self._model = model
        self._changes: int | None = None  # Of the map, when it was last read.
        self._row_shape: tuple[int, ...] = () if model.row_format.options.width == 1 else (-1,)

    def follow(self, model: Teacher) -> None:
        """Go on from what this map knows when the next rows come. It is the same map, or a later copy of it."""
        if model is not self._model or model.changes != self._changes:
            self._model = model
            self._changes = None

    def push(self, samples: Samples) -> Array:
        rows = self._model.row_format.check(samples)
        if self._changes is None:
            changes = self._model.changes
            self._read(self._model)
            self._changes = changes
        self._row_shape = rows.shape[1:]
        return self._denoise(rows)

    def finish(self) -> Array:
        options = self._model.row_format.options
        return self._shaped(np.empty((0, options.width), np.complex128 if options.complex else np.float64))

    def _shaped(self, rows: Array) -> Array:
        """Rows of one column come back flat if they came so."""
        return rows if self._row_shape else rows[:, 0]

    def _read(self, model: Teacher) -> None:
        self._denoiser = model.denoiser()

    def _denoise(self, rows: Array) -> Array:
        return self._denoiser(rows)


class WaveformDenoising(MapDenoising):
    """The rows are consecutive samples, so each clean row needs a few later ones."""

    def __init__(self, model: Teacher, framing: Framing, position: int) -> None:
        super().__init__(model)
        self._framing = framing
        self.is_cheap = not framing.slow
        self._position = position
        self._stream: Stream | None = None

    def finish(self) -> Array:
        return self._shaped(self._stream.finish()) if self._stream else super().finish()

    def _read(self, model: Teacher) -> None:
        if self._stream:
            self._stream.adopt(model.knowledge())
        else:
            self._stream = Stream(self._framing, model.knowledge(), self._position)

    def _denoise(self, rows: Array) -> Array:
        assert self._stream is not None, "the map has been read"
        return self._shaped(self._stream.push(as_columns(rows)))


class WaveformDenoiser:
    """Denoises whole clips. It never changes, whatever its map learns later."""

    def __init__(self, row_format: RowFormat, framing: Framing, knowledge: Sequence[Knowledge]) -> None:
        self._row_format = row_format
        self._framing = framing
        self._knowledge = knowledge

    def __call__(self, samples: Samples) -> Array:
        rows = self._row_format.check(samples)
        stream = Stream(self._framing, [each.copy() for each in self._knowledge])
        return np.concatenate([stream.push(as_columns(rows)), stream.finish()]).reshape(rows.shape)


def as_columns(rows: Array) -> Array:
    """Checked rows with an axis for the columns, even if there is just one."""
    return rows[:, None] if rows.ndim == 1 else rows
