"""Scalar maps: an independent quantizer for each column."""

from collections.abc import Mapping, Sequence

import numpy as np

from equiquant import snapshot
from equiquant.scalar.queries import Queries
from equiquant.scalar.rules import RULES
from equiquant.scalar.rules.rule import Learner
from equiquant_api.arrays import Array
from equiquant_api.checks import (
    CHANNELS,
    Channel,
    check_choice,
)
from equiquant_api.errors import InvalidArgument, LimitExceeded
from equiquant_api.options import ScalarOptions
from equiquant_api.results import Learned
from equiquant_api.verbs import MapOrBytes, snapshot_of


class ScalarMap(Queries):
    """Learns the distribution of each column of a stream, and gives quantizers whose cells are equally likely.

    Fed noise alone as well, it also infers the clean signal. With the default rule a quantile's rank is typically right
    to within 2e-4, from under 20 kB of state for each column and channel.

    Args:
        levels: The cells of each codebook.
        columns: How many there are, or their names.
        half_life: A sample that is this many rows old weighs half as much. None never forgets.
        rule: `mer` counts, and needs no tuning. `mer-basic` and `mer-fast` are eq. 11 and 12 of Van Hulle (1996), "The
            formation of topographic maps which maximize the average mutual information of the output responses to
            noiseless input signals".
        half_life_seconds: As `half_life`, by the timestamps of the batches.
        learning_rate: The step of the paper's rules, in the samples' units.
        complex: Samples are complex, and both parts share their column's quantizer.
        clean_bounds: The least and greatest possible clean value; None for no bound.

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
        half_life: float | None = None,
        rule: str = "mer",
        *,
        half_life_seconds: float | None = None,
        learning_rate: float | None = None,
        complex: bool = False,
        clean_bounds: tuple[float | None, float | None] | None = None,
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
        )
        super().__init__(options)

    def merge(self, other: MapOrBytes) -> None:
        other = self._alike(other, "merge", tuple(ScalarOptions.model_fields))
        # One lock at a time, so that two maps can merge each other, and a map itself.
        with other._lock:
            learners, clock, info = other._copies(CHANNELS), other._clock, other._info()
        with self._lock:
            totals = [self._learned[c] + info.learned[c] + self._skipped[c] + info.skipped[c] for c in CHANNELS]
            if max(totals) >= 2**63:
                raise LimitExceeded("the merged counts would pass 2^63; merge each map only once")
            for channel, learner in learners.items():
                self._learners[channel].merge(self._on_own_clock(learner, clock))
                self._learned[channel] += info.learned[channel]
                self._skipped[channel] += info.skipped[channel]
                self._replaced(channel)

    def copy_channel(self, other: MapOrBytes, channel: Channel = "noise") -> None:
        channel = check_choice("channel", channel, CHANNELS)
        other = self._alike(
            other, "share a channel", [name for name in ScalarOptions.model_fields if name != "clean_bounds"]
        )
        with other._lock:
            learner, clock, info = other._copies((channel,))[channel], other._clock, other._info()
        with self._lock:
            self._learners[channel] = self._on_own_clock(learner, clock)
            self._learned[channel], self._skipped[channel] = info.learned[channel], info.skipped[channel]
            self._replaced(channel)

    def _alike(self, other: MapOrBytes, verb: str, names: Sequence[str]) -> "ScalarMap":
        """The other map, in this process. It must have the same values of these options."""
        if not isinstance(other, ScalarMap):
            info, arrays = snapshot.decode(snapshot_of(other))
            if info.options.kind != "scalar":
                raise InvalidArgument(f"only two scalar maps can {verb}, and the other is a vector map")
            other = ScalarMap.from_snapshot(info, arrays)
        for name in names:
            ours, theirs = getattr(self.options, name), getattr(other.options, name)
            if ours != theirs:
                raise InvalidArgument(
                    f"maps need equal options to {verb}, but {name} is {ours!r:.80} and {theirs!r:.80}"
                )
        return other

    def _copies(self, channels: Sequence[Channel]) -> dict[Channel, Learner]:
        return {channel: self._learners[channel].copy() for channel in channels}

    def _on_own_clock(self, learner: Learner, clock: float) -> Learner:
        """Timestamps mean the same in every map, but a count of rows is a map's own."""
        if self.options.half_life:
            learner.shift(self._clock - clock)
        return learner

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        return RULES[check_choice("rule", options.rule, RULES)].settle(options)

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        return len(CHANNELS) * RULES[options.rule].state_bytes(options)

    def _start(self) -> None:
        super()._start()
        self._clock = 0.0  # The rows of both channels.

    def _learn(self, samples: Array, channel: Channel, time: float | None) -> Learned:
        if not len(samples):
            return Learned(0, 0)
        clock = self._clock + len(samples)
        learned = self._learners[channel].learn(samples, clock if time is None else time)
        self._clock = clock
        self._changed(channel)
        return Learned(learned, samples.size - learned)

    def _reset(self, channel: Channel) -> None:
        self._learners[channel] = self._rule(self.options)
        self._replaced(channel)

    # A snapshot holds `clock`, the rows of both channels as one float64, and each channel's arrays under its name.
    def _arrays(self) -> Mapping[str, Array]:
        arrays = {"clock": np.array([self._clock])}
        for channel, learner in self._learners.items():
            arrays |= snapshot.nested(channel, learner.arrays())
        return arrays

    def _restore(self, arrays: snapshot.Arrays) -> None:
        self._clock = float(arrays.take("clock", np.float64, 1)[0])
        snapshot.require(0 <= self._clock < 2.0**63, "its clock is out of range")
        for channel, learner in self._learners.items():
            learner.restore(arrays.under(channel))
