"""Scalar maps: an independent quantizer for each column."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from equiquant import snapshot
from equiquant.base import Map
from equiquant.clean import CleanSource
from equiquant.distribution import Distribution
from equiquant.scalar.codebooks import codebook_of
from equiquant.scalar.learner import Learner
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.rules import RULES
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.checks import (
    CHANNELS,
    METHODS,
    OBJECTIVES,
    SOURCES,
    Channel,
    Method,
    Objective,
    Source,
    check_choice,
)
from equiquant_protos.codebooks import ScalarCodebook
from equiquant_protos.errors import InvalidArgument, LimitExceeded, NotReady
from equiquant_protos.options import ScalarOptions
from equiquant_protos.results import ColumnReport, Intervals, Learned, Quantized
from equiquant_protos.samples import Samples

Column = int | str

ONE_LEARNED = Learned(1, 0)


class ScalarMap(Map[ScalarOptions]):
    """Learns the distribution of each column of a stream, and gives quantizers whose cells are equally likely.

    Fed noise alone as well, it also infers the clean signal. With the default rule a quantile's rank is typically right
    to within 2e-4, from under 20 kB of state for each column and channel.

    Args:
        levels: The cells of each codebook.
        columns: How many there are, or their names.
        half_life: A sample that is this many rows old weighs half as much. None never forgets.
        rule: `mer` counts, and needs no tuning. `mer-basic` and `mer-fast` are eq. 11 and 12 of Van Hulle (1996), "The
            formation of topographic maps which maximize the average mutual information of the output responses to
            noiseless input signals".
        half_life_seconds: As `half_life`, by the timestamps of the batches.
        learning_rate: The step of the paper's rules, in the samples' units.
        complex: Samples are complex, and both parts share their column's quantizer.
        clean_bounds: The least and greatest possible clean value; None for no bound.

    Example:
        >>> model = ScalarMap(levels=4)
        >>> model.update(range(100))
        Learned(learned=100, skipped=0)
        >>> model.codebook().thresholds
        array([24.5, 49.5, 74.5])
    """

    _quantizers: dict[tuple[Source, Method | None, Objective], ScalarQuantizer]

    def __init__(
        self,
        levels: int = 32,
        columns: int | Sequence[str] = 1,
        half_life: float | None = None,
        rule: str = "mer",
        *,
        half_life_seconds: float | None = None,
        learning_rate: float | None = None,
        complex: bool = False,
        clean_bounds: tuple[float | None, float | None] | None = None,
    ) -> None:
        options = ScalarOptions.checked(
            levels=levels,
            columns=columns,
            half_life=half_life,
            rule=rule,
            half_life_seconds=half_life_seconds,
            learning_rate=learning_rate,
            complex=complex,
            clean_bounds=clean_bounds,
        )
        super().__init__(options)

    def update(self, samples: Samples, channel: Channel = "observed", timestamp: float | None = None) -> Learned:
        """Learn a batch of shape (n,) or (n, columns). NaN and infinities are skipped, and counted."""
        # A lone float skips the arrays, which would cost several times what learning it does.
        value: object = None
        if isinstance(samples, list) and len(samples) == 1:
            value = samples[0]
        elif type(samples) is np.ndarray and samples.shape == (1,) and samples.dtype.kind == "f":
            value = samples.item()
        plain = self._plain and timestamp is None and type(channel) is str and channel in CHANNELS
        if not (plain and isinstance(value, float) and math.isfinite(value)):
            return Map.update(self, samples, channel, timestamp)
        with self._lock:
            self._clock += 1
            self._learners[channel].learn_one(value, self._clock)
            self._learned[channel] += 1
            self._changed(channel)
        return ONE_LEARNED

    def distribution(
        self, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Distribution:
        """One column's distribution as it is now."""
        index, method = self.options.column_index(column), self._method(source, method)
        if source == "clean":
            return self._clean.distribution(index, method)
        ((found,),) = self._read((source,), range(index, index + 1))
        if found is None:
            raise _empty(source, f" in column {column!r}" * (self.options.columns > 1))
        return found

    def quantiles(
        self, levels: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """The value at each level from 0 to 1. Those two give the extremes of what is not forgotten."""
        return self.distribution(source, column, method).quantiles(levels)

    def cdf(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """The share at or under each x."""
        return self.distribution(source, column, method).cdf(x)

    def density(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """A smooth density at each x."""
        return self.distribution(source, column, method).density(x)

    def codebook(
        self,
        source: Source = "observed",
        column: Column = 0,
        method: Method | None = None,
        objective: Objective = "entropy",
    ) -> ScalarCodebook:
        """One column's cells: equally likely for the objective `entropy`, of least squared error for `distortion`."""
        objective = check_choice("objective", objective, OBJECTIVES)
        return codebook_of(self.distribution(source, column, method), self.options.levels, objective)

    def codebooks(
        self, source: Source = "observed", method: Method | None = None, objective: Objective = "entropy"
    ) -> tuple[ScalarCodebook | None, ...]:
        """Every column's codebook, with None for each that is not ready. Raises `NotReady` if none is."""
        return self.quantizer(source, method, objective).codebooks

    def quantizer(
        self, source: Source = "observed", method: Method | None = None, objective: Objective = "entropy"
    ) -> ScalarQuantizer:
        """The present `codebooks`, as a function of samples that later learning does not change."""
        method, objective = self._method(source, method), check_choice("objective", objective, OBJECTIVES)
        key, known = (source, method, objective), self._quantizers
        if key not in known:
            found = self._all_clean(method) if source == "clean" else self._all_of(source)
            books = [codebook_of(each, self.options.levels, objective) if each else None for each in found]
            known[key] = ScalarQuantizer(self.options, books)
        return known[key]

    def quantize(
        self,
        samples: Samples,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective = "entropy",
    ) -> Quantized:
        """Each sample's code, with the codebooks that gave them. NaN gets -1, and infinities the end cells."""
        return self.quantizer(source, method, objective)(samples)

    def denoiser(self) -> Callable[[Samples], Array]:
        """`denoise`, as a function that later learning does not change."""
        return self._clean.denoiser()

    def denoise(self, samples: Samples) -> Array:
        """The mean of the clean value, given each noisy sample."""
        return self.denoiser()(samples)

    def report(self, column: Column = 0) -> ColumnReport:
        """What is known of one column's noise and clean signal."""
        return self._clean.report(self.options.column_index(column))

    def reports(self) -> tuple[ColumnReport, ...]:
        return tuple(map(self._clean.report, range(self.options.columns)))

    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        """For each clean threshold, the range that holds the true one with this probability."""
        thresholds = self.codebook("clean", column).thresholds
        return self._clean.intervals(self.options.column_index(column), thresholds, confidence)

    def reset(self, channel: Channel) -> None:
        super().reset(channel)
        self._forget_solves()

    def merge(self, other: "ScalarMap") -> None:
        """Add all that a map with equal options has learned, and its counts. Every sample keeps its age."""
        self._check_alike(other, "merge", tuple(ScalarOptions.model_fields))
        # One lock at a time, so that two maps can merge each other, and a map itself.
        with other._lock:
            learners, clock, info = other._copies(CHANNELS), other._clock, other._info()
        with self._lock:
            for channel in CHANNELS:
                if (
                    max(self._learned[channel] + info.learned[channel], self._skipped[channel] + info.skipped[channel])
                    >> 63
                ):
                    raise LimitExceeded("the merged counts would pass 2^63; merge each map only once")
            for channel, learner in learners.items():
                self._learners[channel].merge(self._on_own_clock(learner, clock))
                self._learned[channel] += info.learned[channel]
                self._skipped[channel] += info.skipped[channel]
                self._changed(channel)
        self._forget_solves()

    def copy_channel(self, other: "ScalarMap", channel: Channel = "noise") -> None:
        """Replace one channel, and its counts, with another map's: many maps can share one control."""
        channel = check_choice("channel", channel, CHANNELS)
        self._check_alike(
            other, "share a channel", [name for name in ScalarOptions.model_fields if name != "clean_bounds"]
        )
        with other._lock:
            learner, clock, info = other._copies((channel,))[channel], other._clock, other._info()
        with self._lock:
            self._learners[channel] = self._on_own_clock(learner, clock)
            self._learned[channel], self._skipped[channel] = info.learned[channel], info.skipped[channel]
            self._changed(channel)
        self._forget_solves()

    def _check_alike(self, other: object, verb: str, names: Sequence[str]) -> None:
        if not isinstance(other, ScalarMap):
            raise InvalidArgument(f"only two scalar maps can {verb}, got {type(other).__name__}")
        for name in names:
            ours, theirs = getattr(self.options, name), getattr(other.options, name)
            if ours != theirs:
                raise InvalidArgument(
                    f"maps need equal options to {verb}, but {name} is {ours!r:.80} and {theirs!r:.80}"
                )

    def _copies(self, channels: Sequence[Channel]) -> dict[Channel, Learner]:
        return {channel: self._learners[channel].copy() for channel in channels}

    def _on_own_clock(self, learner: Learner, clock: float) -> Learner:
        """Timestamps mean the same in every map, but a count of rows is a map's own."""
        if self.options.half_life:
            learner.shift(self._clock - clock)
        return learner

    def _method(self, source: Source, method: Method | None) -> Method | None:
        if check_choice("source", source, SOURCES) != "clean":
            if method is not None:
                raise InvalidArgument(f"a method applies to the clean source only; leave it out for {source!r}")
            return None
        methods = RULES[self.options.rule].clean_methods
        if method is not None and check_choice("method", method, METHODS) not in methods:
            raise InvalidArgument(
                f"the rule {self.options.rule} keeps no counts; choose {' or '.join(methods)} as method"
            )
        return method or methods[0]

    def _read(self, channels: Sequence[Channel], columns: range) -> list[list[Distribution | None]]:
        """These columns' distributions in each channel, from one state. They are kept until their channel changes."""
        with self._lock:
            known = [self._distributions.setdefault(channel, {}) for channel in channels]
            readings = [
                (found, self._learners[channel].read(slice(columns.start, columns.stop)))
                for channel, found in zip(channels, known, strict=True)
                if not all(map(found.__contains__, columns))
            ]
        for found, reading in readings:
            for column, distribution in zip(columns, reading(), strict=True):
                found.setdefault(column, distribution)
        return [[found[column] for column in columns] for found in known]

    def _both(self, column: int) -> tuple[Distribution | None, Distribution | None]:
        (observed,), (noise,) = self._read(CHANNELS, range(column, column + 1))
        return observed, noise

    def _all_of(self, channel: Channel) -> list[Distribution | None]:
        (found,) = self._read((channel,), range(self.options.columns))
        if not any(found):
            raise _empty(channel)
        return found

    def _all_clean(self, method: Method | None) -> list[Distribution | None]:
        found: list[Distribution | None] = []
        causes = []
        for column in range(self.options.columns):
            try:
                found.append(self._clean.distribution(column, method))
            except NotReady as cause:
                found.append(None)
                causes.append(str(cause))
        if not any(found):
            raise NotReady(causes[0])
        return found

    def _changed(self, channel: Channel) -> None:
        # Dropped, not cleared: a reader that is still at work must fill the old ones.
        self._distributions.pop(channel, None)
        self._quantizers = {}

    def _forget_solves(self) -> None:
        self._clean.forget()
        self._quantizers = {}

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        return RULES[check_choice("rule", options.rule, RULES)].settle(options)

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        return len(CHANNELS) * RULES[options.rule].state_bytes(options)

    def _start(self) -> None:
        self._learners = {channel: RULES[self.options.rule](self.options) for channel in CHANNELS}
        self._plain = self.options.columns == 1 and not (self.options.complex or self.options.half_life_seconds)
        self._clock = 0.0  # The rows of both channels.
        self._distributions: dict[Channel, dict[int, Distribution | None]] = {}
        self._quantizers = {}
        this = weakref.proxy(self)  # A cycle would keep a dropped map in memory until the next collection.
        self._clean = CleanSource(self.options, lambda column: this._both(column))

    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        if not len(samples):
            return Learned(0, 0)
        clock = self._clock + len(samples)
        learned = self._learners[channel].learn(samples, clock if time is None else time)
        self._clock = clock
        self._changed(channel)
        return Learned(learned, samples.size - learned)

    def _reset(self, channel: Channel) -> None:
        self._learners[channel] = RULES[self.options.rule](self.options)
        self._changed(channel)

    # A snapshot holds `clock`, the rows of both channels as one float64, and each channel's arrays under its name.
    def _arrays(self) -> Mapping[str, Array]:
        arrays = {"clock": np.array([self._clock])}
        for channel, learner in self._learners.items():
            arrays |= snapshot.nested(channel, learner.arrays())
        return arrays

    def _restore(self, arrays: snapshot.Arrays) -> None:
        self._clock = float(arrays.take("clock", np.float64, 1)[0])
        snapshot.require(0 <= self._clock < 2.0**63, "its clock is out of range")
        for channel, learner in self._learners.items():
            learner.restore(arrays.under(channel))


def _empty(channel: Channel, where: str = "") -> NotReady:
    return NotReady(f"the {channel} channel is empty{where}; feed it with update(samples, channel={channel!r})")
