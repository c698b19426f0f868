"""Codebooks: immutable quantizers that need only numpy."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Array, Codes, Floats, freeze_arrays
from equiquant_api.errors import InvalidArgument
from equiquant_api.samples import as_numbers, as_table

Metric = Literal["euclidean", "cosine"]
METRICS: tuple[Metric, ...] = get_args(Metric)

OFFSETS_AT_ONCE = 2**18  # Between rows and units: 2 MiB of them, which stay in the cache.
CODES_AT_ONCE = 2**15  # Their places in a table of values take 256 KiB, and stay in the cache too.
GAP = np.array([np.nan])  # What the code -1 decodes to.


def code_type(cells: int) -> np.dtype[Any]:
    """The smallest signed integer type for the codes -1 to `cells` - 1."""
    return np.min_scalar_type(-max(cells, 1))


def entropy_bits(shares: Floats) -> float:
    """The entropy of these shares, summed over all axes. It is never -0."""
    used = shares[shares > 0]
    return float(np.sum(used * -np.log2(used))) + 0.0


def directions(rows: Array) -> Floats:
    """The rows scaled to length 1. One that is all zeros, or not finite, has no direction and becomes NaN."""
    rows = np.ascontiguousarray(rows, np.float64)
    with np.errstate(invalid="ignore"):
        scaled = rows / np.abs(rows).max(axis=1, keepdims=True)  # So that no square overflows or vanishes.
        return np.asarray(scaled / np.sqrt(np.sum(scaled**2, axis=1, keepdims=True)))


def check_codes(codes: ArrayLike, cells: int) -> Codes:
    """The codes as an array, if a codebook of this many cells could have given them."""
    array = as_numbers(codes, "codes")
    if not array.size:
        return array.astype(np.int8)
    if array.dtype.kind not in "iu" or array.min() < -1 or array.max() >= cells:
        raise InvalidArgument(f"codes must be integers from -1 to {cells - 1}; decode with the codebook that gave them")
    return array


@dataclass(frozen=True, eq=False)
class Codebook(ABC):
    """A quantizer that never changes, and needs only numpy."""

    values: Floats
    """What each code decodes to."""
    probabilities: Floats
    """The share of the samples that get each code."""

    def __post_init__(self) -> None:
        freeze_arrays(self, "values", "probabilities")

    @cached_property
    def id(self) -> str:
        """A digest of the content: equal codebooks have equal ids, on any machine."""
        digest = hashlib.sha256(np.array(self.values.shape, "<i8").data)
        for value in self.content().values():
            digest.update(value.encode() if isinstance(value, str) else np.asarray(value, "<f8").data)
        return digest.hexdigest()[:24]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Codebook) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __len__(self) -> int:
        return len(self.values)

    @abstractmethod
    def quantize(self, samples: ArrayLike) -> Codes:
        """Give the code of each sample."""

    def decode(self, codes: ArrayLike) -> Floats:
        """Give the value of each code, and NaN for -1."""
        with_gap = np.concatenate([self.values, np.full_like(self.values[:1], np.nan)])
        return with_gap.take(check_codes(codes, len(self)), axis=0)

    def content(self) -> dict[str, Any]:
        """Give the fields by name, without the optional ones that are at their defaults."""
        content = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray) or value != field.default:
                content[field.name] = value
        return content

    def to_dict(self) -> dict[str, Any]:
        """Give the id and the fields as plain lists and numbers."""
        return {"id": self.id} | {name: np.asarray(value).tolist() for name, value in self.content().items()}

    def to_json(self) -> str:
        """Give `to_dict` as JSON, which loses no digit."""
        return json.dumps(self.to_dict())

    @staticmethod
    def from_dict(content: dict[str, Any]) -> "ScalarCodebook | VectorCodebook":
        """The inverse of `to_dict`, for either kind. Content that is inconsistent or not its id's is refused."""
        try:
            kind = ScalarCodebook if "thresholds" in content else VectorCodebook
            names = [field.name for field in fields(kind) if field.default is MISSING or field.name in content]
            book = kind(**{name: content[name] for name in names})
            sound = book.is_sound()
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f"not a codebook: {error!r}") from None
        if not sound or content.get("id", book.id) != book.id:
            raise InvalidArgument("this codebook is inconsistent, or was changed after it got its id; fetch it again")
        return book

    @staticmethod
    def from_json(text: str | bytes) -> "ScalarCodebook | VectorCodebook":
        """The inverse of `to_json`, for either kind."""
        try:
            content = json.loads(text)
        except ValueError as error:
            raise InvalidArgument(f"not a codebook: {error}") from None
        return Codebook.from_dict(content)

    def is_sound(self) -> bool:
        """Say whether the fields fit one another, as they do in any codebook that a map has made."""
        return self._is_sound() and self.probabilities.shape == (len(self),) and bool(np.isfinite(self.values).all())

    @abstractmethod
    def _is_sound(self) -> bool:
        """Whether the fields that this kind adds fit the values."""


