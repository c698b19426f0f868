"""What can be asked of a scalar map."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from equiquant.base import Map
from equiquant.clean import CleanSource, Denoiser, Pair, for_each_column
from equiquant.distribution import Distribution
from equiquant.scalar.codebooks import MOST_REMEMBERED, codebook_of
from equiquant.scalar.complex.clean import ComplexCleanSource
from equiquant.scalar.complex.mixture import mixture_of
from equiquant.scalar.denoising import MapDenoising, WaveformDenoiser, WaveformDenoising
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.rules import rule_for
from equiquant.scalar.rules.auto import LONG, audible_pairs
from equiquant.scalar.rules.rule import Reading, parts_per_column
from equiquant.waveform import Framing, Knowledge, Waveforms
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import (
    CHANNELS,
    OBJECTIVES,
    SOURCES,
    Channel,
    Method,
    Objective,
    Source,
    check_choice,
    check_levels,
)
from equiquant_api.codebooks import Codebook, ScalarCodebook
from equiquant_api.drift import drift_of_distribution
from equiquant_api.errors import InvalidArgument, NotReady, empty_channel
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Drift, Intervals, Spectrum
from equiquant_api.samples import Samples
from equiquant_api.verbs import Column, ScalarVerbs, clean_pieces

NEVER_PAUSES = "a signal that never pauses needs samples of the noise alone in the noise channel"


@dataclass
class Functions:
    """The quantizers and the denoiser that have been made from one state of a map."""

    quantizers: dict[tuple[Source, Method | None, Objective, int], ScalarQuantizer] = field(default_factory=dict)
    denoiser: Denoiser | WaveformDenoiser | None = None


def framing_of(options: ScalarOptions) -> Framing | None:
    """The frames of a map's waveforms, or None if it has no sample rate."""
    return Framing.at(options.sample_rate, options.complex) if options.sample_rate else None


