"""What a scalar map says about its clean signal: solves on demand, and keeps each while it holds."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple

import numpy as np

from equiquant.checkpoints import checkpoint
from equiquant.clean import report
from equiquant.clean.channels import Channels
from equiquant.clean.curves import from_curve, moments, standard_deviation
from equiquant.clean.denoising.denoiser import Denoiser, Table
from equiquant.clean.fit.intervals import intervals
from equiquant.clean.fit.model_selection import NO_FITS
from equiquant.clean.solution import Solution
from equiquant.clean.threads import for_each_column
from equiquant.distribution import PROBE_LEVELS, Distribution
from equiquant_api.arrays import Floats
from equiquant_api.checks import METHODS, Method, check_choice
from equiquant_api.errors import InvalidArgument, NotReady, empty_channel
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Intervals
from equiquant_api.rows import RowFormat

Pair = tuple[Distribution | None, Distribution | None]
"""A column's observed and noise distributions, from one state of the map; None for an empty channel."""


class Denoising(NamedTuple):
    """How one column is denoised."""

    table: Table
    refusal: str | None
    """Why the table is only a stand-in, if it is."""


@dataclass
class _Latest:
    """The last solve of one column by one method. Callers that want it wait for one another, and for nothing else."""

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
        self.bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        self._latest: dict[tuple[int, Method], _Latest] = {}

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
        return where_ready(lambda column, pair: self.distribution(column, pair, method), pairs)

    def is_silent(self, column: int, pair: Pair, method: Method | None = None) -> bool:
        """Whether a column has no clean distribution only because its signal is too faint, or constant."""
        return self._solve(column, self.choose(method), *_filled(*pair)).is_silent

    def denoiser(self, pairs: Sequence[Pair], row_format: RowFormat) -> Denoiser:
        """A denoiser for all columns. One that is not ready blocks no other."""
        return self.denoiser_from(for_each_column(self.denoising, pairs), row_format)

    def denoising(self, column: int, pair: Pair) -> Denoising:
        """A column's table for a denoiser. That of a column with an empty channel gives NaN."""
        try:
            observed, noise = _filled(*pair)
        except NotReady as refusal:
            return Denoising(Table.line(math.nan), str(refusal))
        solution = self._solve(column, self._default, observed, noise)
        return Denoising(solution.table, solution.denoising_refusal)

    def denoiser_from(self, denoisings: Sequence[Denoising], row_format: RowFormat) -> Denoiser:
        """The denoiser with these tables. Raises `NotReady` if all are stand-ins."""
        _require_one_ready([each.refusal for each in denoisings])
        return Denoiser(row_format, [each.table for each in denoisings], self.bounds)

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
        channels = Channels.of(observed, noise, self.bounds)
        figures = {
            "snr_db": report.snr_db(standard_deviation(clean), standard_deviation(channels.noise)),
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
        channels = Channels.of(observed, noise, self.bounds)
        return intervals(channels, solution.smooth_clean, solution.fits, thresholds, float(confidence))

    def _solve(self, column: int, method: Method, observed: Distribution, noise: Distribution) -> Solution:
        """The last solution if it still holds, or else a new one that starts from it."""
        checkpoint()
        latest = self._latest.setdefault((column, method), _Latest())
        with latest.lock:
            last = latest.solution
            if last and last.holds_for(observed, noise):
                return last
            earlier = last.fits if last else NO_FITS
            latest.solution = Solution(observed, noise, self.bounds, method, self._options.levels, earlier)
            return latest.solution


def where_ready(infer: Callable[[int, Pair], Distribution], pairs: Sequence[Pair]) -> list[Distribution | None]:
    """`infer` of each column and its pair, or None where that is not ready. Raises `NotReady` if no column is."""

    def attempt(column: int, pair: Pair) -> Distribution | str:
        try:
            return infer(column, pair)
        except NotReady as refusal:
            return str(refusal)

    outcomes = for_each_column(attempt, pairs)
    _require_one_ready([each if isinstance(each, str) else None for each in outcomes])
    return [None if isinstance(each, str) else each for each in outcomes]


def _filled(observed: Distribution | None, noise: Distribution | None) -> tuple[Distribution, Distribution]:
    if observed is None:
        raise NotReady(empty_channel("observed"))
    if noise is None:
        raise NotReady(empty_channel("noise"))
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
    probes = len(PROBE_LEVELS)
    observed = from_curve(4 * ranks, ranks, count=1000, covariance=np.zeros((probes, probes)))
    noise = from_curve(ranks, ranks, count=1000)
    source = CleanSource(ScalarOptions())
    source.report(0, (observed, noise))
    source.intervals(0, (observed, noise), 0.9, lambda clean: clean.quantiles([0.5]))
    denoise = source.denoiser([(observed, noise)], RowFormat(ScalarOptions()))
    for dtype in (np.float32, np.float64):
        denoise(np.zeros(1, dtype))
