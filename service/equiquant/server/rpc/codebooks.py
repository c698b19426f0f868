"""`CodebookService`: answers from what maps have learned. All but the quickest work happens in threads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from equiquant.kinds import Model, Quantizer
from equiquant.scalar import ScalarMap
from equiquant.server.quick import is_quick_map, is_quick_request
from equiquant.server.registry import Pins, Registry
from equiquant.server.rpc import views
from equiquant.server.rpc.drift import read_reference
from equiquant.server.rpc.inbox import Inbox
from equiquant.server.rpc.requests import scalar_only, vector_only
from equiquant.server.rpc.traffic import Traffic
from equiquant.server.threads import Threads
from equiquant.vector import VectorQuantizer
from equiquant_api.arrays import Array
from equiquant_api.checks import check_limit
from equiquant_api.codebooks import Codebook, VectorCodebook
from equiquant_api.errors import InvalidArgument, NotReady
from equiquant_api.limits import MAX_WHOLE_RESPONSE_BYTES
from equiquant_api.verbs import Denoising
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import Response, split_response
from equiquant_api.wire.tensors import fill_tensor, from_tensor, rows_from_tensor
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_api.wire.v1.types_pb2 import MapRef, Tensor

Request = TypeVar("Request")

# The defaults and the range that codebooks.proto documents.
DEFAULT_CONFIDENCE = 0.9
DEFAULT_WATCH_SECONDS = 0.25
MIN_WATCH_SECONDS = 0.05
MAX_WATCH_SECONDS = 3600


class CodebookService:
    """A call of many requests answers them all from one state: a `cache`d function reads it in the first's thread."""

    def __init__(self, registry: Registry, pins: Pins, traffic: Traffic, threads: Threads) -> None:
        self._registry = registry
        self._pins = pins
        self._streams = traffic.streams
        self._queue = traffic.to_answer
        self._threads = threads

    async def GetCodebooks(self, request: pb.GetCodebooksRequest, _: object) -> AsyncIterator[pb.GetCodebooksResponse]:
        view = request.view
        all_columns = not request.HasField("column")
        if all_columns or view.pin:
            quantizer = await views.find_quantizer(self._registry, self._pins, self._threads, request.map, view)
        else:
            model = await self._model(request.map)

        def answer() -> pb.GetCodebooksResponse:
            books: Iterable[Codebook | None]
            if all_columns:
                books = quantizer.codebooks
            elif view.pin:
                books = [views.column_of(quantizer, request.column)]
            else:
                books = [views.codebook_in(model, view, request.column)]
            return pb.GetCodebooksResponse(codebooks=_messages(books, view, request.known_ids))

        for response in await self._respond(answer):
            yield response

    async def WatchCodebook(
        self, request: pb.WatchCodebookRequest, _: object
    ) -> AsyncIterator[pb.WatchCodebookResponse]:
        interval = request.interval_seconds if request.HasField("interval_seconds") else DEFAULT_WATCH_SECONDS
        if not MIN_WATCH_SECONDS <= interval <= MAX_WATCH_SECONDS:
            raise InvalidArgument(f"the interval must be from {MIN_WATCH_SECONDS} to {MAX_WATCH_SECONDS} seconds")
        name = request.map.name
        known_id = request.known_id
        seen_info = None

        async def moved() -> Codebook | None:
            """The codebook, if it is ready and the client does not have it."""
            nonlocal seen_info
            live = await self._registry.reading(name, uid)
            if live.info is not seen_info:
                info = live.info
                model = await live.readers.model()
                seen_info = info if model is live.model else None  # A stand-in may be behind the info.
                with suppress(NotReady):
                    book = await self._threads.run(views.codebook_in, model, request.view, request.column)
                    return book if book.id != known_id else None
            return None

        with self._streams.slot():
            uid = (await self._registry.entry(name, request.map.uid)).uid
            book = await moved()
            yield pb.WatchCodebookResponse()  # Tells the client that the watch has begun.
            while True:
                if book:
                    known_id = book.id
                    for response in await self._respond(_watched, book, request.view):
                        yield response
                await asyncio.sleep(interval)
                book = await moved()

    async def Quantize(self, requests: Inbox[pb.QuantizeRequest], _: object) -> AsyncIterator[pb.QuantizeResponse]:
        first = await requests.first()
        quantizer = await views.find_quantizer(self._registry, self._pins, self._threads, first.map, first.view)

        async for response in self._respond_to_each(requests, partial(_quantized, quantizer, first)):
            yield response

    async def QuantizeBatch(self, request: pb.QuantizeBatchRequest, _: object) -> pb.QuantizeBatchResponse:
        batch = request.batch
        nbytes = batch.ByteSize()

        def answer() -> pb.QuantizeBatchResponse:
            response = _quantized(quantizer, batch, batch)
            check_limit("the response, in bytes (Quantize has no limit)", response.ByteSize(), MAX_WHOLE_RESPONSE_BYTES)
            return pb.QuantizeBatchResponse(batch=response)

        with self._queue.holding(nbytes):
            quantizer = await views.find_quantizer(self._registry, self._pins, self._threads, batch.map, batch.view)
            if is_quick_request(nbytes) and is_quick_map(quantizer.options):
                return answer()
            return await self._threads.run(answer)

    async def Denoise(self, requests: Inbox[pb.DenoiseRequest], _: object) -> AsyncIterator[pb.DenoiseResponse]:
        first = await requests.first()
        model = await self._model(first.map)
        denoising = model.denoising() if isinstance(model, ScalarMap) else None
        fixed_denoiser = cache(model.denoiser)

        def answer(request: pb.DenoiseRequest) -> pb.DenoiseResponse:
            rows = rows_from_tensor(request.samples)
            clean = denoising.push(rows) if denoising else fixed_denoiser()(rows)
            return _filled(pb.DenoiseResponse(), request.samples, values=clean)

        async for response in self._respond_to_each(requests, answer):
            yield response
        if isinstance(model, ScalarMap) and denoising:
            for response in await self._rest(model, denoising, pb.DenoiseResponse(), first.samples):
                yield response

    async def DenoiseStream(
        self, requests: Inbox[pb.DenoiseStreamRequest], _: object
    ) -> AsyncIterator[pb.DenoiseStreamResponse]:
        first = await requests.first()
        requests.stall_seconds = None

        def answer(request: pb.DenoiseStreamRequest) -> pb.DenoiseStreamResponse:
            clean = denoising.push(rows_from_tensor(request.samples))
            return _filled(pb.DenoiseStreamResponse(), request.samples, values=clean)

        with self._streams.slot():
            ref = MapRef(name=first.map.name, uid=(await self._registry.entry(first.map.name, first.map.uid)).uid)
            model = await self._scalar(ref, "denoise_stream")
            denoising = model.denoising(first.position)
            async for request in requests:
                # The map is looked up each time, since it may have been loaded anew, or have moved to another node.
                live = await self._registry.reading(ref.name, ref.uid)
                model = scalar_only(await live.readers.model(), "denoise_stream")
                denoising.follow(model)
                if denoising.is_cheap and is_quick_request(requests.current_bytes) and live.readers.is_at_hand(model):
                    responses = iter([answer(request)])
                else:
                    responses = await self._respond(answer, request)
                requests.release()
                for response in responses:
                    yield response
            for response in await self._rest(model, denoising, pb.DenoiseStreamResponse(), first.samples):
                yield response

    async def GetNoiseSpectrum(self, request: pb.GetNoiseSpectrumRequest, _: object) -> pb.GetNoiseSpectrumResponse:
        model = await self._scalar(request.map, "noise_spectrum")
        return convert.spectrum_to_message(await self._threads.run(model.noise_spectrum, request.column))

    async def Evaluate(self, requests: Inbox[pb.EvaluateRequest], _: object) -> AsyncIterator[pb.EvaluateResponse]:
        first = await requests.first()
        function = convert.FUNCTION.given(first.function)
        if function is None:
            raise InvalidArgument("the first request must set `function`")
        model = await self._scalar(first.map, function)
        source = convert.SOURCE.word(first.source)
        method = convert.METHOD.given(first.method)
        fixed_distribution = cache(lambda: model.distribution(source, first.column, method))

        def answer(request: pb.EvaluateRequest) -> pb.EvaluateResponse:
            values = getattr(fixed_distribution(), function)(from_tensor(request.points))
            return _filled(pb.EvaluateResponse(), request.points, values=values)

        async for response in self._respond_to_each(requests, answer):
            yield response

    async def GetDistribution(self, request: pb.GetDistributionRequest, _: object) -> pb.GetDistributionResponse:
        model = await self._scalar(request.map, "distribution")
        source = convert.SOURCE.word(request.source)
        method = convert.METHOD.given(request.method)

        def answer() -> pb.GetDistributionResponse:
            return convert.distribution_to_message(model.distribution(source, request.column, method))

        return await self._threads.run(answer)

    async def GetReport(self, request: pb.GetReportRequest, _: object) -> AsyncIterator[pb.GetReportResponse]:
        model = await self._model(request.map)

        def answer() -> pb.GetReportResponse:
            if request.HasField("column"):
                scalar_only(model, "column")
            if not isinstance(model, ScalarMap):
                report = model.report(convert.SOURCE.word(request.source))
                return pb.GetReportResponse(vector=convert.vector_report_to_message(report))
            if request.source:
                raise InvalidArgument("a scalar map's report covers all sources; leave source out")
            reports = [model.report(request.column)] if request.HasField("column") else model.reports()
            return pb.GetReportResponse(columns=[pb.ColumnReport(**report.model_dump()) for report in reports])

        for response in await self._respond(answer):
            yield response

    async def Score(self, requests: Inbox[pb.ScoreRequest], _: object) -> AsyncIterator[pb.ScoreResponse]:
        first = await requests.first()
        model = vector_only(await self._model(first.map), "a report on given samples")
        fixed_reporter = cache(lambda: model.reporter(convert.SOURCE.word(first.source)))

        def answer(request: pb.ScoreRequest) -> pb.ScoreResponse:
            report = fixed_reporter()(rows_from_tensor(request.samples))
            return pb.ScoreResponse(report=convert.vector_report_to_message(report))

        async for response in self._respond_to_each(requests, answer):
            yield response

    async def Sample(self, request: pb.SampleRequest, _: object) -> AsyncIterator[pb.SampleResponse]:
        model = vector_only(await self._model(request.map), "sample")
        seed = request.seed if request.HasField("seed") else None
        batches = await self._threads.run(
            model.sample_batches, request.count, convert.SOURCE.word(request.source), seed
        )

        def following() -> pb.SampleResponse | None:
            rows = next(batches, None)
            if rows is None:
                return None
            response = pb.SampleResponse()
            fill_tensor(response.rows, rows)
            return response

        while response := await self._threads.run(following):
            yield response

    async def GetIntervals(self, request: pb.GetIntervalsRequest, _: object) -> pb.GetIntervalsResponse:
        model = await self._scalar(request.map, "intervals")
        confidence = request.confidence if request.HasField("confidence") else DEFAULT_CONFIDENCE
        return convert.intervals_to_message(await self._threads.run(model.intervals, confidence, request.column))

    async def GetDrift(self, requests: Inbox[pb.GetDriftRequest], _: object) -> pb.GetDriftResponse:
        first = await requests.first()
        model = await self._model(first.map)
        reference, source = await read_reference(self._registry, self._pins, first, requests)
        found = await self._threads.run(model.drift, reference, source)
        return pb.GetDriftResponse(columns=[pb.Drift(**column.model_dump()) for column in found])

    async def _model(self, ref: MapRef) -> Model:
        live = await self._registry.reading(ref.name, ref.uid)
        return await live.readers.model()

    async def _scalar(self, ref: MapRef, verb: str) -> ScalarMap:
        return scalar_only(await self._model(ref), verb)

    async def _respond(self, answer: Callable[..., Response], *arguments: object) -> Iterator[Response]:
        """Work out an answer in a thread, and cut it into chunks if it is too large for a message."""
        return await self._threads.run(lambda: split_response(answer(*arguments)))

    async def _rest(
        self, model: ScalarMap, denoising: Denoising, response: Response, question: Tensor
    ) -> Iterable[Response]:
        """The clean rows that a waveform's denoiser still holds when the requests end. Other denoisers hold none."""
        if not model.options.sample_rate:
            return ()
        return await self._respond(lambda: _filled(response, question, values=denoising.finish()))

    async def _respond_to_each(
        self, requests: Inbox[Request], answer: Callable[[Request], Response]
    ) -> AsyncIterator[Response]:
        async for request in requests:
            responses = await self._respond(answer, request)
            requests.release()  # A client that stops reading must not keep the queue full.
            for response in responses:
                yield response


