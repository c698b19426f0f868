"""What a scalar map says about its clean signal: solves on demand, and keeps each while it holds."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from equiquant.clean import report
from equiquant.clean.cepstrum import cepstrum
from equiquant.clean.curves import clipped, from_curve, moments
from equiquant.clean.denoiser import Denoiser, line, posterior_means
from equiquant.clean.detection import NO_SIGNAL, NOISE_IS_WIDER, why_silent
from equiquant.clean.intervals import intervals
from equiquant.clean.likelihood import likelihood
from equiquant.clean.search import Starts
from equiquant.clean.shortcut import shortcut
from equiquant.clean.solution import Landmarks, Solution
from equiquant.distribution import Distribution
from equiquant_protos.arrays import Floats
from equiquant_protos.checks import METHODS, Method, check_choice
from equiquant_protos.errors import InvalidArgument, NotReady
from equiquant_protos.options import ScalarOptions
from equiquant_protos.results import ColumnReport, Intervals

Channels = Callable[[int], tuple[Distribution | None, Distribution | None]]


@dataclass
class _Slot:
    """Callers that want the same solve wait for one another, and for nothing else."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    solution: Solution | None = None


class CleanSource:
    """`channels` gives a column's observed and noise distributions, or None for an empty one. Safe across threads."""

    def __init__(self, options: ScalarOptions, channels: Channels) -> None:
        self._options, self._channels = options, channels
        low, high = options.clean_bounds
        self._bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        self._default: Method = "likelihood" if options.rule == "mer" else "shortcut"
        self._slots: dict[tuple[int, Method], _Slot] = {}

    def distribution(self, column: int, method: Method | None = None) -> Distribution:
        """The very same object for as long as its solve holds."""
        method = self._default if method is None else check_choice("method", method, METHODS)
        if method == "likelihood":
            self._need_counts("the method likelihood", "choose shortcut or cepstrum, or ")
        return self._solve(column, method, *self._both(column)).clean

    def denoiser(self) -> Denoiser:
        """A column that is not ready blocks no other: a silent one gives its mean, and an empty one NaN."""
        tables, refusals = zip(*map(self._table, range(self._options.columns)), strict=True)
        if all(refusals):
            raise NotReady(refusals[0] if len(refusals) == 1 else f"no column is ready; in the first, {refusals[0]}")
        return Denoiser(self._options, tables, self._bounds)

    def report(self, column: int) -> ColumnReport:
        observed, noise = self._channels(column)
        mean, level = moments(noise) if noise else (None, None)
        known = ColumnReport(column=column, noise_mean=mean, noise_level=level)
        try:
            observed, noise = _filled(observed, noise)
            clean = self._solve(column, self._default, observed, noise).clean
        except NotReady as refusal:
            return known.model_copy(update={"not_ready": str(refusal)})
        figures = {
            "snr_db": report.snr_db(noise, clean),
            "fit": report.overlap(observed, noise, clean),
            "mutual_information": report.mutual_information(observed, noise, clean, self._options.levels),
        }
        return known.model_copy(update=figures)

    def intervals(self, column: int, thresholds: Floats, confidence: float) -> Intervals:
        self._need_counts("an interval")
        if not (isinstance(confidence, Real) and 0 < confidence < 1):
            raise InvalidArgument(f"confidence must lie between 0 and 1, such as 0.9, got {confidence!r:.80}")
        observed, noise = self._both(column)
        solution = self._solve(column, "likelihood", observed, noise)
        return intervals(observed, noise, solution.clean, self._bounds, solution.starts, thresholds, float(confidence))

    def forget(self) -> None:
        """Drop every cached solve."""
        self._slots = {}

    def _need_counts(self, what: str, alternative: str = "") -> None:
        if self._default != "likelihood":
            rule = self._options.rule
            raise InvalidArgument(f"{what} needs counts, and rule {rule} keeps none; {alternative}use rule mer")

    def _both(self, column: int) -> tuple[Distribution, Distribution]:
        return _filled(*self._channels(column))

    def _solve(self, column: int, method: Method, observed: Distribution, noise: Distribution) -> Solution:
        slot = self._slots.get((column, method)) or self._slots.setdefault((column, method), _Slot())
        with slot.lock:
            last = slot.solution
            if last and last.holds_for(observed, noise):
                return last
            verdict, starts = self._infer(method, observed, noise, last.starts if last else {})
            slot.solution = Solution((Landmarks(observed), Landmarks(noise)), verdict, starts)
            return slot.solution

    def _infer(
        self, method: Method, observed: Distribution, noise: Distribution, starts: Starts
    ) -> tuple[Distribution | str, Starts]:
        if silence := why_silent(observed, noise):
            return silence, {}
        if method == "shortcut":
            clean = shortcut(observed, noise)
        elif method == "cepstrum":
            clean = cepstrum(observed, noise, self._options.levels)
        else:
            try:
                clean, starts = likelihood(observed, noise, self._bounds, starts)
            except NotReady as refusal:
                return str(refusal), {}
        return clipped(clean, self._bounds), starts

    def _table(self, column: int) -> tuple[Floats, str | None]:
        """A column's table for the denoiser, and why it is only a stand-in, if it is."""
        try:
            observed, noise = self._both(column)
        except NotReady as refusal:
            return line(math.nan), str(refusal)
        solution = self._solve(column, self._default, observed, noise)
        verdict = solution.verdict
        if solution.table is None:
            if isinstance(verdict, Distribution):
                solution.table = posterior_means(observed, noise, verdict)
            elif verdict in (NO_SIGNAL, NOISE_IS_WIDER):
                solution.table = line(moments(observed)[0] - moments(noise)[0])
            else:  # There is a signal, though no fit explains it, so it passes through.
                solution.table = line(-moments(noise)[0], slope=1.0)
        return solution.table, verdict if isinstance(verdict, str) else None


def _filled(observed: Distribution | None, noise: Distribution | None) -> tuple[Distribution, Distribution]:
    if observed is None:
        raise NotReady("the observed channel is empty; feed it samples of the noisy signal")
    if noise is None:
        raise NotReady('the noise channel is empty; feed it samples of the noise alone, with channel="noise"')
    return observed, noise


def warm_up() -> None:
    """Load or compile every kernel, so that the first caller does not wait."""
    ranks = np.linspace(0, 1, 9)
    channels = from_curve(4 * ranks, ranks, count=1000), from_curve(ranks, ranks, count=1000)
    denoise = CleanSource(ScalarOptions(), lambda _: channels).denoiser()
    for dtype in (np.float32, np.float64):
        denoise(np.zeros(1, dtype))
