"""The vector map: two channels of one rule, and what can be asked of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from equiquant import snapshot
from equiquant.base import Map
from equiquant.jit import kernel_rows
from equiquant.vector import lattice
from equiquant.vector.channel import Learner
from equiquant.vector.moments import MAX_CLEAN_DIM, without_noise
from equiquant.vector.nearest.exact import LARGEST
from equiquant.vector.quantizer import VectorQuantizer
from equiquant.vector.rules import RULES
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, SOURCES, Channel, Source, check_choice, check_limit
from equiquant_api.codebooks import VectorCodebook, entropy_bits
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
        return len(CHANNELS) * Learner.state_bytes(options)

    def quantizer(self, source: Source = "observed") -> VectorQuantizer:
        if isinstance(source, str) and (cached := self._quantizers.get(source)):
            return cached
        source = check_choice("source", source, SOURCES)
        with self._lock:
            cache = self._quantizers  # A change replaces it, so a late result cannot outlive its state.
            if source != "clean":
                return self._quantizer(source)
            check_limit("dim, for a clean codebook", self.options.dim, MAX_CLEAN_DIM)
            observed = self._quantizer("observed").codebooks[0]
            moments = [self._ready(channel).moments() for channel in CHANNELS]
        with np.errstate(over="ignore", invalid="ignore"):
            units = np.nan_to_num(without_noise(observed.values, *moments))
        return cache.setdefault(source, self._wrap(units, observed.probabilities))

    def report(self, source: Source = "observed") -> VectorReport:
        if check_choice("source", source, SOURCES) == "clean":
            raise InvalidArgument("clean samples are never seen, so they have no report; ask for observed or noise")
        channel = check_choice("source", source, CHANNELS)
        with self._lock:
            book, learner = self._quantizer(channel).codebooks[0], self._ready(channel)
            rows, activations = learner.recent(), learner.rule().activations()
        with np.errstate(over="ignore"):
            distortion, topographic_error = lattice.fit(book.values, book.shape, rows)
            u_matrix = lattice.u_matrix(book.values, book.shape)
        return VectorReport(
            distortion=min(distortion, LARGEST),
            topographic_error=topographic_error,
            entropy=entropy_bits(book.probabilities),
            hit_shares=book.probabilities.reshape(book.shape),
            u_matrix=u_matrix.clip(max=LARGEST),
            activations=None if activations is None else activations.reshape(book.shape),
        )

    def _ready(self, channel: Channel) -> Learner:
        if self._learners[channel].empty:
            raise NotReady(f"the {channel} channel is empty; feed it with update(samples, channel={channel!r})")
        return self._learners[channel]

    def _quantizer(self, channel: Channel) -> VectorQuantizer:
        if channel not in self._quantizers:
            self._quantizers[channel] = VectorQuantizer(self.row_format, (self._ready(channel).rule().codebook(),))
        return self._quantizers[channel]

    def _wrap(self, units: Floats, probabilities: Floats) -> VectorQuantizer:
        return VectorQuantizer(self.row_format, (VectorCodebook(units, probabilities, self.options.shape),))

    def _start(self) -> None:
        self._learners = {channel: Learner(self.options) for channel in CHANNELS}
        self._quantizers: dict[Source, VectorQuantizer] = {}

    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        learned = self._learners[channel].learn(kernel_rows(samples))
        if learned:
            self._learners["noise" if channel == "observed" else "observed"].wait(learned)
        if len(samples):  # Even rows that are all skipped may have named the columns.
            self._quantizers = {}
        return Learned(learned, len(samples) - learned)

    def _reset(self, channel: Channel) -> None:
        self._learners[channel], self._quantizers = Learner(self.options), {}

    def _arrays(self) -> Mapping[str, Array]:
        parts = (snapshot.nested(channel, learner.arrays()) for channel, learner in self._learners.items())
        return {name: array for part in parts for name, array in part.items()}

    def _restore(self, arrays: snapshot.Arrays) -> None:
        for channel, learner in self._learners.items():
            learner.restore(arrays.under(channel))