@dataclass(frozen=True, eq=False)
class ScalarCodebook(Codebook):
    """Cells on a line."""

    thresholds: Floats
    """The cuts between the cells, strictly increasing. A sample on one belongs to the cell above it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze_arrays(self, "thresholds")

    def quantize(self, samples: ArrayLike) -> Codes:
        """Give the cell of each sample, in the samples' shape, and -1 for NaN."""
        x = as_numbers(samples)
        cells = np.searchsorted(self.thresholds, x, "right")
        return np.where(np.isnan(x), -1, cells).astype(code_type(len(self)))

    def _is_sound(self) -> bool:
        cuts = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        return self.values.shape == (len(cuts) - 1,) and bool(np.all(cuts[:-1] < cuts[1:]))


@dataclass(frozen=True, eq=False)
class VectorCodebook(Codebook):
    """Units in several dimensions. `values` has a row for each, in row-major order on the lattice."""

    shape: tuple[int, ...]
    """The sides of the lattice."""
    penalties: Floats | None = None
    """From the rule `balanced`: what is added to each unit's squared distance when a row is coded. Never negative."""
    metric: Metric = "euclidean"
    """With `cosine`, the units have length 1, and each row is scaled to length 1 before it is compared with them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        if self.penalties is not None:
            freeze_arrays(self, "penalties")

    def comparable(self, rows: Array) -> Array:
        """Give rows as they are compared with the units: scaled to length 1 if the metric is `cosine`."""
        return directions(rows) if self.metric == "cosine" else rows

    def quantize(self, samples: ArrayLike) -> Codes:
        """Give each row's unit: the one with the least squared distance, plus its penalty if it has one.

        A row that is not finite gets -1, as does one of zeros if the metric is `cosine`.
        """
        dim = self.values.shape[1]
        rows = self.comparable(as_table(samples, dim, "dim").reshape(-1, dim))[:, None]
        codes = np.empty(len(rows), code_type(len(self)))
        step = max(1, OFFSETS_AT_ONCE // self.values.size)
        for start in range(0, len(rows), step):
            offsets = rows[start : start + step] - self.values
            costs = np.einsum("nud,nud->nu", offsets, offsets)
            if self.penalties is not None:
                costs += self.penalties
            codes[start : start + step] = costs.argmin(axis=1)
        codes[~np.isfinite(rows).all(axis=(1, 2))] = -1
        return codes

    def positions(self, codes: ArrayLike) -> Array:
        """Give each code's place on the lattice, as an index for each axis. The code -1 gets -1 throughout."""
        places = np.indices(self.shape).reshape(len(self.shape), -1).T
        return np.vstack([places, np.full(len(self.shape), -1)])[check_codes(codes, len(self))]

    def _is_sound(self) -> bool:
        penalties = np.zeros(len(self)) if self.penalties is None else self.penalties
        return (
            self.values.ndim == 2
            and self.values.size > 0
            and min(self.shape) > 0
            and np.prod(self.shape) == len(self)
            and penalties.shape == (len(self),)
            and bool(np.all((penalties >= 0) & (penalties < np.inf)))
            and self.metric in METRICS
        )


def decode_columns(codebooks: Sequence[Codebook | None], codes: Codes) -> Floats:
    """The value of each code that scalar codebooks gave, and NaN for -1. With several, the second axis is theirs."""
    # One table for all columns. The entry before each column's values is NaN, so that -1 needs no branch.
    columns = [np.empty(0) if book is None else book.values for book in codebooks]
    table = np.concatenate([part for values in columns for part in (GAP, values)] + [GAP])
    if len(columns) == 1 and codes.size <= CODES_AT_ONCE:
        return table[1:].take(codes)  # The code -1 finds the NaN at the table's end.
    starts = np.array([*accumulate((len(values) + 1 for values in columns[:-1]), initial=1)])
    if codes.ndim == 3:  # Complex samples have a code for each part.
        starts = starts[:, None]

    decoded = np.empty(codes.shape)
    rows = max(CODES_AT_ONCE // len(columns), 1)
    for first in range(0, len(codes), rows):
        piece = slice(first, first + rows)
        decoded[piece] = table.take(codes[piece] + starts)
    return decoded
