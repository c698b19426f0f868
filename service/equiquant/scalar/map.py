"""Scalar maps: an independent quantizer for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from equiquant import snapshot
from equiquant.scalar.denoising import as_columns
from equiquant.scalar.queries import Queries, framing_of
from equiquant.scalar.rules import rule_for
from equiquant.scalar.rules.rule import Rule, parts_per_column
from equiquant.waveform import Waveforms
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, Channel, check_choice
from equiquant_api.errors import InvalidArgument, LimitExceeded
from equiquant_api.options import ScalarOptions
from equiquant_api.results import Learned, MapInfo
from equiquant_api.verbs import MapOrBytes, snapshot_of

COUNT_LIMIT = 2**63  # Counts are int64 in a store and on the wire.


class Donation(NamedTuple):
    """Copies of some of another map's channels, and what else that map knew at the same moment."""

    rules: dict[Channel, Rule]
    waveforms: Waveforms | None
    clock: float
    info: MapInfo
    names: tuple[str, ...]


class ScalarMap(Queries):
    """Learns the distribution of each column of a stream, and gives quantizers whose cells are equally likely.

    Fed noise alone as well, it also infers the clean signal. With the default rule a quantile's rank is typically right
    to within 2e-4, from about 20 kB of state for each real column and channel; up to 39 kB with 64 columns or more.

    Args:
        levels: The cells of each codebook.
        columns: How many there are, or their names.
        half_life: A sample that is this many rows old weighs half as much. None never forgets. With `auto`,
            each column and channel keeps as long a memory as its stream allows.
        rule: `mer` counts, and needs no tuning. `mer-basic` and `mer-fast` are eq. 11 and 12 of Van Hulle (1996), "The
            formation of topographic maps which maximize the average mutual information of the output responses to
            noiseless input signals".
        half_life_seconds: As `half_life`, by the timestamps of the batches or rows.
        learning_rate: The step of the paper's rules, in the samples' units.
        complex: Samples are complex, and both parts share their column's codebook. Each part is modelled by itself.
        clean_bounds: The least and greatest possible clean value; None for no bound.
        sample_rate: In hertz. Rows are then consecutive samples, and each column is a waveform. The map finds the
            noise in the pauses of the observed channel, follows it as it changes, and denoises by time and frequency.

    Example:
        >>> model = ScalarMap(levels=4)
        >>> model.update(range(100))
        Learned(learned=100, skipped=0)
        >>> model.codebook().thresholds
        array([24.5, 49.5, 74.5])
    """

    def __init__(
        self,
        levels: int = 32,
        columns: int | Sequence[str] = 1,
        half_life: float | Literal["auto"] | None = None,
        rule: str = "mer",
        *,
        half_life_seconds: float | None = None,
        learning_rate: float | None = None,
        complex: bool = False,
        clean_bounds: tuple[float | None, float | None] | None = None,
        sample_rate: float | None = None,
    ) -> None:
        options = ScalarOptions.checked(
            levels=levels,
            columns=columns,
            half_life=half_life,
            rule=rule,
            half_life_seconds=half_life_seconds,
            learning_rate=learning_rate,
            complex=complex,
            clean_bounds=clean_bounds,
            sample_rate=sample_rate,
        )
        super().__init__(options)

    def merge(self, other: MapOrBytes) -> None:
        donation = self._compatible(other, "merge")._donate(CHANNELS)
        learned, skipped = donation.info.learned, donation.info.skipped
        with self._lock:
            totals = [self._learned[c] + self._skipped[c] + learned[c] + skipped[c] for c in CHANNELS]
            if max(totals) >= COUNT_LIMIT:
                raise LimitExceeded("the merged counts would pass 2^63; merge each map only once")
            donation = self._aligned(donation)
            for channel, rule in donation.rules.items():
                self._rules[channel].merge(rule)
                self._learned[channel] += learned[channel]
                self._skipped[channel] += skipped[channel]
            if self._waveforms and donation.waveforms:
                self._waveforms.merge(donation.waveforms)
            self._adopt(donation.names)
            for channel in CHANNELS:
                self._replaced(channel)

    def copy_channel(self, other: MapOrBytes, channel: Channel = "noise") -> None:
        channel = check_choice("channel", channel, CHANNELS)
        donation = self._compatible(other, "share a channel", may_differ=["clean_bounds"])._donate([channel])
        with self._lock:
            donation = self._aligned(donation)
            self._rules[channel] = donation.rules[channel]
            if self._waveforms and donation.waveforms:
                self._waveforms.take_channel(donation.waveforms, channel)
            self._learned[channel] = donation.info.learned[channel]
            self._skipped[channel] = donation.info.skipped[channel]
            self._adopt(donation.names)
            self._replaced(channel)

    def _compatible(self, other: MapOrBytes, verb: str, may_differ: Sequence[str] = ()) -> "ScalarMap":
        """Bring the other map into this process, and refuse it unless it has the same options."""
        if not isinstance(other, ScalarMap):
            info, arrays = snapshot.decode(snapshot_of(other))
            if info.options.kind != "scalar":
                raise InvalidArgument(f"only two scalar maps can {verb}, and the other is a vector map")
            other = ScalarMap.from_snapshot(info, arrays)
        for name in ScalarOptions.model_fields:
            ours, theirs = getattr(self.options, name), getattr(other.options, name)
            if ours != theirs and name not in (*may_differ, "rate_is_from_file"):
                raise InvalidArgument(
                    f"maps need equal options to {verb}, but {name} is {ours!r:.80} and {theirs!r:.80}"
                )
        return other

    def _donate(self, channels: Sequence[Channel]) -> Donation:
        """With copies, only one lock is held at a time. So two maps can merge each other, and a map itself."""
        with self._lock:
            rules = {channel: self._rules[channel].copy() for channel in channels}
            waveforms = self._waveforms.copy() if self._waveforms else None
            return Donation(rules, waveforms, self._clock, self._info(), self.row_format.names)

    def _aligned(self, donation: Donation) -> Donation:
        """Put donated channels in this map's order of columns, and on its clock."""
        if donation.names and donation.names != self.row_format.names:
            parts = np.arange(self.options.columns * parts_per_column(self.options)).reshape(self.options.columns, -1)
            places = self.row_format.places_in(donation.names)
            for rule in donation.rules.values():
                rule.reorder(parts[places].ravel())
            if donation.waveforms:
                donation = donation._replace(waveforms=donation.waveforms.copy(places))
        if self.options.half_life:  # Timestamps mean the same in every map, but a count of rows is a map's own.
            for rule in donation.rules.values():
                rule.shift(self._clock - donation.clock)
        return donation

    def _adopt(self, names: tuple[str, ...]) -> None:
        if not self.row_format.names:
            self.row_format = replace(self.row_format, remembered_names=names)

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        return rule_for(options).settle(options)

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        framing = framing_of(options)
        waveforms = Waveforms.state_bytes(framing, options.columns) if framing else 0
        return len(CHANNELS) * rule_for(options).state_bytes(options) + waveforms

    def _start(self) -> None:
        super()._start()
        self._clock = 0.0  # The rows of both channels, which is the time by which `half_life` fades.

    def _learn(
        self, samples: Array, channel: Channel, time: float | Floats | None, weights: Floats | None = None
    ) -> Learned:
        if not len(samples):
            return Learned(0, 0)
        clock = self._clock + len(samples)
        learned = self._rules[channel].learn(samples, clock if time is None else time, weights)
        self._clock = clock
        self._changed(channel)
        return Learned(learned, samples.size - learned)

    _learn_weighed = _learn

    def _learn_segment(self, segment: str, samples: Array, channel: Channel, time: float | None) -> Learned:
        learned = self._learn(samples, channel, time)
        if self._waveforms is None:
            return learned
        if channel == "noise":
            self._waveforms.label(as_columns(samples), segment)
            return learned
        # The pauses teach the noise channel too, but are not counted: their rows were sent just once.
        for pauses in self._waveforms.observe(as_columns(samples), segment):
            noise = pauses.rows(keep_places=bool(self.options.half_life))
            self._rules["noise"].learn(noise, self._clock - pauses.rows_after if time is None else time)
            self._changed("noise")
        return learned

    def _reset(self, channel: Channel) -> None:
        self._rules[channel] = rule_for(self.options)(self.options)
        if self._waveforms:
            self._waveforms.reset(channel)
        self._replaced(channel)

    # A snapshot holds `clock`, the rows of both channels as one float64, and each channel's arrays under its name.
    # With a sample rate it holds those of the waveforms too, under `waveforms`.
    def _arrays(self) -> Mapping[str, Array]:
        arrays = {"clock": np.array([self._clock])}
        for channel, rule in self._rules.items():
            arrays |= snapshot.nested(channel, rule.arrays())
        if self._waveforms:
            arrays |= snapshot.nested("waveforms", self._waveforms.arrays())
        return arrays

    def _restore(self, arrays: snapshot.Arrays) -> None:
        self._clock = float(arrays.take("clock", np.float64, 1)[0])
        snapshot.require(0 <= self._clock < 2.0**63, "its clock is out of range")
        for channel, rule in self._rules.items():
            rule.restore(arrays.under(channel))
        if self._waveforms:
            self._waveforms.restore(arrays.under("waveforms"))
