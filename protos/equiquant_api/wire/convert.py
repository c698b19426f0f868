"""Options, choices and results as messages, and back."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, Generic

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from equiquant_api import checks
from equiquant_api.checks import Choice, check_choice
from equiquant_api.codebooks import METRICS, Codebook, ScalarCodebook, VectorCodebook
from equiquant_api.distribution import Distribution, Picture, ReceivedDistribution, Spikes
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options, ScalarOptions, VectorOptions
from equiquant_api.results import ColumnReport, Drift, Intervals, MapInfo, Spectrum, VectorReport
from equiquant_api.wire.v1 import codebooks_pb2, maps_pb2, types_pb2


class Enum(Generic[Choice]):
    """A protobuf enum beside the words that Python uses for it. The first word is the default."""

    def __init__(self, enum: Any, words: tuple[Choice, ...]) -> None:
        self._what = enum.DESCRIPTOR.name.lower()
        self._default = words[0]
        self._numbers = {word: enum.Value(f"{self._what}_{word}".upper()) for word in words}
        self._words = {number: word for word, number in self._numbers.items()}

    def number(self, word: str | None) -> Any:
        """The number on the wire. None leaves the field out."""
        return 0 if word is None else self._numbers[check_choice(self._what, word, self._numbers)]

    def word(self, number: int) -> Choice:
        """The word, or the default where the field was left out."""
        if number and number not in self._words:
            raise InvalidArgument(f"unknown {self._what} number {number}; the server may be older than the client")
        return self._words.get(number, self._default)

    def given(self, number: int) -> Choice | None:
        """The word, or None where the field was left out."""
        return self.word(number) if number else None


CHANNEL = Enum(types_pb2.Channel, checks.CHANNELS)
SOURCE = Enum(codebooks_pb2.Source, checks.SOURCES)
METHOD = Enum(codebooks_pb2.Method, checks.METHODS)
OBJECTIVE = Enum(codebooks_pb2.Objective, checks.OBJECTIVES)
FUNCTION = Enum(codebooks_pb2.Function, ("quantiles", "cdf", "density"))


def set_fields(message: Message) -> dict[str, Any]:
    """The fields that the sender set."""
    return {field.name: list(value) if field.is_repeated else value for field, value in message.ListFields()}


def options_to_map(name: str, options: Options) -> maps_pb2.Map:
    fields = options.model_dump(exclude={"kind"})
    if options.kind == "vector":
        try:
            fields["rule_options"] = {key: np.asarray(value).tolist() for key, value in options.rule_options.items()}
            return maps_pb2.Map(name=name, vector=maps_pb2.VectorOptions(**fields))
        except (TypeError, ValueError):
            raise InvalidArgument(f"rule options must be numbers or text, got {options.rule_options!r:.200}") from None
    low, high = fields.pop("clean_bounds")
    if options.half_life == "auto":
        fields |= {"half_life": None, "auto_half_life": True}
    return maps_pb2.Map(name=name, scalar=maps_pb2.ScalarOptions(**fields, clean_min=low, clean_max=high))


def options_from_map(message: maps_pb2.Map) -> Options:
    if message.HasField("scalar"):
        fields = {"columns": len(message.scalar.names) or 1} | set_fields(message.scalar)
        if fields.pop("auto_half_life", False):
            if "half_life" in fields:
                raise InvalidArgument("give half_life or auto_half_life, not both")
            fields["half_life"] = "auto"
        bounds = fields.pop("clean_min", None), fields.pop("clean_max", None)
        return ScalarOptions.checked(**fields, clean_bounds=bounds)
    if message.HasField("vector"):
        try:
            rule_options = MessageToDict(message.vector.rule_options)
        except ValueError:
            raise InvalidArgument("rule options must be finite") from None
        return VectorOptions.checked(**set_fields(message.vector) | {"rule_options": rule_options})
    raise InvalidArgument("a map needs either `scalar` or `vector` options")


def info_to_map(name: str, uid: str, info: MapInfo | None) -> maps_pb2.Map:
    """A map whose stored info is damaged has None, and travels without options."""
    if info is None:
        return maps_pb2.Map(name=name, uid=uid)
    message = options_to_map(name, info.options)
    message.uid = uid
    message.remembered_names[:] = info.remembered_names
    message.labels.update(info.labels)
    for channel in checks.CHANNELS:
        setattr(message.learned, channel, info.learned[channel])
        setattr(message.skipped, channel, info.skipped[channel])
    return message


def info_from_map(message: maps_pb2.Map) -> MapInfo:
    learned, skipped = (
        {channel: getattr(counts, channel) for channel in checks.CHANNELS}
        for counts in (message.learned, message.skipped)
    )
    return MapInfo(
        name=message.name,
        options=options_from_map(message),
        learned=learned,
        skipped=skipped,
        remembered_names=tuple(message.remembered_names),
        labels=dict(sorted(message.labels.items())),
    )


def codebook_to_message(book: Codebook | None, known_ids: Container[str] = ()) -> codebooks_pb2.Codebook:
    """A codebook that the receiver holds travels as its id alone, and a missing one as an empty message."""
    if book is None:
        return codebooks_pb2.Codebook()
    if book.id in known_ids:
        return codebooks_pb2.Codebook(id=book.id)
    return codebooks_pb2.Codebook(**_flattened(book.content()), id=book.id)


def codebooks_from_messages(
    messages: Iterable[codebooks_pb2.Codebook], known: Mapping[str, Codebook]
) -> tuple[Codebook | None, ...]:
    return tuple(
        (known.get(message.id) or codebook_from_message(message)) if message.id else None for message in messages
    )


def codebook_from_message(message: codebooks_pb2.Codebook) -> Codebook:
    values, probabilities = np.asarray(message.values), np.asarray(message.probabilities)
    if message.shape:
        units = values.reshape(len(probabilities), -1)
        penalties = np.asarray(message.penalties) if message.penalties else None
        metric = check_choice("metric", message.metric or "euclidean", METRICS)
        return VectorCodebook(units, probabilities, tuple(message.shape), penalties, metric)
    return ScalarCodebook(values, probabilities, np.asarray(message.thresholds))


def column_report_from_message(message: codebooks_pb2.ColumnReport) -> ColumnReport:
    return ColumnReport(**set_fields(message) | {"column": message.column})


def drift_from_message(message: codebooks_pb2.Drift) -> Drift:
    return Drift(**set_fields(message) | {"column": message.column})


def vector_report_to_message(report: VectorReport) -> codebooks_pb2.VectorReport:
    return codebooks_pb2.VectorReport(**_flattened(vars(report)))


def vector_report_from_message(message: codebooks_pb2.VectorReport, shape: tuple[int, ...]) -> VectorReport:
    fields: dict[str, Any] = {"distortion": 0.0, "topographic_error": 0.0, "entropy": 0.0}  # A message omits zeros.
    for name, value in set_fields(message).items():
        fields[name] = np.reshape(value, shape) if isinstance(value, list) else value
    return VectorReport(**fields)


def distribution_to_message(distribution: Distribution) -> codebooks_pb2.GetDistributionResponse:
    picture = distribution.picture
    return codebooks_pb2.GetDistributionResponse(
        knots=distribution.knots.tolist(),
        below=distribution.below.tolist(),
        upto=distribution.upto.tolist(),
        count=distribution.count,
        spike_values=picture.spikes.values.tolist(),
        spike_shares=picture.spikes.shares.tolist(),
        edges=picture.edges.tolist(),
        parabolas=picture.parabolas.ravel().tolist(),
    )


def distribution_from_message(message: codebooks_pb2.GetDistributionResponse) -> Distribution:
    spikes = Spikes(np.array(message.spike_values), np.array(message.spike_shares))
    picture = Picture(spikes, np.array(message.edges), np.reshape(message.parabolas, (3, -1)))
    return ReceivedDistribution(
        np.array(message.knots), np.array(message.below), np.array(message.upto), message.count, picture
    )


def spectrum_to_message(spectrum: Spectrum) -> codebooks_pb2.GetNoiseSpectrumResponse:
    return codebooks_pb2.GetNoiseSpectrumResponse(**_flattened(vars(spectrum)))


def spectrum_from_message(message: codebooks_pb2.GetNoiseSpectrumResponse) -> Spectrum:
    return Spectrum(np.array(message.frequencies), np.array(message.power), np.array(message.signal_power))


def intervals_to_message(intervals: Intervals) -> codebooks_pb2.GetIntervalsResponse:
    return codebooks_pb2.GetIntervalsResponse(**_flattened(vars(intervals)))


def intervals_from_message(message: codebooks_pb2.GetIntervalsResponse) -> Intervals:
    return Intervals(np.array(message.thresholds), np.array(message.lower), np.array(message.upper), message.confidence)


def _flattened(fields: dict[str, Any]) -> dict[str, Any]:
    """A result's fields, with each array as a flat list."""
    return {name: value.ravel().tolist() if isinstance(value, np.ndarray) else value for name, value in fields.items()}
