"""A vector map on a server, blocking and async. `VectorVerbs` documents the verbs."""

from functools import reduce

from equiquant_api.arrays import Floats
from equiquant_api.checks import Source, check_whole
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.options import VectorOptions
from equiquant_api.quantizers import PlainVectorQuantizer
from equiquant_api.results import Quantized, VectorReport
from equiquant_api.samples import Samples, finite_rows
from equiquant_api.verbs import VectorVerbs
from equiquant_api.wire import convert
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_client.awaiting import async_watch, awaitable
from equiquant_client.calls import joined, one_number, view_of
from equiquant_client.remote import AsyncMap, RemoteMap
from equiquant_client.watch import Watch


class RemoteVectorMap(RemoteMap[VectorOptions], VectorVerbs):
    """A vector map on a server. A `source` of None stands for `observed`, or for a pin's."""

    def quantize(
        self, samples: Samples, source: Source | None = None, distances: bool = False, *, pin: str | None = None
    ) -> Quantized:
        view = view_of(source, pin=pin)
        return self._calls.quantize(view, self.options, self._format_for(samples).check(samples), bool(distances))

    def quantizer(self, source: Source | None = None, *, pin: str | None = None) -> PlainVectorQuantizer:
        codebooks = self.codebooks(source, pin=pin)
        return PlainVectorQuantizer(self._present_format(), codebooks)

    def codebook(self, source: Source | None = None, *, pin: str | None = None) -> VectorCodebook:
        return self.codebooks(source, pin=pin)[0]

    def codebooks(self, source: Source | None = None, *, pin: str | None = None) -> tuple[VectorCodebook, ...]:
        return self._calls.codebooks(view_of(source, pin=pin))

    def denoise(self, samples: Samples) -> Floats:
        rows = self._format_for(samples).check(samples)
        first = pb.DenoiseRequest(map=self._ref)
        return joined(self._calls.by_rows(self._connection.codebooks.Denoise, first, "samples", rows), "values")

    def sample(self, count: int, source: Source = "observed", seed: int | None = None) -> Floats:
        request = pb.SampleRequest(
            map=self._ref,
            source=convert.SOURCE.number(source),
            count=check_whole("count", count),
            seed=None if seed is None else check_whole("seed", seed),
        )
        return joined(self._calls.streamed(self._connection.codebooks.Sample, request), "rows")

    def report(self, source: Source = "observed", samples: Samples | None = None) -> VectorReport:
        stub = self._connection.codebooks
        if samples is None:
            request = pb.GetReportRequest(map=self._ref, source=convert.SOURCE.number(source))
            messages = [self._calls.chunked(stub.GetReport, request).vector]
        else:
            rows = finite_rows(self._format_for(samples).check(samples))
            first = pb.ScoreRequest(map=self._ref, source=convert.SOURCE.number(source))
            messages = [response.report for response in self._calls.by_rows(stub.Score, first, "samples", rows)]
        reports = (convert.vector_report_from_message(message, self.options.shape) for message in messages)
        return reduce(VectorReport.joined, reports)

    def watch(self, source: Source | None = None, *, interval: float = 0.25) -> Watch[VectorCodebook]:
        """Give the codebook as soon as there is one, and again whenever it has moved.

        Args:
            source: As for `quantize`.
            interval: The least time between two codebooks, from 0.05 to 3,600 seconds.
        """
        seconds = one_number(interval, "interval")
        request = pb.WatchCodebookRequest(map=self._ref, view=view_of(source), interval_seconds=seconds)
        return Watch(self._connection, request)


class AsyncVectorMap(AsyncMap[VectorOptions]):
    """A `RemoteVectorMap` whose calls are awaited."""

    quantize = awaitable(RemoteVectorMap.quantize)
    quantizer = awaitable(RemoteVectorMap.quantizer)
    codebook = awaitable(RemoteVectorMap.codebook)
    codebooks = awaitable(RemoteVectorMap.codebooks)
    denoise = awaitable(RemoteVectorMap.denoise)
    sample = awaitable(RemoteVectorMap.sample)
    report = awaitable(RemoteVectorMap.report)
    merge = awaitable(RemoteVectorMap.merge)
    watch = async_watch(RemoteVectorMap.watch)