def _quantized(quantizer: Quantizer, first: pb.QuantizeRequest, request: pb.QuantizeRequest) -> pb.QuantizeResponse:
    """The response to one of a call's requests. The first says what is asked."""
    samples = rows_from_tensor(request.samples)
    if not first.distances:
        result = quantizer(samples)
    elif isinstance(quantizer, VectorQuantizer):
        result = quantizer(samples, distances=True)
    else:
        raise InvalidArgument("distances are for vector maps, and this is a scalar map")
    response = pb.QuantizeResponse(
        codebooks=_messages(result.codebooks, first.view, first.known_ids) if request is first else None
    )
    return _filled(response, request.samples, codes=result.codes, distances=result.distances)


def _messages(books: Iterable[Codebook | None], view: pb.View, known_ids: Iterable[str] = ()) -> list[pb.Codebook]:
    """The codebooks as messages. One that the client holds already is only its id."""
    known = set(known_ids)
    messages = []
    for book in books:
        needs_more = isinstance(book, VectorCodebook) and (book.penalties is not None or book.metric != "euclidean")
        if needs_more and not view.heeds_penalties_and_metric:
            raise InvalidArgument(
                "this codebook has penalties or a metric, without which its codes would be wrong; upgrade the client, "
                "or if it is your own, heed them and set the view's heeds_penalties_and_metric"
            )
        messages.append(convert.codebook_to_message(book, known))
    return messages


def _watched(book: Codebook, view: pb.View) -> pb.WatchCodebookResponse:
    (message,) = _messages([book], view)
    return pb.WatchCodebookResponse(codebook=message)


def _filled(response: Response, question: Tensor, **answers: Array | None) -> Response:
    """Set the response's tensors, as plain numbers if the question came so."""
    for field, answer in answers.items():
        if answer is not None:
            fill_tensor(getattr(response, field), answer, plain=bool(question.values))
    return response
