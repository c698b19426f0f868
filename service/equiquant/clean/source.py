"""What a scalar map says about its clean signal: solves on demand, and keeps each while it holds."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from equiquant.clean import report
from equiquant.clean.channels import Channels
from equiquant.clean.curves import from_curve, moments
from equiquant.clean.denoising.denoiser import Denoiser, Table
from equiquant.clean.fit.intervals import intervals
from equiquant.clean.solution import Solution
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats
from equiquant_api.checks import METHODS, Method, check_choice
from equiquant_api.errors import InvalidArgument, NotReady
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Intervals
from equiquant_api.rows import RowFormat

Pair = tuple[Distribution | None, Distribution | None]
"""A column's observed and noise distributions, from one state of the map; None for an empty channel."""


@dataclass
class _Slot:
    """Callers that want the same solve wait for one another, and for nothing else."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    solution: Solution | None = None


class CleanSource:
    """Answers questions about the clean signal of each column, given the column's channels. Safe across threads.

    Args:
        options: The map's. Its levels and `clean_bounds` are used.
        methods: Those that the map's rule allows, the default first.
    """

    def __init__(self, options: ScalarOptions, methods: tuple[Method, ...] = METHODS) -> None:
        self._options = options
        self._methods = methods
        self._default = methods[0]
        low, high = options.clean_bounds
        self._bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        self._slots: dict[tuple[int, Method], _Slot] = {}

    def choose(self, method: Method | None) -> Method:
        """The method to use: this one if the rule allows it, or the default for None."""
        if method is not None and check_choice("method", method, METHODS) not in self._methods:
            allowed = " or ".join(self._methods)
            raise InvalidArgument(f"the rule {self._options.rule} keeps no counts; choose {allowed} as method")
        return method or self._default

    def distribution(self, column: int, pair: Pair, method: Method | None = None) -> Distribution:
        """A column's clean distribution. It is the very same object for as long as its solve holds."""
        return self._solve(column, self.choose(method), *_filled(*pair)).clean

    def distributions(self, pairs: Sequence[Pair], method: Method | None) -> list[Distribution | None]:
        """Each column's clean distribution, or None where it is not ready. Raises `NotReady` if no column is."""
        found: list[Distribution | None] = [None] * len(pairs)
        refusals: list[str | None] = [None] * len(pairs)
        for column, pair in enumerate(pairs):
            try:
                found[column] = self.distribution(column, pair, method)
            except NotReady as refusal:
                refusals[column] = str(refusal)
        _require_one_ready(refusals)
        return found

    def denoiser(self, pairs: Sequence[Pair], row_format: RowFormat) -> Denoiser:
        """A denoiser for all columns. One that is not ready blocks no other; one with an empty channel gives NaN."""
        tables, refusals = zip(*(self._table(column, pair) for column, pair in enumerate(pairs)), strict=True)
        _require_one_ready(refusals)
        return Denoiser(row_format, tables, self._bounds)

    def report(self, column: int, pair: Pair) -> ColumnReport:
        """A column's figures, as far as they can be had."""
        observed, noise = pair
        mean, level = moments(noise) if noise else (None, None)
        known = ColumnReport(column=column, noise_mean=mean, noise_level=level)
        try:
            observed, noise = _filled(observed, noise)
            clean = self._solve(column, self._default, observed, noise).clean
        except NotReady as refusal:
            return known.model_copy(update={"not_ready": str(refusal)})
        channels = Channels.of(observed, noise, self._bounds)
        figures = {
            "snr_db": report.snr_db(channels.noise, clean),
            "fit": report.overlap(channels.observed, channels.noise, clean),
            "mutual_information": report.mutual_information(
                channels.observed, channels.noise, clean, self._options.levels
            ),
        }
        return known.model_copy(update=figures)

    def intervals(
        self, column: int, pair: Pair, confidence: float, thresholds_of: Callable[[Distribution], Floats]
    ) -> Intervals:
        """Intervals around the thresholds that `thresholds_of` finds in a column's clean distribution."""
        if "likelihood" not in self._methods:
            raise InvalidArgument(f"an interval needs counts, and the rule {self._options.rule} keeps none; use mer")
        if not (isinstance(confidence, Real) and 0 < confidence < 1):
            raise InvalidArgument(f"confidence must lie between 0 and 1, such as 0.9, got {confidence!r:.80}")
        observed, noise = _filled(*pair)
        solution = self._solve(column, "likelihood", observed, noise)
        thresholds = thresholds_of(solution.clean)
        channels = Channels.of(observed, noise, self._bounds)
        return intervals(channels, solution.smooth_clean, solution.starts, thresholds, float(confidence))

    def _solve(self, column: int, method: Method, observed: Distribution, noise: Distribution) -> Solution:
        """The last solution if it still holds, or else a new one that starts from it."""
        slot = self._slots.setdefault((column, method), _Slot())
        with slot.lock:
            last = slot.solution
            if last and last.holds_for(observed, noise):
                return last
            starts = last.starts if last else {}
            slot.solution = Solution(observed, noise, self._bounds, method, self._options.levels, starts)
            return slot.solution

    def _table(self, column: int, pair: Pair) -> tuple[Table, str | None]:
        """A column's table for the denoiser, and why it is only a stand-in, if it is."""
        try:
            observed, noise = _filled(*pair)
        except NotReady as refusal:
            return Table.line(math.nan), str(refusal)
        solution = self._solve(column, self._default, observed, noise)
        return solution.table, solution.denoising_refusal


def _filled(observed: Distribution | None, noise: Distribution | None) -> tuple[Distribution, Distribution]:
    if observed is None:
        raise NotReady("the observed channel is empty; feed it samples of the noisy signal")
    if noise is None:
        raise NotReady('the noise channel is empty; feed it samples of the noise alone, with channel="noise"')
    return observed, noise


def _require_one_ready(refusals: Sequence[str | None]) -> None:
    if not all(refusals):
        return
    if len(refusals) == 1:
        raise NotReady(refusals[0])
    raise NotReady(f"no column is ready; in the first, {refusals[0]}")


def warm_up() -> None:
    """Load or compile every kernel, so that the first caller does not wait."""
    ranks = np.linspace(0, 1, 9)
    observed = from_curve(4 * ranks, ranks, count=1000)
    noise = from_curve(ranks, ranks, count=1000)
    denoise = CleanSource(ScalarOptions()).denoiser([(observed, noise)], RowFormat(ScalarOptions()))
    for dtype in (np.float32, np.float64):
        denoise(np.zeros(1, dtype))
