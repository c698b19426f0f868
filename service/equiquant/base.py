"""What scalar and vector maps have in common: two channels, lifetime counts, a lock and a snapshot."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from time import time as now
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from equiquant import snapshot
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, SOURCES, Channel, Source, check_choice, check_labels, check_limit
from equiquant_api.codebooks import Codebook
from equiquant_api.drift import Reference, check_reference
from equiquant_api.limits import MAX_STATE_BYTES
from equiquant_api.options import ScalarOptions, VectorOptions
from equiquant_api.results import Drift, Learned, MapInfo
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Rows, Samples
from equiquant_api.verbs import MapVerbs
from equiquant_api.weighing import Timestamp, batch_time, batch_weights

MapOptions = TypeVar("MapOptions", ScalarOptions, VectorOptions)


class Map(MapVerbs, ABC, Generic[MapOptions]):
    """A model that learns from two channels. Any number of threads may use it at once.

    Reading never changes a map. A read copies what it needs under the lock, and does slow work outside it.
    """

    options: MapOptions

    def __init__(self, options: MapOptions) -> None:
        self.options = self.settle(options)
        check_limit("this map's state, in bytes", self.state_bytes(self.options), MAX_STATE_BYTES)
        self.row_format = RowFormat(self.options)
        self._keeps_clock = options.kind == "scalar" and options.half_life_seconds is not None
        self._has_segments = options.kind == "scalar" and options.sample_rate is not None
        self._lock: AbstractContextManager[object] = threading.Lock()
        self._labels: dict[str, str] = {}
        self._learned = dict.fromkeys(CHANNELS, 0)
        self._skipped = dict.fromkeys(CHANNELS, 0)
        self._start()

    @classmethod
    def from_options(cls, options: MapOptions) -> Self:
        """An empty map, from options that are a record already."""
        model = cls.__new__(cls)
        Map.__init__(model, options)
        return model

    @classmethod
    def from_snapshot(cls, info: MapInfo, arrays: snapshot.Arrays) -> Self:
        """The map that a decoded snapshot holds."""
        model = cls.from_options(info.options)  # type: ignore[arg-type]
        snapshot.require(len(info.remembered_names) in (0, info.options.width), "its names do not fit its columns")
        model.row_format = RowFormat(model.options, info.remembered_names)
        model.set_labels(info.labels)
        model._learned |= info.learned
        model._skipped |= info.skipped
        model._restore(arrays)
        return model

    def update(
        self,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Learned:
        if type(samples) is not np.ndarray or timestamp is not None or weights is not None or self._has_segments:
            return self.update_segment("", samples, channel, timestamp, weights=weights)
        # The usual call needs no names, times or segment, whose handling would be a third of a small batch's cost.
        channel = check_choice("channel", channel, CHANNELS)
        values = self.row_format.check(samples)
        time = now() if self._keeps_clock else None
        with self._lock:
            done = self._learn(values, channel, time)
            self._learned[channel] += done.learned
            self._skipped[channel] += done.skipped
        return done

    def update_segment(
        self,
        segment: str,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Learned:
        """`update`, for one of several senders. A waveform's batches continue those of the same segment, and no other.

        Args:
            segment: Any name, such as a file's. That of `update` is empty.
            samples: As for `update`.
            channel: As for `update`.
            timestamp: As for `update`.
            weights: As for `update`.
        """
        channel = check_choice("channel", channel, CHANNELS)
        rows = self.row_format.read(samples)
        time = batch_time(self.options, timestamp, len(rows.values))
        weights = batch_weights(self.options, samples, weights, len(rows.values))
        return self.update_checked(segment, Rows(rows.values, rows.names, weights), channel, time)

    def update_checked(self, segment: str, rows: Rows, channel: Channel, time: float | Floats | None) -> Learned:
        """`update_segment`, for a caller that has made its checks itself, as a server has of a whole request."""
        weights = rows.weights
        with self._lock:
            if rows.names:
                rows = self.row_format.read(rows)  # Another thread may have given the columns their order meanwhile.
                self.row_format = self.row_format.remembering(rows)
            if weights is not None or isinstance(time, np.ndarray):
                done = self._learn_weighed(rows.values, channel, time, weights)
            else:
                done = self._learn_segment(segment, rows.values, channel, time)
            self._learned[channel] += done.learned
            self._skipped[channel] += done.skipped
        return done

    def use_lock(self, lock: AbstractContextManager[object]) -> None:
        """Guard the state with this lock, such as one that can give up. No other thread may have the map yet."""
        self._lock = lock

    def drift(self, reference: Reference, source: Source | None = None) -> tuple[Drift, ...]:
        books = check_reference(self.options, reference)
        return self._drift(books, "observed" if source is None else check_choice("source", source, SOURCES))

    def reset(self, channel: Channel) -> None:
        channel = check_choice("channel", channel, CHANNELS)
        with self._lock:
            self._reset(channel)

    def set_labels(self, labels: Mapping[str, str]) -> None:
        checked = check_labels(labels)
        with self._lock:
            self._labels = checked

    def info(self) -> MapInfo:
        with self._lock:
            return self._info()

    def to_bytes(self) -> bytes:
        with self._lock:
            return snapshot.encode(self._info(), self._arrays())

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return self._from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        chosen = self.options.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in chosen.items())})"

    @classmethod
    def _from_bytes(cls, data: bytes) -> Self:
        return cls.from_snapshot(*snapshot.decode(data))

    def _info(self) -> MapInfo:
        return MapInfo(
            options=self.options,
            labels=self._labels,
            learned=self._learned,
            skipped=self._skipped,
            remembered_names=self.row_format.remembered_names,
        )

    def _learn_segment(self, segment: str, samples: Array, channel: Channel, time: float | None) -> Learned:
        """`_learn`, for a map to which the segment matters."""
        return self._learn(samples, channel, time)

    def _learn_weighed(
        self, samples: Array, channel: Channel, time: float | Floats | None, weights: Floats | None
    ) -> Learned:
        """`_learn` with a time or a weight for each row. The checks let those through only where this is overridden."""
        raise NotImplementedError

    @abstractmethod
    def _drift(self, books: tuple[Codebook | None, ...], source: Source) -> tuple[Drift, ...]:
        """How far a source has moved from checked codebooks."""

    @classmethod
    @abstractmethod
    def settle(cls, options: MapOptions) -> MapOptions:
        """The options with the rule's defaults filled in. Refuses those that the rule cannot honour."""

    @classmethod
    @abstractmethod
    def state_bytes(cls, options: MapOptions) -> int:
        """The most memory that the state of a map with these settled options can take."""

    @abstractmethod
    def _start(self) -> None:
        """Set up the state of an empty map."""

    @abstractmethod
    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        """Learn checked samples, under the lock."""

    @abstractmethod
    def _reset(self, channel: Channel) -> None:
        """Empty a channel, under the lock."""

    @abstractmethod
    def _arrays(self) -> Mapping[str, Array]:
        """The whole state, under the lock."""

    @abstractmethod
    def _restore(self, arrays: snapshot.Arrays) -> None:
        """Take the state from `_arrays`, checking all that a kernel relies on."""
