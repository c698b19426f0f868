"""The vector map: two channels of one rule, and what can be asked of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from equiquant import snapshot
from equiquant.base import Map
from equiquant.clean.mixture.source import CleanSource, Levels, measure
from equiquant.jit import kernel_rows
from equiquant.vector.channel import VectorChannel
from equiquant.vector.clean import CleanCodebooks, VectorDenoiser, drawn_batches
from equiquant.vector.cosine import comparable
from equiquant.vector.nearest import search_with
from equiquant.vector.quantizer import VectorQuantizer
from equiquant.vector.report import report_on, report_on_samples
from equiquant.vector.rules import rule_for
from equiquant.vector.sample import sample_rows
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, SOURCES, Channel, Source, check_choice, check_whole
from equiquant_api.codebooks import Codebook, VectorCodebook
from equiquant_api.drift import drift_of_codes
from equiquant_api.errors import InvalidArgument, NotReady, empty_channel
from equiquant_api.limits import MAX_STATE_BYTES
from equiquant_api.options import VectorOptions
from equiquant_api.results import Drift, Learned, VectorReport
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples
from equiquant_api.verbs import VectorVerbs

Answer = TypeVar("Answer")


class VectorMap(Map[VectorOptions], VectorVerbs):
    """Units in `dim` dimensions, on a lattice of one to three axes, that learn from a stream of rows.

    On one type of processor, the same seed and rows give the same map, however the rows are cut into batches.

    Args:
        dim: The values in a row. It may be left out if `columns` is given.
        shape: The units along each axis of the lattice.
        rule: How the units move. `dsom` covers the data with an ordered lattice and follows drift, `kmeans` has the
            least error, and `balanced` has equally likely cells. The others are `mer`, `som`, `neural-gas` and
            `neural-field`.
        seed: Decides the random choices with which a rule starts.
        columns: The names of a row's values. A data frame's columns are then matched by name.
        **rule_options: The rule's own options, such as `half_life` for `kmeans` and `balanced`,
            `topology="hexagonal"` for `dsom` and `som`, or `metric="cosine"` for all but `mer`.

    Example:
        >>> palette = VectorMap(dim=3, shape=(2,), rule="kmeans")
        >>> palette.update([[0, 0, 0], [250, 0, 0], [0, 0, 10]])
        Learned(learned=3, skipped=0)
        >>> palette.quantize([[9, 9, 9]]).decode()
        array([[0., 0., 5.]])
    """

    def __init__(
        self,
        dim: int | None = None,
        shape: tuple[int, ...] = (16, 16),
        rule: str = "dsom",
        seed: int = 0,
        *,
        columns: Sequence[str] | None = None,
        **rule_options: Any,
    ) -> None:
        super().__init__(
            VectorOptions.checked(
                dim=dim, shape=shape, rule=rule, seed=seed, columns=columns, rule_options=rule_options
            )
        )

    @classmethod
    def settle(cls, options: VectorOptions) -> VectorOptions:
        settings = rule_for(options).settle(options)
        return options.model_copy(update={"rule_options": settings.model_dump()})

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        sampled = sum(_sample_rows(options, channel) for channel in CHANNELS)
        return len(CHANNELS) * VectorChannel.state_bytes(options) + 8 * options.dim * sampled

    def quantizer(self, source: Source = "observed") -> VectorQuantizer:
        kept = self._quantizers
        if isinstance(source, str) and source in kept:  # The common case, which needs no lock.
            return kept[source]
        source = check_choice("source", source, SOURCES)
        with self._lock:
            if source != "clean":
                return self._channel_quantizer(source)
            quantizer = self._clean_quantizer()
        return quantizer()

    def denoise(self, samples: Samples) -> Floats:
        return self.denoiser()(samples)

    def denoiser(self) -> VectorDenoiser:
        """Give `denoise` as a function of samples, which later learning does not change."""
        with self._lock:
            row_format = self.row_format
            model = self._ask(self._clean.model)
        return VectorDenoiser(row_format, model())

    def sample(self, count: int, source: Source = "observed", seed: int | None = None) -> Floats:
        count = check_whole("count", count)
        batches = self.sample_batches(count, source, seed)
        rows = np.empty((count, self.options.dim))
        filled = 0
        for batch in batches:
            rows[filled : filled + len(batch)] = batch
            filled += len(batch)
        return rows

    def sample_batches(self, count: int, source: Source = "observed", seed: int | None = None) -> Iterator[Floats]:
        """Give the rows of `sample` in batches of about a mebibyte, which later learning does not change."""
        count = check_whole("count", count)
        source = check_choice("source", source, SOURCES)
        seed = None if seed is None else check_whole("seed", seed)
        if source == "clean":
            return drawn_batches(self.denoiser().model.draw, count, self.options.dim, seed)
        with self._lock:
            rows = self._ready(source).sample()
        return drawn_batches(lambda size, random: random.choice(rows, size), count, self.options.dim, seed)

    def report(self, source: Source = "observed", samples: Samples | None = None) -> VectorReport:
        if samples is not None:
            return self.reporter(source)(samples)
        source = check_choice("source", source, SOURCES)
        if source == "clean":
            raise InvalidArgument(
                "clean rows are never seen, so they have no report; give samples, or ask for observed or noise"
            )
        with self._lock:
            (book,) = self._channel_quantizer(source).codebooks
            channel = self._ready(source)
            rows = channel.recent()
            activations = channel.rule().activations()
            levels = self._ask(measure)
        return replace(report_on(book, rows, self.options.topology, activations), **levels()._asdict())

    def reporter(self, source: Source = "observed") -> Callable[[Samples], VectorReport]:
        """Give `report` as a function of samples, which later learning does not change."""
        source = check_choice("source", source, SOURCES)
        with self._lock:
            levels = self._ask(measure)
            found = self._clean_quantizer() if source == "clean" else self._channel_quantizer(source)
            row_format = self.row_format
        quantizer = found if isinstance(found, VectorQuantizer) else found()
        return partial(_report_on_samples, quantizer, row_format, levels())

    def noise_levels(self) -> Levels:
        """Give the figures of `report` that concern the noise, which need no observed rows."""
        with self._lock:
            levels = self._ask(measure)
        return levels()

    def _drift(self, books: tuple[Codebook | None, ...], source: Source) -> tuple[Drift, ...]:
        if source == "clean":
            raise InvalidArgument("clean rows are never seen, so they have no drift; ask for observed or noise")
        with self._lock:
            rows = self._ready(source).recent()
        (book,) = books
        assert isinstance(book, VectorCodebook)
        search = search_with(kernel_rows(book.values), book.penalties)
        return (drift_of_codes(0, book, search(comparable(rows, book.metric))),)

    def _ready(self, channel: Channel) -> VectorChannel:
        if self._channels[channel].empty:
            raise NotReady(empty_channel(channel))
        return self._channels[channel]

    def _channel_quantizer(self, channel: Channel) -> VectorQuantizer:
        """Call this under the lock."""
        if channel not in self._quantizers:
            book = self._ready(channel).rule().codebook()
            self._quantizers[channel] = VectorQuantizer(self.row_format, (book,))
        return self._quantizers[channel]

    def _clean_quantizer(self) -> Callable[[], VectorQuantizer]:
        """Call this under the lock, and its result outside."""
        quantizers = self._quantizers
        row_format = self.row_format
        observed_rows = self._learned["observed"]
        model = self._ask(self._clean.model)

        def quantizer() -> VectorQuantizer:
            if "clean" not in quantizers:
                quantizers["clean"] = VectorQuantizer(row_format, (self._clean_codebooks.of(model(), observed_rows),))
            return quantizers["clean"]

        return quantizer

    def _ask(self, question: Callable[[Floats, Floats], Answer]) -> Callable[[], Answer]:
        """Put a question to the channels' samples. Call this under the lock, and its result, which is slow, outside."""
        answers: dict[object, Answer] = self._answers
        if question in answers:
            return lambda: answers[question]
        observed, noise = (self._channels[channel].sample() for channel in CHANNELS)
        return lambda: answers.setdefault(question, question(observed, noise))

    def _start(self) -> None:
        self._channels = {channel: self._new_channel(channel) for channel in CHANNELS}
        self._clean = CleanSource()
        self._clean_codebooks = CleanCodebooks(self.options)
        self._changed()

    def _new_channel(self, channel: Channel) -> VectorChannel:
        return VectorChannel(self.options, _sample_rows(self.options, channel))

    def _changed(self) -> None:
        """Drop what was kept of the last state. These are new dicts, so a late result cannot outlive its state."""
        self._quantizers: dict[Source, VectorQuantizer] = {}
        self._answers: dict[object, Any] = {}

    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        learned = self._channels[channel].learn(kernel_rows(samples))
        other: Channel = "noise" if channel == "observed" else "observed"
        self._channels[other].wait(learned)
        if len(samples):  # Even rows that are all skipped may have named the columns.
            self._changed()
        return Learned(learned, len(samples) - learned)

    def _reset(self, channel: Channel) -> None:
        self._channels[channel] = self._new_channel(channel)
        self._changed()

    def _arrays(self) -> Mapping[str, Array]:
        arrays: dict[str, Array] = {}
        for name, channel in self._channels.items():
            arrays |= snapshot.nested(name, channel.arrays())
        return arrays

    def _restore(self, arrays: snapshot.Arrays) -> None:
        for name, channel in self._channels.items():
            channel.restore(arrays.under(name))


def _sample_rows(options: VectorOptions, channel: Channel) -> int:
    spare_bytes = MAX_STATE_BYTES - len(CHANNELS) * VectorChannel.state_bytes(options)
    return sample_rows(options, channel, spare_bytes)


def _report_on_samples(
    quantizer: VectorQuantizer, row_format: RowFormat, levels: Levels, samples: Samples
) -> VectorReport:
    (book,) = quantizer.codebooks
    report = report_on_samples(book, row_format.check(samples), quantizer.options.topology)
    return replace(report, **levels._asdict())
