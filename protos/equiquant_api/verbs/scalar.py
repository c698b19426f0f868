"""The verbs of a scalar map."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Protocol

from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Channel, Method, Objective, Source
from equiquant_api.codebooks import ScalarCodebook
from equiquant_api.distribution import Distribution
from equiquant_api.results import ColumnReport, Intervals, Quantized, Spectrum
from equiquant_api.samples import Samples
from equiquant_api.verbs.common import Column, MapOrBytes, MapVerbs


class ScalarQuantizing(Protocol):
    """A function from samples to their codes, with a fixed codebook for each column."""

    @property
    def codebooks(self) -> tuple[ScalarCodebook | None, ...]: ...

    def __call__(self, samples: Samples) -> Quantized: ...


class ScalarVerbs(MapVerbs, Protocol):
    """What a scalar map can do. Each answer comes from one state of the map, however it learns meanwhile.

    A question raises `NotReady` while a channel that it needs is empty, or if it is about the clean source and no
    signal stands above the noise.
    """

    def quantize(
        self,
        samples: Samples,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> Quantized:
        """Give each sample's code, together with the codebooks that give the codes their meaning.

        NaN gets the code -1, as does a column that is not ready. Infinities get the end cells. Codes have the smallest
        signed type that holds them, which is int8 up to 128 levels, so widen them before doing arithmetic.

        Args:
            samples: As for `update`.
            source: `observed`, `noise`, or `clean` for the signal without its noise.
            method: How the clean source is inferred: `likelihood`, `shortcut` or `cepstrum`. The default is the best
                that the map's rule allows.
            objective: `entropy` for equally likely cells, or `distortion` for the least squared error.
            levels: The number of cells, in place of the map's own: up to 256, or to the map's own if that is more.
        """
        return self.quantizer(source, method, objective, levels=levels)(samples)

    @abstractmethod
    def quantizer(
        self,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> ScalarQuantizing:
        """Give `quantize` as a function of samples, which later learning does not change.

        Args:
            source: As for `quantize`.
            method: As for `quantize`.
            objective: As for `quantize`.
            levels: As for `quantize`.
        """

    @abstractmethod
    def codebook(
        self,
        source: Source = "observed",
        column: Column = 0,
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> ScalarCodebook:
        """Give one column's cells: their thresholds, the values that they decode to, and their shares.

        Args:
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
            objective: As for `quantize`.
            levels: As for `quantize`.
        """

    def codebooks(
        self,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective = "entropy",
        *,
        levels: int | None = None,
    ) -> tuple[ScalarCodebook | None, ...]:
        """Give every column's codebook, with None for each that is not ready. Raises `NotReady` if none is.

        Args:
            source: As for `quantize`.
            method: As for `quantize`.
            objective: As for `quantize`.
            levels: As for `quantize`.
        """
        return self.quantizer(source, method, objective, levels=levels).codebooks

    @abstractmethod
    def distribution(
        self, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Distribution:
        """Give one column's distribution, which later learning does not change.

        Args:
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
        """

    def quantiles(
        self, levels: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """Give the least value whose share reaches each level, in the shape of `levels`.

        Args:
            levels: From 0 to 1. Those two give the extremes of what is not forgotten.
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
        """
        return self.distribution(source, column, method).quantiles(levels)

    def cdf(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """Give the share at or under each value, in the shape of `x`.

        Args:
            x: Values, in the samples' units.
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
        """
        return self.distribution(source, column, method).cdf(x)

    def density(
        self, x: ArrayLike, source: Source = "observed", column: Column = 0, method: Method | None = None
    ) -> Floats:
        """Give a smooth density at each value, in the shape of `x`. It leaves out `distribution().spikes`.

        Args:
            x: Values, in the samples' units.
            source: As for `quantize`.
            column: A column's position or name.
            method: As for `quantize`.
        """
        return self.distribution(source, column, method).density(x)

    @abstractmethod
    def denoise(self, samples: Samples) -> Array:
        """Estimate the clean value of each noisy sample. The result has the samples' shape.

        With a sample rate the samples are a clip, which comes back without delay. Denoising starts from what the map
        knows, and follows the noise within the clip. It removes only what is known to be noise, so it needs no channel.

        Args:
            samples: As for `update`.
        """

    @abstractmethod
    def denoise_stream(self, chunks: Iterable[Samples]) -> Iterator[Array]:
        """Denoise rows as they arrive, by what the map knows at each chunk.

        If the map stands still, the pieces join to what `denoise` gives. With a sample rate they lag behind the chunks,
        by under 100 ms from 4 kHz up and by under 2 s from 25 Hz up, and the last comes when the chunks end.

        Args:
            chunks: Consecutive rows, each chunk as for `update`. An async map also takes an async iterable.
        """

    @abstractmethod
    def noise_spectrum(self, column: Column = 0) -> Spectrum:
        """Give the spectrum of one column's noise over the last few seconds. The map must have a sample rate.

        Args:
            column: A column's position or name.
        """

    @abstractmethod
    def report(self, column: Column = 0) -> ColumnReport:
        """Say what is known of one column's noise and clean signal, or why that is nothing yet.

        Args:
            column: A column's position or name.
        """

    @abstractmethod
    def reports(self) -> tuple[ColumnReport, ...]:
        """Give the `report` of every column."""

    @abstractmethod
    def intervals(self, confidence: float = 0.9, column: Column = 0) -> Intervals:
        """Give a range for each threshold of the clean codebook.

        Args:
            confidence: The probability with which each range holds the true threshold.
            column: A column's position or name.
        """

    @abstractmethod
    def merge(self, other: MapOrBytes) -> None:
        """Add all that another map has learned, and its counts. Every sample keeps its age.

        Args:
            other: A scalar map with equal options, in process or on a server, or its snapshot.
        """

    @abstractmethod
    def copy_channel(self, other: MapOrBytes, channel: Channel = "noise") -> None:
        """Replace one channel, and its counts, with another map's. So many maps can share one control.

        Args:
            other: As for `merge`, but its `clean_bounds` may differ.
            channel: `observed` or `noise`.
        """