class Queries(Map[ScalarOptions], ScalarVerbs):
    """The reading half of `ScalarMap`. Each answer comes from one state, and is kept until that changes."""

    def _start(self) -> None:
        self._rules = {channel: rule_for(self.options)(self.options) for channel in CHANNELS}
        self._clean = self._new_clean_source()
        # For each channel, by the least half-life that was asked for and then by column.
        self._distributions: dict[Channel, dict[float, dict[int, Distribution | None]]] = {}
        self._functions: Functions | None = None
        framing = framing_of(self.options)
        self._waveforms = Waveforms(framing, self.options.columns) if framing else None
        self.changes = 0
        """Grows whenever the map changes."""

    def distribution(
        self, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Distribution:
        index = self.row_format.column_index(column)
        method = self._checked_method(source, method)
        if source == "clean":
            return self._clean.distribution(index, self._pair(index), method)
        ((found,),) = self._read([source], range(index, index + 1), self._least_half_life(source))
        if found is None:
            raise NotReady(empty_channel(source, f" in column {column!r}" if self.options.columns > 1 else ""))
        return found

    def observed_later(self, columns: int) -> Reading:
        """Copy the state of the first columns, which is quick. The result gives their observed distributions, once."""
        with self._lock:
            reading = self._rules["observed"].read(slice(0, columns * parts_per_column(self.options)))
        return (lambda: _mixtures(reading())) if self.options.complex else reading

    def codebook(
        self,
        source: Source = "observed",
        column: Column = 0,
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> ScalarCodebook:
        objective = check_choice("objective", objective, OBJECTIVES)
        levels = self._checked_levels(levels)
        return codebook_of(self.distribution(source, column, method), levels, objective)

    def quantizer(
        self,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> ScalarQuantizer:
        method = self._checked_method(source, method)
        objective = check_choice("objective", objective, OBJECTIVES)
        levels = self._checked_levels(levels)
        quantizers = self._current_functions().quantizers
        key = (source, method, objective, levels)
        quantizer = quantizers.get(key)
        if quantizer is None:
            books = [codebook_of(each, levels, objective) if each else None for each in self._all_of(source, method)]
            if len(quantizers) >= MOST_REMEMBERED:
                quantizers.clear()
            quantizer = quantizers[key] = ScalarQuantizer(self.row_format, books)
        return quantizer

    def denoiser(self) -> Denoiser | WaveformDenoiser:
        """Give `denoise` as a function of samples, which later learning does not change."""
        functions = self._current_functions()
        if functions.denoiser is None and self._waveforms:
            functions.denoiser = WaveformDenoiser(self.row_format, self._waveforms.framing, self.knowledge())
        elif functions.denoiser is None:
            functions.denoiser = self._clean.denoiser(self._pairs(), self.row_format)
        return functions.denoiser

    def denoise(self, samples: Samples) -> Array:
        return self.denoiser()(samples)

    def denoise_stream(self, chunks: Iterable[Samples]) -> Iterator[Array]:
        denoising = self.denoising()

        def followed() -> Iterator[Samples]:
            for chunk in chunks:
                denoising.follow(self)
                yield chunk

        return clean_pieces(denoising, followed())

    def denoising(self, position: int = 0) -> MapDenoising:
        """Start to denoise rows that the caller pushes in pieces.

        Args:
            position: The rows that came before, if this takes over from a denoising that was cut.
        """
        return WaveformDenoising(self, self._waveforms.framing, position) if self._waveforms else MapDenoising(self)

    def knowledge(self) -> list[Knowledge]:
        """Give a copy of what is known of each waveform, from which a denoiser starts."""
        with self._lock:
            return self._need_waveforms().knowledge()

    def noise_spectrum(self, column: Column = 0) -> Spectrum:
        waveforms = self._need_waveforms()
        index = self.row_format.column_index(column)
        with self._lock:
            density = waveforms.noise_density(index)
            signal_density = waveforms.signal_density(index)
        if density is None:
            raise NotReady(f"nothing has looked like noise yet; {NEVER_PAUSES}")
        return Spectrum(waveforms.framing.frequencies(), density, signal_density)

    def report(self, column: Column = 0) -> ColumnReport:
        index = self.row_format.column_index(column)
        (report,) = self._with_half_lives([self._report(index, self._pair(index))])
        return report

    def reports(self) -> tuple[ColumnReport, ...]:
        return self._with_half_lives(for_each_column(self._report, self._pairs()))

    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        def thresholds_of(clean: Distribution) -> Floats:
            return codebook_of(clean, self.options.levels, "entropy").thresholds

        index = self.row_format.column_index(column)
        return self._clean.intervals(index, self._pair(index), confidence, thresholds_of)

    def _report(self, column: int, pair: Pair) -> ColumnReport:
        """A waveform's noise level is that of the last few seconds, whatever the channels remember."""
        report = self._clean.report(column, pair)
        if self._waveforms is None:
            return report
        with self._lock:
            level = self._waveforms.noise_level(column)
        if level is not None:
            report = report.model_copy(update={"noise_level": level})
        observed, noise = pair
        if observed and not noise:
            report = report.model_copy(update={"not_ready": f"no pause has been found yet; {NEVER_PAUSES}"})
        return report

    def _need_waveforms(self) -> Waveforms:
        if self._waveforms is None:
            raise InvalidArgument("this map's rows are not a waveform's samples; create a map with a sample rate")
        return self._waveforms

    def _with_half_lives(self, reports: Sequence[ColumnReport]) -> tuple[ColumnReport, ...]:
        """Add the observed channel's half-life to each report. A complex column has the shorter of its parts'."""
        with self._lock:
            chosen = self._rules["observed"].half_lives()
        if chosen is None:
            return tuple(report.model_copy(update={"half_life": self.options.half_life}) for report in reports)
        by_column = chosen.reshape(self.options.columns, -1).min(axis=1).tolist()
        return tuple(report.model_copy(update={"half_life": by_column[report.column]}) for report in reports)

    def _drift(self, books: tuple[Codebook | None, ...], source: Source) -> tuple[Drift, ...]:
        present = self._all_of(source, None)
        return tuple(drift_of_distribution(column, book, present[column]) for column, book in enumerate(books))

    def _least_half_life(self, channel: Channel) -> float:
        """A map that chooses its memory gives the noise a long one, since that is there to be subtracted."""
        return LONG[0] if channel == "noise" and self.options.half_life == "auto" else 0

    def _checked_levels(self, levels: int | None) -> int:
        if levels is None:
            return self.options.levels
        return check_levels(levels, rule_for(self.options).most_levels(self.options))

    def _new_clean_source(self) -> CleanSource | ComplexCleanSource:
        kind = ComplexCleanSource if self.options.complex else CleanSource
        return kind(self.options, rule_for(self.options).clean_methods)

    def _current_functions(self) -> Functions:
        """They are made on demand, so that a small update need not pay for new ones."""
        functions = self._functions
        if functions is None:
            functions = self._functions = Functions()
        return functions

    def _checked_method(self, source: Source, method: Method | None) -> Method | None:
        """The method that infers the source, with its default filled in. A channel has none."""
        if check_choice("source", source, SOURCES) == "clean":
            return self._clean.choose(method)
        if method is not None:
            raise InvalidArgument(f"a method applies to the clean source only; leave it out for {source!r}")
        return None

    def _read(
        self, channels: Sequence[Channel], columns: range, least_half_life: float = 0
    ) -> list[list[Distribution | None]]:
        """These columns' distributions in each channel, from one state. They are kept until their channel changes."""
        width = parts_per_column(self.options)
        parts = slice(width * columns.start, width * columns.stop)
        with self._lock:
            caches = [self._distributions.setdefault(name, {}).setdefault(least_half_life, {}) for name in channels]
            readings = [
                (cache, self._rules[channel].read(parts, least_half_life))
                for channel, cache in zip(channels, caches, strict=True)
                if not all(column in cache for column in columns)
            ]
        for cache, reading in readings:
            found = _mixtures(reading()) if self.options.complex else reading()
            for column, distribution in zip(columns, found, strict=True):
                cache.setdefault(column, distribution)
        return [[cache[column] for column in columns] for cache in caches]

    def _pair(self, column: int) -> Pair:
        (pair,) = self._pairs(range(column, column + 1))
        return pair

    def _pairs(self, columns: range | None = None) -> list[Pair]:
        """The channels from which the clean signal is inferred, by default of every column."""
        columns = columns or range(self.options.columns)

        def read(least_half_life: float) -> list[Pair]:
            return list(zip(*self._read(CHANNELS, columns, least_half_life), strict=True))

        return audible_pairs(read) if self.options.half_life == "auto" else read(0)

    def _all_of(self, source: Source, method: Method | None) -> list[Distribution | None]:
        if source == "clean":
            return self._clean.distributions(self._pairs(), method)
        (found,) = self._read([source], range(self.options.columns), self._least_half_life(source))
        if not any(found):
            raise NotReady(empty_channel(source))
        return found

    def _changed(self, channel: Channel) -> None:
        # Dropped, not cleared: a reader that is still at work must fill the old ones.
        self._distributions.pop(channel, None)
        self._functions = None
        self.changes += 1

    def _replaced(self, channel: Channel) -> None:
        """After a change that is not learning, a solve is not reused even if it still fits."""
        self._clean = self._new_clean_source()
        self._changed(channel)


def _mixtures(parts: Sequence[Distribution | None]) -> list[Distribution | None]:
    """The distributions of complex columns, given those of their parts."""
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [mixture_of(real, imaginary) if real and imaginary else None for real, imaginary in pairs]
