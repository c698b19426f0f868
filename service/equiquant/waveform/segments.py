"""The last samples of each segment, so that a frame can span two batches but never two segments."""

import hashlib
from typing import NamedTuple, Self

import numpy as np

from equiquant import snapshot
from equiquant.waveform.frames import LARGEST, whole_frames
from equiquant.waveform.framing import Framing
from equiquant_api.arrays import Array

OPEN_SEGMENTS = 8
"""This many senders may take turns. The batch of one that has been away for longer starts a new segment."""


class Tail(NamedTuple):
    """The end of a segment. It is replaced, and never changed."""

    samples: Array
    """A row for each column."""
    unframed: int
    """How many of the last samples the next frame starts with."""


class Segments:
    """The open segments of one channel, each under the name of its sender.

    Args:
        history: How many of the last samples are kept although they are framed already.
    """

    def __init__(self, framing: Framing, columns: int, history: int = 0) -> None:
        self._history = history
        self._framing = framing
        self._columns = columns
        self._tails: dict[int, Tail] = {}  # The most recent comes last.

    def extend(self, name: str, rows: Array) -> Array:
        """Continue a segment. Gives its samples from the start of its next frame on, a row for each column."""
        framing = self._framing
        key = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")
        tail = self._tails.pop(key, None) or Tail(np.empty((self._columns, 0), framing.dtype), 0)
        held = tail.samples.shape[1]
        samples = np.empty((self._columns, held + len(rows)), framing.dtype)
        samples[:, :held] = tail.samples
        samples[:, held:] = rows.T

        ready = tail.unframed + len(rows)
        unframed = ready - whole_frames(ready, framing) * framing.hop
        self._tails[key] = Tail(samples, unframed)
        self._trim()
        return samples[:, held - tail.unframed :]

    def history(self, column: int) -> Array:
        """All that is kept of a column, oldest first, with a gap of a frame between segments."""
        if not self._history:
            return np.empty(0, self._framing.dtype)
        gap = np.full(self._framing.length, np.nan, self._framing.dtype)
        parts = [part for tail in self._tails.values() for part in (gap, tail.samples[column])]
        return np.concatenate(parts[1:]) if parts else gap[:0]

    def copy(self, order: list[int]) -> Self:
        """A copy with the columns in this order."""
        copy = type(self)(self._framing, self._columns, self._history)
        copy._tails = {key: Tail(tail.samples[order], tail.unframed) for key, tail in self._tails.items()}
        return copy

    def merge(self, other: Self) -> None:
        """Take the other's segments as older than these."""
        self._tails = {key: tail for key, tail in other._tails.items() if key not in self._tails} | self._tails
        self._trim()

    def arrays(self) -> dict[str, Array]:
        """A snapshot holds only finite values, so gaps are stored as values too large to count."""
        tails = self._tails.values()
        parts = [np.empty((self._columns, 0), self._framing.dtype), *(tail.samples for tail in tails)]
        values = np.ascontiguousarray(np.concatenate(parts, axis=1)).view(np.float64)
        return {
            "keys": np.array(list(self._tails), np.uint64),
            "lengths": np.array([tail.samples.shape[1] for tail in tails], np.int64),
            "unframed": np.array([tail.unframed for tail in tails], np.int64),
            "samples": np.where(np.abs(values) < LARGEST, values, 2 * LARGEST),
        }

    def restore(self, arrays: snapshot.Arrays) -> None:
        keys = arrays.take("keys", np.uint64, None)
        lengths = arrays.take("lengths", np.int64, len(keys))
        unframed = arrays.take("unframed", np.int64, len(keys))
        sound = (unframed >= 0) & (unframed < self._framing.length) & (unframed <= lengths)
        snapshot.require(
            sound.all() and (lengths <= self._history + self._framing.length).all(), "a segment is too long"
        )
        parts = 2 if self._framing.complex else 1
        values = arrays.take("samples", np.float64, self._columns, int(lengths.sum()) * parts)
        values[np.abs(values) >= LARGEST] = np.nan
        pieces = np.split(values.view(self._framing.dtype), np.cumsum(lengths)[:-1], axis=1)
        self._tails = {int(key): Tail(piece, int(n)) for key, piece, n in zip(keys, pieces, unframed, strict=False)}
        self._trim()

    def _trim(self) -> None:
        """Keep the most recent segments. They share the history, and the most recent has first call on it."""
        room = self._history
        kept = []
        for key, tail in list(reversed(self._tails.items()))[:OPEN_SEGMENTS]:
            held = tail.samples.shape[1]
            keep = min(max(room, tail.unframed), held)
            room = max(room - keep, 0)
            kept.append((key, tail if keep == held else Tail(tail.samples[:, held - keep :].copy(), tail.unframed)))
        self._tails = dict(reversed(kept))
