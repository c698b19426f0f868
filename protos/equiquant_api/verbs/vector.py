"""The verbs of a vector map."""

from abc import abstractmethod
from typing import NoReturn, Protocol

from equiquant_api.arrays import Floats
from equiquant_api.checks import Source
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Quantized, VectorReport
from equiquant_api.samples import Samples
from equiquant_api.verbs.common import MapOrBytes, MapVerbs


class VectorQuantizing(Protocol):
    """A function from rows to their codes, with one fixed codebook."""

    @property
    def codebooks(self) -> tuple[VectorCodebook, ...]: ...

    def __call__(self, samples: Samples, distances: bool = False) -> Quantized: ...


class VectorVerbs(MapVerbs, Protocol):
    """What a vector map can do. Each answer comes from one state of the map, however it learns meanwhile.

    A question raises `NotReady` while a channel that it needs is empty, or if it is about the clean source and no
    signal stands above the noise.
    """

    def quantize(self, samples: Samples, source: Source = "observed", distances: bool = False) -> Quantized:
        """Give each row's nearest unit as its code, together with the codebook. A row that is not finite gets -1.

        Codes have the smallest signed type that holds them, which is int8 up to 128 units, so widen them before doing
        arithmetic.

        Args:
            samples: As for `update`.
            source: `observed`, `noise`, or `clean` for the signal without its noise.
            distances: Whether to give each row's distance to its unit too.
        """
        return self.quantizer(source)(samples, distances)

    @abstractmethod
    def quantizer(self, source: Source = "observed") -> VectorQuantizing:
        """Give `quantize` as a function of samples, which later learning does not change.

        Args:
            source: As for `quantize`.
        """

    def codebook(self, source: Source = "observed") -> VectorCodebook:
        """Give the units, and each one's share of the rows.

        Args:
            source: As for `quantize`.
        """
        return self.codebooks(source)[0]

    def codebooks(self, source: Source = "observed") -> tuple[VectorCodebook, ...]:
        """Give the one codebook in a tuple, for code that handles scalar maps too.

        Args:
            source: As for `quantize`.
        """
        return self.quantizer(source).codebooks

    @abstractmethod
    def denoise(self, samples: Samples) -> Floats:
        """Estimate the clean row behind each noisy one. The result has the samples' shape.

        A row that is unlike all that the map has seen loses only the noise's mean. One that is not finite becomes NaN.

        Args:
            samples: As for `update`.
        """

    @abstractmethod
    def sample(self, count: int, source: Source = "observed", seed: int | None = None) -> Floats:
        """Draw rows from a source, in shape (count, dim).

        Clean rows come from the inferred distribution. A channel's are among those that it has kept, and may repeat.

        Args:
            count: How many rows.
            source: As for `quantize`.
            seed: The same seed draws the same rows from a map that has not changed. By default they differ each time.
        """

    @abstractmethod
    def report(self, source: Source = "observed", samples: Samples | None = None) -> VectorReport:
        """Say how well a source's units fit some rows, how evenly they are used, and how strong the noise is.

        Args:
            source: As for `quantize`. The clean source needs `samples`.
            samples: The rows to score, as for `update`. Those that are not finite are left out. By default, the
                channel's latest.
        """

    def merge(self, other: MapOrBytes) -> NoReturn:
        """Always refuse, since units do not add up.

        Args:
            other: Any map.
        """
        raise InvalidArgument("only scalar maps can merge, since units do not add up; feed both streams to one map")
