"""A scalar map on a server, blocking and async. `ScalarVerbs` documents the verbs."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import cast

from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Channel, Method, Objective, Source
from equiquant_api.codebooks import ScalarCodebook
from equiquant_api.distribution import Distribution
from equiquant_api.options import ScalarOptions
from equiquant_api.quantizers import PlainScalarQuantizer
from equiquant_api.results import ColumnReport, Intervals, Quantized, Spectrum
from equiquant_api.samples import Samples, as_numbers
from equiquant_api.verbs import Column, MapOrBytes, ScalarVerbs, clean_pieces
from equiquant_api.wire import convert
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_api.wire.v1 import maps_pb2
from equiquant_client.awaiting import async_watch, awaitable, each_of, in_thread
from equiquant_client.calls import joined, one_number, view_of
from equiquant_client.denoising import DenoisingCall
from equiquant_client.remote import AsyncMap, RemoteMap, channel_number
from equiquant_client.watch import Watch


class RemoteScalarMap(RemoteMap[ScalarOptions], ScalarVerbs):
    """A scalar map on a server. A `source` or `objective` of None stands for the usual default, or for a pin's."""

    def quantize(
        self,
        samples: Samples,
        source: Source | None = None,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
        pin: str | None = None,
    ) -> Quantized:
        view = view_of(source, method, objective, pin, levels)
        return self._calls.quantize(view, self.options, self._format_for(samples).check(samples))

    def quantizer(
        self,
        source: Source | None = None,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
        pin: str | None = None,
    ) -> PlainScalarQuantizer:
        codebooks = self.codebooks(source, method, objective, levels=levels, pin=pin)
        return PlainScalarQuantizer(self._present_format(), codebooks)

    def codebook(
        self,
        source: Source | None = None,
        column: Column = 0,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
        pin: str | None = None,
    ) -> ScalarCodebook:
        view = view_of(source, method, objective, pin, levels)
        request = pb.GetCodebooksRequest(map=self._ref, view=view, column=self._index(column))
        (message,) = self._calls.chunked(self._connection.codebooks.GetCodebooks, request).codebooks
        return cast(ScalarCodebook, convert.codebook_from_message(message))

    def codebooks(
        self,
        source: Source | None = None,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
        pin: str | None = None,
    ) -> tuple[ScalarCodebook | None, ...]:
        return self._calls.codebooks(view_of(source, method, objective, pin, levels))

    def distribution(
        self, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Distribution:
        request = pb.GetDistributionRequest(
            map=self._ref,
            source=convert.SOURCE.number(source),
            method=convert.METHOD.number(method),
            column=self._index(column),
        )
        return convert.distribution_from_message(self._calls.unary(self._connection.codebooks.GetDistribution, request))

    def quantiles(
        self, levels: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        return self._evaluate("quantiles", as_numbers(levels, "levels"), source, column, method)

    def cdf(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        return self._evaluate("cdf", as_numbers(x, "x"), source, column, method)

    def density(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        return self._evaluate("density", as_numbers(x, "x"), source, column, method)

    def denoise(self, samples: Samples) -> Array:
        rows = self._format_for(samples).check(samples)
        first = pb.DenoiseRequest(map=self._ref)
        return joined(self._calls.by_rows(self._connection.codebooks.Denoise, first, "samples", rows), "values")

    def denoise_stream(self, chunks: Iterable[Samples]) -> Iterator[Array]:
        with closing(self._denoising()) as call:
            yield from clean_pieces(call, chunks)

    def noise_spectrum(self, column: Column = 0) -> Spectrum:
        request = pb.GetNoiseSpectrumRequest(map=self._ref, column=self._index(column))
        return convert.spectrum_from_message(self._calls.unary(self._connection.codebooks.GetNoiseSpectrum, request))

    def report(self, column: Column = 0) -> ColumnReport:
        return self._reports(self._index(column))[0]

    def reports(self) -> tuple[ColumnReport, ...]:
        return self._reports(None)

    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        request = pb.GetIntervalsRequest(
            map=self._ref, column=self._index(column), confidence=one_number(confidence, "confidence")
        )
        return convert.intervals_from_message(self._calls.unary(self._connection.codebooks.GetIntervals, request))

    def merge(self, other: MapOrBytes) -> None:
        self._calls.upload(
            self._connection.maps.MergeMap, maps_pb2.MergeMapRequest(map=self._ref), _without_pins(other)
        )

    def copy_channel(self, other: MapOrBytes, channel: Channel = "noise") -> None:
        first = maps_pb2.CopyChannelRequest(map=self._ref, channel=channel_number(channel))
        self._calls.upload(self._connection.maps.CopyChannel, first, _without_pins(other))

    def watch(
        self,
        source: Source | None = None,
        column: Column = 0,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
        interval: float = 0.25,
    ) -> Watch[ScalarCodebook]:
        """Give one column's codebook as soon as there is one, and again whenever it has moved.

        Args:
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
            objective: As for `quantize`.
            levels: As for `quantize`.
            interval: The least time between two codebooks, from 0.05 to 3,600 seconds.
        """
        request = pb.WatchCodebookRequest(
            map=self._ref,
            view=view_of(source, method, objective, levels=levels),
            column=self._index(column),
            interval_seconds=one_number(interval, "interval"),
        )
        return Watch(self._connection, request)

    def _denoising(self) -> DenoisingCall:
        return DenoisingCall(self._calls, lambda chunk: self._format_for(chunk).check(chunk), self.options.sample_rate)

    def _index(self, column: Column) -> int:
        row_format = self._present_format() if isinstance(column, str) else self.row_format
        return row_format.column_index(column)

    def _evaluate(self, function: str, points: Array, source: Source, column: Column, method: Method | None) -> Floats:
        first = pb.EvaluateRequest(
            map=self._ref,
            function=convert.FUNCTION.number(function),
            source=convert.SOURCE.number(source),
            method=convert.METHOD.number(method),
            column=self._index(column),
        )
        responses = self._calls.by_rows(self._connection.codebooks.Evaluate, first, "points", points.reshape(-1))
        return joined(responses, "values").reshape(points.shape)[()]

    def _reports(self, column: int | None) -> tuple[ColumnReport, ...]:
        request = pb.GetReportRequest(map=self._ref, column=column)
        response = self._calls.chunked(self._connection.codebooks.GetReport, request)
        return tuple(map(convert.column_report_from_message, response.columns))


class AsyncScalarMap(AsyncMap[ScalarOptions]):
    """A `RemoteScalarMap` whose calls are awaited."""

    quantize = awaitable(RemoteScalarMap.quantize)
    quantizer = awaitable(RemoteScalarMap.quantizer)
    codebook = awaitable(RemoteScalarMap.codebook)
    codebooks = awaitable(RemoteScalarMap.codebooks)
    distribution = awaitable(RemoteScalarMap.distribution)
    quantiles = awaitable(RemoteScalarMap.quantiles)
    cdf = awaitable(RemoteScalarMap.cdf)
    density = awaitable(RemoteScalarMap.density)
    denoise = awaitable(RemoteScalarMap.denoise)
    noise_spectrum = awaitable(RemoteScalarMap.noise_spectrum)
    report = awaitable(RemoteScalarMap.report)
    reports = awaitable(RemoteScalarMap.reports)
    intervals = awaitable(RemoteScalarMap.intervals)
    merge = awaitable(RemoteScalarMap.merge)
    copy_channel = awaitable(RemoteScalarMap.copy_channel)
    watch = async_watch(RemoteScalarMap.watch)

    async def denoise_stream(self, chunks: Iterable[Samples] | AsyncIterable[Samples]) -> AsyncIterator[Array]:
        with closing(cast(RemoteScalarMap, self.blocking)._denoising()) as call:
            async for chunk in each_of(chunks):
                piece = await in_thread(partial(call.push, chunk))
                if len(piece):
                    yield piece
            rest = await in_thread(call.finish)
            if len(rest):
                yield rest

    denoise_stream.__doc__ = ScalarVerbs.denoise_stream.__doc__


def _without_pins(other: MapOrBytes) -> MapOrBytes:
    return other.export(pins=False) if isinstance(other, RemoteMap) else other
