"""What can be asked of a scalar map."""

from collections.abc import Sequence
from typing import Any

from equiquant.base import Map
from equiquant.clean import CleanSource, Denoiser, Pair
from equiquant.distribution import Distribution
from equiquant.scalar.codebooks import codebook_of
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.rules import RULES
from equiquant_api.arrays import Array
from equiquant_api.checks import (
    CHANNELS,
    OBJECTIVES,
    SOURCES,
    Channel,
    Method,
    Objective,
    Source,
    check_choice,
)
from equiquant_api.codebooks import ScalarCodebook
from equiquant_api.errors import InvalidArgument, NotReady
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Intervals
from equiquant_api.samples import Samples
from equiquant_api.verbs import Column, ScalarVerbs


class Queries(Map[ScalarOptions], ScalarVerbs):
    """The reading half of `ScalarMap`. Each answer comes from one state, and is kept until that changes."""

    def _start(self) -> None:
        self._rule = RULES[self.options.rule]
        self._learners = {channel: self._rule(self.options) for channel in CHANNELS}
        self._clean = CleanSource(self.options, self._rule.clean_methods)
        self._distributions: dict[Channel, dict[int, Distribution | None]] = {}
        self._functions: dict[object, Any] = {}

    def distribution(
        self, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Distribution:
        index, method = self.row_format.column_index(column), self._method(source, method)
        if source == "clean":
            return self._clean.distribution(index, self._pair(index), method)
        ((found,),) = self._read((source,), range(index, index + 1))
        if found is None:
            raise _empty(source, f" in column {column!r}" * (self.options.columns > 1))
        return found

    def codebook(
        self,
        source: Source = "observed",
        column: Column = 0,
        method: Method | None = None,
        objective: Objective = "entropy",
    ) -> ScalarCodebook:
        objective = check_choice("objective", objective, OBJECTIVES)
        return codebook_of(self.distribution(source, column, method), self.options.levels, objective)

    def quantizer(
        self, source: Source = "observed", method: Method | None = None, objective: Objective = "entropy"
    ) -> ScalarQuantizer:
        method, objective = self._method(source, method), check_choice("objective", objective, OBJECTIVES)
        key, known = (source, method, objective), self._functions
        if key not in known:
            found = self._clean.distributions(self._pairs(), method) if source == "clean" else self._all_of(source)
            books = [codebook_of(each, self.options.levels, objective) if each else None for each in found]
            known[key] = ScalarQuantizer(self.row_format, books)
        quantizer: ScalarQuantizer = known[key]
        return quantizer

    def denoiser(self) -> Denoiser:
        """`denoise`, as a function that later learning does not change."""
        known = self._functions
        if Denoiser not in known:
            known[Denoiser] = self._clean.denoiser(self._pairs(), self.row_format)
        denoiser: Denoiser = known[Denoiser]
        return denoiser

    def denoise(self, samples: Samples) -> Array:
        return self.denoiser()(samples)

    def report(self, column: Column = 0) -> ColumnReport:
        index = self.row_format.column_index(column)
        return self._clean.report(index, self._pair(index))

    def reports(self) -> tuple[ColumnReport, ...]:
        return tuple(self._clean.report(column, pair) for column, pair in enumerate(self._pairs()))

    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        index, levels = self.row_format.column_index(column), self.options.levels
        return self._clean.intervals(
            index, self._pair(index), confidence, lambda clean: codebook_of(clean, levels, "entropy").thresholds
        )

    def _method(self, source: Source, method: Method | None) -> Method | None:
        if check_choice("source", source, SOURCES) == "clean":
            return self._clean.choose(method)
        if method is not None:
            raise InvalidArgument(f"a method applies to the clean source only; leave it out for {source!r}")
        return None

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

    def _pair(self, column: int) -> Pair:
        (observed,), (noise,) = self._read(CHANNELS, range(column, column + 1))
        return observed, noise

    def _pairs(self) -> list[Pair]:
        observed, noise = self._read(CHANNELS, range(self.options.columns))
        return list(zip(observed, noise, strict=True))

    def _all_of(self, channel: Channel) -> list[Distribution | None]:
        (found,) = self._read((channel,), range(self.options.columns))
        if not any(found):
            raise _empty(channel)
        return found

    def _changed(self, channel: Channel) -> None:
        # Dropped, not cleared: a reader that is still at work must fill the old ones.
        self._distributions.pop(channel, None)
        self._functions = {}

    def _replaced(self, channel: Channel) -> None:
        """After a change that is not learning, a solve is not reused even if it still fits."""
        self._clean = CleanSource(self.options, self._rule.clean_methods)
        self._changed(channel)


def _empty(channel: Channel, where: str = "") -> NotReady:
    return NotReady(f"the {channel} channel is empty{where}; feed it with update(samples, channel={channel!r})")
