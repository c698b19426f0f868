"""The clean signal of complex columns, put together from a solve for each part."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean

import numpy as np

from equiquant.clean import CleanSource, Denoiser, Pair, for_each_column, report
from equiquant.clean.curves import from_curve, moments, standard_deviation, tail_heavy_levels
from equiquant.clean.sampling import useful_count
from equiquant.clean.source import Denoising, where_ready
from equiquant.distribution import Distribution
from equiquant.scalar.complex.mixture import MOST_COUNT, Mixture, mixture_of
from equiquant_api.arrays import Floats
from equiquant_api.checks import Method
from equiquant_api.errors import NotReady
from equiquant_api.options import ScalarOptions
from equiquant_api.results import ColumnReport, Intervals
from equiquant_api.rows import RowFormat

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
        return where_ready(lambda column, pair: self.distribution(column, pair, method), pairs)

    def denoiser(self, pairs: Sequence[Pair], row_format: RowFormat) -> Denoiser:
        """It has a table for each part. Alike parts have the same one."""
        of_columns = for_each_column(self._denoisings, pairs)
        return self._source.denoiser_from([of_part for of_column in of_columns for of_part in of_column], row_format)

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
        figures = {
            "snr_db": report.snr_db(_level(cleans), _level([noise_part for _, noise_part in parts])),
            "fit": fmean(fits),
            "mutual_information": fmean(informations),
        }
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

    def _denoisings(self, column: int, pair: Pair) -> list[Denoising]:
        parts = _unlike_parts(pair)
        if parts:
            return [self._source.denoising(inner, part) for inner, part in enumerate(parts, 2 * column)]
        return 2 * [self._source.denoising(2 * column, _pooled(pair))]

    def _clean_parts(self, column: int, parts: Sequence[FilledPair], method: Method | None) -> list[Distribution]:
        """Raises `NotReady` if both parts are silent, or if either has no solve for another reason."""
        cleans = []
        silent = 0
        for inner, pair in enumerate(parts, start=2 * column):
            try:
                cleans.append(self._source.distribution(inner, pair, method))
            except NotReady:
                silent += 1
                if silent == len(parts) or not self._source.is_silent(inner, pair, method):
                    raise
                cleans.append(self._point(inner, pair))
        return cleans

    def _point(self, inner: int, pair: FilledPair) -> Distribution:
        """A silent part's clean distribution. It stays put until the mean has moved by its standard error."""
        mean, error = _clean_mean(pair)
        mean = float(np.clip(mean, *self._source.bounds))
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
            return [_point_at(end) for end in np.clip([mean - reach, mean + reach], *self._source.bounds)]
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
    return math.hypot(*(standard_deviation(part) for part in parts)) / math.sqrt(len(parts))


def _clean_mean(pair: FilledPair) -> tuple[float, float]:
    """The mean of the clean signal, and its standard error."""
    observed, noise = pair
    observed_mean, observed_level = moments(observed)
    noise_mean, noise_level = moments(noise)
    observed_error = observed_level / math.sqrt(useful_count(observed, MOST_COUNT))
    noise_error = noise_level / math.sqrt(useful_count(noise, MOST_COUNT))
    return observed_mean - noise_mean, math.hypot(observed_error, noise_error)


def _point_at(value: float) -> Distribution:
    return Distribution(np.array([value]), np.zeros(1), np.ones(1))
