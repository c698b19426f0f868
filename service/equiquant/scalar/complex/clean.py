"""The clean signal of complex columns, put together from a solve for each part."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean

import numpy as np

from equiquant.clean import CleanSource, Denoiser, Pair, report
from equiquant.clean.curves import from_curve, moments, tail_heavy_levels
from equiquant.distribution import Distribution
from equiquant.scalar.complex.mixture import Mixture, mixture_of, useful_count
from equiquant_api.arrays import Floats
from equiquant_api.checks import Method
from equiquant_api.errors import NotReady
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Intervals
from equiquant_api.rows import RowFormat

EMPTY: Pair = (None, None)
# A part with no solve is silent unless it is this many times as wide as its noise: a signal at -3.6 dB.
LOUD_RATIO = 1.2
# A part's confidence band is drawn through this many cells, which are finest where it bends most.
BAND_LEVELS = tail_heavy_levels(128)

FilledPair = tuple[Distribution, Distribution]


class ComplexCleanSource:
    """`CleanSource` for pairs of mixtures.

    The parts of column c are columns 2c and 2c + 1 of an inner source. Where they are alike, as in a spectrum, column
    2c solves for both at once, from twice the samples. A silent part, such as that of BPSK, is a point at its mean.
    """

    def __init__(self, options: ScalarOptions, methods: tuple[Method, ...]) -> None:
        self._source = CleanSource(options, methods)
        self._levels = options.levels
        low, high = options.clean_bounds
        self._bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        # These are kept while they hold, so that a codebook keeps its id.
        self._points: dict[int, Distribution] = {}
        self._mixtures: dict[tuple[int, Method], Mixture] = {}

    def choose(self, method: Method | None) -> Method:
        return self._source.choose(method)

    def distribution(self, column: int, pair: Pair, method: Method | None = None) -> Distribution:
        parts = _unlike_parts(pair)
        if not parts:
            return self._source.distribution(2 * column, _pooled(pair), method)
        real, imaginary = self._clean_parts(column, parts, method)
        key = (column, self.choose(method))
        mixture = self._mixtures.get(key)
        if mixture is None or mixture.parts != (real, imaginary):
            mixture = self._mixtures[key] = mixture_of(real, imaginary)
        return mixture

    def distributions(self, pairs: Sequence[Pair], method: Method | None) -> list[Distribution | None]:
        """None for each column that is not ready. Raises `NotReady` if none is."""
        found: list[Distribution | None] = []
        refusals = []
        for column, pair in enumerate(pairs):
            try:
                found.append(self.distribution(column, pair, method))
            except NotReady as refusal:
                found.append(None)
                refusals.append(str(refusal))
        if not any(found):
            raise NotReady(refusals[0] if len(pairs) == 1 else f"no column is ready; in the first, {refusals[0]}")
        return found

    def denoiser(self, pairs: Sequence[Pair], row_format: RowFormat) -> Denoiser:
        inner_pairs: list[Pair] = []
        tables = []  # For each part, the inner column whose table it takes.
        for column, pair in enumerate(pairs):
            parts = _unlike_parts(pair)
            inner_pairs += parts or [_pooled(pair), EMPTY]
            tables += [2 * column, 2 * column + 1 if parts else 2 * column]
        denoiser = self._source.denoiser(inner_pairs, row_format)
        denoiser._tables = denoiser._tables[tables]
        return denoiser

    def report(self, column: int, pair: Pair) -> ColumnReport:
        """Powers are taken about each part's own mean, so that an offset counts as neither signal nor noise."""
        observed, noise = pair
        figures: dict[str, object] = {"column": column}
        if isinstance(noise, Mixture):
            figures["noise_level"] = _level(noise.parts)
        parts = _unlike_parts(pair)
        if not (parts and observed and noise):
            return self._source.report(2 * column, _pooled(pair)).model_copy(update=figures)

        known = ColumnReport(column=column, noise_mean=moments(noise)[0]).model_copy(update=figures)
        try:
            cleans = self._clean_parts(column, parts, None)
        except NotReady as refusal:
            return known.model_copy(update={"not_ready": str(refusal)})
        fits, informations = [], []
        for part, clean in enumerate(cleans):
            observed_part, noise_part = parts[part]
            fit = self._source.report(2 * column + part, parts[part]).fit  # A silent part has none.
            fits.append(report.overlap(observed_part, noise_part, clean) if fit is None else fit)
            # Both parts are coded by the column's codebook.
            informations.append(report.mutual_information(observed, noise_part, clean, self._levels))
        figures = {"fit": fmean(fits), "mutual_information": fmean(informations)}
        signal_level = _level(cleans)
        if signal_level and known.noise_level:
            figures["snr_db"] = 20 * (math.log10(signal_level) - math.log10(known.noise_level))
        return known.model_copy(update=figures)

    def intervals(
        self, column: int, pair: Pair, confidence: float, thresholds_of: Callable[[Distribution], Floats]
    ) -> Intervals:
        """The mixture's quantiles are lowest when both parts' are. That errs on the wide side, by sqrt(2) at most."""
        parts = _unlike_parts(pair)
        if not parts:
            return self._source.intervals(2 * column, _pooled(pair), confidence, thresholds_of)
        bands = [self._band(2 * column + part, parts[part], confidence) for part in range(2)]
        clean = self.distribution(column, pair, "likelihood")
        thresholds = thresholds_of(clean)
        levels = clean.cdf(thresholds)
        lower, upper = (mixture_of(*edges).quantiles(levels) for edges in zip(*bands, strict=True))
        return Intervals(thresholds, np.minimum(lower, thresholds), np.maximum(upper, thresholds), float(confidence))

    def _clean_parts(self, column: int, parts: Sequence[FilledPair], method: Method | None) -> list[Distribution]:
        """Raises `NotReady` if both parts are silent, or if either has a signal that cannot be solved for."""
        cleans = []
        silent = 0
        for inner, pair in enumerate(parts, start=2 * column):
            try:
                cleans.append(self._source.distribution(inner, pair, method))
            except NotReady:
                silent += 1
                observed, noise = pair
                if silent == len(parts) or moments(observed)[1] > LOUD_RATIO * moments(noise)[1]:
                    raise
                cleans.append(self._point(inner, pair))
        return cleans

    def _point(self, inner: int, pair: FilledPair) -> Distribution:
        """A silent part's clean distribution. It stays put until the mean has moved by its standard error."""
        mean, error = _clean_mean(pair)
        mean = float(np.clip(mean, *self._bounds))
        point = self._points.get(inner)
        if point is None or abs(point.knots[0] - mean) > error:
            point = self._points[inner] = _point_at(mean)
        return point

    def _band(self, inner: int, pair: FilledPair, confidence: float) -> list[Distribution]:
        """A part's clean distribution with every quantile at the low end of its interval, and at the high end."""
        try:
            found = self._source.intervals(inner, pair, confidence, lambda clean: clean.quantiles(BAND_LEVELS[1:-1]))
        except NotReady:
            mean, error = _clean_mean(pair)
            reach = error * NormalDist().inv_cdf((1 + confidence) / 2)
            return [_point_at(end) for end in np.clip([mean - reach, mean + reach], *self._bounds)]
        return [from_curve(np.pad(np.sort(ends), 1, "edge"), BAND_LEVELS) for ends in (found.lower, found.upper)]


