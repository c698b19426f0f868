"""The JSON file that goes with a file of codes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from equiquant.files.writers import part_names
from equiquant_api.arrays import Array
from equiquant_api.codebooks import Codebook, VectorCodebook, check_codes
from equiquant_api.errors import InvalidArgument


@dataclass(frozen=True)
class CodebookFile:
    """All that it takes to turn rows into codes and back.

    Codes have a column for each scalar codebook (two, if the samples are complex), or one for a vector codebook.
    """

    codebooks: Sequence[Codebook | None]
    columns: Sequence[str]
    complex: bool = False
    rate: float | None = None
    """Of the recording that the codes came from, so that `decode` can write one again."""
    size: tuple[int, int] | None = None
    """Likewise, an image's width and height."""

    @property
    def is_vector(self) -> bool:
        return isinstance(self.codebooks[0], VectorCodebook)

    @property
    def code_names(self) -> list[str]:
        """The header of the file of codes."""
        if self.is_vector:
            return ["code"]
        return part_names(self.columns) if self.complex else list(self.columns)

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
            has_vectors = any(isinstance(book, VectorCodebook) for book in books)
            width = books[0].values.shape[1] if has_vectors else len(books)
            columns = list(map(str, content.get("columns", range(width))))
            rate, size = content.get("rate"), content.get("size")
            if len(columns) != width or (has_vectors and len(books) > 1):
                raise ValueError("its columns and codebooks disagree")
            return cls(books, columns, bool(content.get("complex")), rate and float(rate), size and _pair(*size))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise InvalidArgument(f"{path} is not a file of codebooks: {error}") from None

    def _by_column(self) -> list[tuple[int, Codebook]]:
        """Each column of codes that has a codebook, with that codebook."""
        parts = 2 if self.complex else 1
        books = [book for book in self.codebooks for _ in range(parts)]
        return [(column, book) for column, book in enumerate(books) if book]


def beside(codes: Path) -> Path:
    """Where the codebooks of a file of codes are."""
    return codes.with_name(f"{codes.name}.codebook.json")


def _pair(width: int, height: int) -> tuple[int, int]:
    return int(width), int(height)
