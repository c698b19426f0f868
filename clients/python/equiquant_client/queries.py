"""The questions that a map on a server answers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Method, Objective, Source, check_name
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options
from equiquant_api.results import ColumnReport, Intervals, Quantized
from equiquant_api.samples import Samples, as_numbers, check_samples
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import join_responses
from equiquant_api.wire.tensors import fill_tensor, from_tensor, split_rows
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_api.wire.v1.types_pb2 import MapRef
from equiquant_client.connection import Connection
from equiquant_client.watch import Watch

Column = int | str
Codebooks = tuple[Codebook | None, ...]


class Queries:
    """The reading half of `RemoteMap`. The library's `ScalarMap` and `VectorMap` describe each verb in full.

    `pin=` asks about the codebooks stored under a label, in place of a source, method and objective.
    """

    def __init__(self, connection: Connection, name: str, uid: str, options: Options) -> None:
        self.name, self.options = name, options
        self._connection, self._ref = connection, MapRef(name=name, uid=uid)
        self._held: dict[str, Codebook] = {}

    def codebook(
        self,
        source: Source | None = None,
        column: Column = 0,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        pin: str | None = None,
    ) -> Any:
        """One column's `ScalarCodebook`, or a vector map's `VectorCodebook`. The default source is "observed"."""
        view = view_of(source, method, objective, pin)
        request = pb.GetCodebooksRequest(map=self._ref, view=view, column=self._column(column))
        return convert.codebook_from_message(self._ask(self._connection.codebooks.GetCodebooks, request).codebooks[0])

    def codebooks(
        self,
        source: Source | None = None,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        pin: str | None = None,
    ) -> Codebooks:
        """All columns' codebooks from one state; None for a column that is not ready."""
        held = self._held
        request = pb.GetCodebooksRequest(map=self._ref, view=view_of(source, method, objective, pin), known_ids=held)
        return self._hold(self._ask(self._connection.codebooks.GetCodebooks, request), held)

    def quantize(
        self,
        samples: Samples,
        source: Source | None = None,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        pin: str | None = None,
        distances: bool = False,
    ) -> Quantized:
        """The samples' codes with their codebooks, from one state of the map however many samples there are."""
        held, view = self._held, view_of(source, method, objective, pin)
        first = pb.QuantizeRequest(map=self._ref, view=view, known_ids=held, distances=bool(distances))
        checked = check_samples(samples, self.options)
        responses = self._ask_by_rows(self._connection.codebooks.Quantize, first, "samples", checked)
        return Quantized(
            _joined(responses, "codes"),
            self._hold(responses[0], held),
            _joined(responses, "distances") if distances else None,
            complex=checked.dtype.kind == "c",
        )

    def denoise(self, samples: Samples) -> Array:
        """The posterior mean of each sample's clean value."""
        first, checked = pb.DenoiseRequest(map=self._ref), check_samples(samples, self.options)
        return _joined(self._ask_by_rows(self._connection.codebooks.Denoise, first, "samples", checked), "values")

    def quantiles(
        self, levels: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """The value at each level from 0 to 1."""
        return self._evaluate("quantiles", as_numbers(levels, "levels"), source, column, method)

    def cdf(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """The share at or under each value."""
        return self._evaluate("cdf", as_numbers(x, "x"), source, column, method)

    def density(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """The density at each value."""
        return self._evaluate("density", as_numbers(x, "x"), source, column, method)

    def report(self, column: Column | None = None, *, source: Source | None = None) -> Any:
        """A scalar map's `ColumnReport` on a column, or a vector map's `VectorReport` on a source."""
        if self.options.kind == "scalar":
            return _column_reports(self._report(self._column(0 if column is None else column), source))[0]
        # The library's vector maps take the source as their first argument.
        return convert.vector_report_from_message(self._report(None, source or column).vector, self.options.shape)

    def reports(self) -> tuple[ColumnReport, ...]:
        """A report on each column of a scalar map."""
        if self.options.kind != "scalar":
            raise InvalidArgument("a vector map has no columns; ask for its report()")
        return _column_reports(self._report(None, None))

    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        """The clean thresholds, each with an interval that allows for correlated samples."""
        request = pb.GetIntervalsRequest(map=self._ref, column=self._column(column), confidence=_real(confidence))
        return convert.intervals_from_message(self._call(self._connection.codebooks.GetIntervals, request))

    def watch(
        self,
        source: Source | None = None,
        column: Column = 0,
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        interval: float = 0.25,
    ) -> Watch:
        """Gives the codebook as soon as there is one, then whenever it has moved, at most every `interval` seconds."""
        view, position = view_of(source, method, objective), self._column(column)
        request = pb.WatchCodebookRequest(map=self._ref, view=view, column=position, interval_seconds=_real(interval))
        return Watch(self._connection, request)

    def _column(self, column: Column) -> int:
        if self.options.kind == "scalar":
            return self.options.column_index(column)
        if column != 0:
            raise InvalidArgument("column is for scalar maps, and this is a vector map")
        return 0

    def _hold(self, response: pb.GetCodebooksResponse | pb.QuantizeResponse, held: dict[str, Codebook]) -> Codebooks:
        """Keep the latest codebooks, so that the server need not send them again."""
        books = convert.codebooks_from_messages(response.codebooks, held)
        self._held = {sent.id: book for sent, book in zip(response.codebooks, books, strict=True) if book}
        return books

    def _evaluate(self, function: str, points: Array, source: Source, column: Column, method: Method | None) -> Floats:
        first = pb.EvaluateRequest(
            map=self._ref,
            function=convert.FUNCTION.number(function),
            source=convert.SOURCE.number(source),
            method=convert.METHOD.number(method),
            column=self._column(column),
        )
        responses = self._ask_by_rows(self._connection.codebooks.Evaluate, first, "points", points.reshape(-1))
        return _joined(responses, "values").reshape(points.shape)[()]

    def _report(self, column: int | None, source: Any) -> Any:
        request = pb.GetReportRequest(map=self._ref, column=column, source=convert.SOURCE.number(source))
        return self._ask(self._connection.codebooks.GetReport, request)

    def _call(self, method: Any, request: Any) -> Any:
        return self._connection.call(method, request, self.name)

    def _ask(self, method: Any, request: Any) -> Any:
        """The one response of a call, which may have come in chunks."""
        return self._ask_all(method, lambda: request)[0]

    def _ask_by_rows(self, method: Any, first: Any, field: str, rows: Array) -> list[Any]:
        def requests() -> Iterator[Any]:
            for index, piece in enumerate(split_rows(rows)):
                request = type(first)() if index else first
                fill_tensor(getattr(request, field), piece)
                yield request

        return self._ask_all(method, requests)

    def _ask_all(self, method: Any, requests: Callable[[], Any]) -> list[Any]:
        return self._connection.retry(lambda: list(join_responses(method(requests(), metadata=self._metadata()))))

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        return self._connection.metadata(self.name)


def view_of(
    source: Source | None, method: Method | None, objective: Objective | None, pin: str | None = None
) -> pb.View:
    return pb.View(
        source=convert.SOURCE.number(source),
        method=convert.METHOD.number(method),
        objective=convert.OBJECTIVE.number(objective),
        pin="" if pin is None else check_name("pin", pin),
    )


def _column_reports(response: pb.GetReportResponse) -> tuple[ColumnReport, ...]:
    return tuple(ColumnReport(**{"column": 0} | convert.set_fields(report)) for report in response.columns)


def _joined(responses: list[Any], field: str) -> Array:
    return np.concatenate([from_tensor(getattr(response, field)) for response in responses])


def _real(value: float) -> float:
    number = as_numbers(value, "the value")
    if number.ndim:
        raise InvalidArgument(f"expected one number, got {value!r:.80}")
    return float(number)