def _unlike_parts(pair: Pair) -> list[FilledPair]:
    """The observed and noise distributions of each part; or nothing, if a channel is empty or one solve serves both."""
    observed, noise = pair
    if not (isinstance(observed, Mixture) and isinstance(noise, Mixture)):
        return []
    if observed.parts_are_alike and noise.parts_are_alike:
        return []
    return list(zip(observed.parts, noise.parts, strict=True))


def _pooled(pair: Pair) -> Pair:
    """What a solve for both parts at once is given."""
    observed, noise = (channel.pruned if isinstance(channel, Mixture) else None for channel in pair)
    return observed, noise


def _level(parts: Sequence[Distribution]) -> float:
    """The root mean square of the parts' standard deviations."""
    return math.hypot(*(moments(part)[1] for part in parts)) / math.sqrt(len(parts))


def _clean_mean(pair: FilledPair) -> tuple[float, float]:
    """The mean of the clean signal, and its standard error."""
    observed, noise = pair
    observed_mean, observed_level = moments(observed)
    noise_mean, noise_level = moments(noise)
    error = math.hypot(observed_level / math.sqrt(useful_count(observed)), noise_level / math.sqrt(useful_count(noise)))
    return observed_mean - noise_mean, error


def _point_at(value: float) -> Distribution:
    return Distribution(np.array([value]), np.zeros(1), np.ones(1))
