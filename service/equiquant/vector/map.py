"""The vector map: two channels of one rule, and what can be asked of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from equiquant import snapshot
from equiquant.base import Map
from equiquant.jit import kernel_rows
from equiquant.vector.channel import VectorChannel
from equiquant.vector.moments import MAX_CLEAN_DIM, without_noise
from equiquant.vector.quantizer import VectorQuantizer
from equiquant.vector.report import report_on
from equiquant.vector.rules import RULES
from equiquant_api.arrays import Array
from equiquant_api.checks import CHANNELS, SOURCES, Channel, Source, check_choice, check_limit
from equiquant_api.errors import InvalidArgument, NotReady
from equiquant_api.options import VectorOptions
from equiquant_api.results import Learned, VectorReport
from equiquant_api.verbs import VectorVerbs


class VectorMap(Map[VectorOptions], VectorVerbs):
    """Units in `dim` dimensions, on a lattice of one to three axes, that learn from a stream of rows.

    On one type of processor, the same seed and rows give the same map, however the rows are cut into batches.

    Args:
        dim: The values in a row. It may be left out if `columns` is given.
        shape: The units along each axis of the lattice.
        rule: How the units move. `dsom` covers the data with an ordered lattice and follows drift, `kmeans` has the
            least error, and `mer` uses its units equally often. The others are `som`, `neural-gas` and `neural-field`.
        seed: Decides the random choices with which a rule starts.
        columns: The names of a row's values. A data frame's columns are then matched by name.
        **rule_options: The rule's own options, such as `learning_rate`, or `half_life` for `kmeans`.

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
        settings = RULES[check_choice("rule", options.rule, RULES)].settle(options)
        return options.model_copy(update={"rule_options": settings.model_dump()})

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return len(CHANNELS) * VectorChannel.state_bytes(options)

    def quantizer(self, source: Source = "observed") -> VectorQuantizer:
        kept = self._quantizers
        if isinstance(source, str) and source in kept:  # The common case, which needs no lock.
            return kept[source]
        source = check_choice("source", source, SOURCES)
        if source == "clean":
            return self._clean_quantizer()
        with self._lock:
            return self._channel_quantizer(source)

    def report(self, source: Source = "observed") -> VectorReport:
        source = check_choice("source", source, SOURCES)
        if source == "clean":
            raise InvalidArgument("clean samples are never seen, so they have no report; ask for observed or noise")
        with self._lock:
            (book,) = self._channel_quantizer(source).codebooks
            channel = self._ready(source)
            rows = channel.recent()
            activations = channel.rule().activations()
        return report_on(book, rows, activations)

    def _ready(self, channel: Channel) -> VectorChannel:
        if self._channels[channel].empty:
            raise NotReady(f"the {channel} channel is empty; feed it with update(samples, channel={channel!r})")
        return self._channels[channel]

    def _channel_quantizer(self, channel: Channel) -> VectorQuantizer:
        """Call this under the lock."""
        if channel not in self._quantizers:
            book = self._ready(channel).rule().codebook()
            self._quantizers[channel] = VectorQuantizer(self.row_format, (book,))
        return self._quantizers[channel]

    def _clean_quantizer(self) -> VectorQuantizer:
        check_limit("dim, for a clean codebook", self.options.dim, MAX_CLEAN_DIM)
        with self._lock:
            quantizers = self._quantizers  # A change replaces this dict, so a late result cannot outlive its state.
            (observed,) = self._channel_quantizer("observed").codebooks
            moments = [self._ready(channel).moments() for channel in CHANNELS]
        with np.errstate(over="ignore", invalid="ignore"):
            units = np.nan_to_num(without_noise(observed.values, *moments))
        book = replace(observed, values=units)
        return quantizers.setdefault("clean", VectorQuantizer(self.row_format, (book,)))

    def _start(self) -> None:
        self._channels = {channel: VectorChannel(self.options) for channel in CHANNELS}
        self._quantizers: dict[Source, VectorQuantizer] = {}  # Kept until the map changes.

    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        learned = self._channels[channel].learn(kernel_rows(samples))
        other: Channel = "noise" if channel == "observed" else "observed"
        self._channels[other].wait(learned)
        if len(samples):  # Even rows that are all skipped may have named the columns.
            self._quantizers = {}
        return Learned(learned, len(samples) - learned)

    def _reset(self, channel: Channel) -> None:
        self._channels[channel] = VectorChannel(self.options)
        self._quantizers = {}

    def _arrays(self) -> Mapping[str, Array]:
        arrays: dict[str, Array] = {}
        for name, channel in self._channels.items():
            arrays |= snapshot.nested(name, channel.arrays())
        return arrays

    def _restore(self, arrays: snapshot.Arrays) -> None:
        for name, channel in self._channels.items():
            channel.restore(arrays.under(name))
