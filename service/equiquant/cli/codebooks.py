"""Codebooks as tables for people, and as the file that goes with a file of codes."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from equiquant.cli.display import print_table, printable
from equiquant.files.writers import as_real, part_names
from equiquant_api.arrays import Array
from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook, check_codes, code_type, entropy_bits
from equiquant_api.errors import InvalidArgument


@dataclass(frozen=True)
class Legend:
    """All that it takes to turn rows into codes and back.

    Codes have a column for each scalar codebook (two, if the samples are complex), or one for a vector codebook.
    """

    codebooks: Sequence[Codebook | None]
    columns: Sequence[str]
    complex: bool = False
    rate: int | None = None
    size: tuple[int, int] | None = None

    @property
    def is_vector(self) -> bool:
        return isinstance(self.codebooks[0], VectorCodebook)

    @property
    def code_names(self) -> list[str]:
        return ["code"] if self.is_vector else part_names(self.columns) if self.complex else list(self.columns)

    def quantize(self, rows: Array) -> Array:
        if isinstance(book := self.codebooks[0], VectorCodebook):
            return book.quantize(rows)[:, None]
        rows = as_real(rows)
        codes = np.full(rows.shape, -1, code_type(max(len(book or ()) for book in self.codebooks)))
        for column, book in self._by_column():
            codes[:, column] = book.quantize(rows[:, column])
        return codes

    def decode(self, codes: Array) -> Array:
        if isinstance(book := self.codebooks[0], VectorCodebook):
            return book.decode(codes[:, 0])
        values = np.full(codes.shape, np.nan)
        for column, book in self._by_column():
            values[:, column] = book.decode(check_codes(codes[:, column], len(book)))
        return values.view(np.complex128) if self.complex else values

    def to_dict(self) -> dict[str, Any]:
        """A single codebook stands at the top, so that `Codebook.from_json` reads the file too."""
        books = [book and book.to_dict() for book in self.codebooks]
        facts = {"columns": self.columns, "complex": self.complex, "rate": self.rate, "size": self.size}
        content = books[0] if len(books) == 1 and books[0] else {"codebooks": books}
        return content | {name: value for name, value in facts.items() if value}

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a file written by `quantize` or `codebook --json`."""
        try:
            content = json.loads(path.read_bytes())
            books = [book and Codebook.from_dict(book) for book in content.get("codebooks", [content])]
            width = books[0].values.shape[1] if isinstance(books[0], VectorCodebook) else len(books)
            columns = list(map(str, content.get("columns", range(width))))
            rate, size = content.get("rate"), content.get("size")
            if len(columns) != width or (len(books) > 1 and any(isinstance(book, VectorCodebook) for book in books)):
                raise ValueError("its columns and codebooks disagree")
            return cls(books, columns, bool(content.get("complex")), rate and int(rate), size and _pair(*size))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InvalidArgument(f"{path} is not a file of codebooks: {error}") from None

    def _by_column(self) -> list[tuple[int, Codebook]]:
        books = [book for book in self.codebooks for _ in range(1 + self.complex)]
        return [(column, book) for column, book in enumerate(books) if book]


def beside(codes: Path) -> Path:
    """Where the codebooks of a file of codes are."""
    return codes.with_name(f"{codes.name}.codebook.json")


def print_codebook(book: Codebook | None, label: str | None = None) -> None:
    print(printable(f"{f'column {label}: ' if label else ''}{f'codebook {book.id}' if book else 'not ready'}"))
    if isinstance(book, ScalarCodebook):
        cuts = [None, *book.thresholds.tolist(), None]
        cells = zip(cuts, cuts[1:], book.values.tolist(), book.probabilities.tolist(), strict=False)
        print_table(("code", "from", "below", "value", "share"), ((code, *cell) for code, cell in enumerate(cells)))
    elif isinstance(book, VectorCodebook):
        places = [",".join(map(str, place)) for place in np.ndindex(book.shape)]
        units = enumerate(zip(places, book.probabilities.tolist(), book.values.tolist(), strict=True))
        header = ("code", "position", "share", *(f"x{axis}" for axis in range(book.values.shape[1])))
        print_table(header, ((code, place, share, *values) for code, (place, share, values) in units))


def summary(book: Codebook) -> str:
    """The time, the id, and the gist."""
    gist = f"{len(book):,} units"
    if isinstance(book, ScalarCodebook):
        low, middle, high = book.values[np.searchsorted(np.cumsum(book.probabilities), [0, 0.5, 1 - 1e-9])]
        gist = f"{len(book):,} cells, values {low:.6g} .. {middle:.6g} .. {high:.6g}"
    return f"{time.strftime('%H:%M:%S')}  {book.id}  {entropy_bits(book.probabilities):.2f} bits  {gist}"


def _pair(width: int, height: int) -> tuple[int, int]:
    return int(width), int(height)
