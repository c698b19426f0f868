"""The JSON file that goes with a file of codes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic_core

from equiquant.files.writers import part_names
from equiquant_api.arrays import Array
from equiquant_api.codebooks import Codebook, VectorCodebook, check_codes, decode_columns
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
        cells = self._cells
        codes = codes if cells.all() else np.where(cells, codes, -1)
        is_wrong = (codes < -1) | (codes >= cells)
        if is_wrong.any():
            column = is_wrong.any(axis=0).argmax()
            check_codes(codes[:, column], cells[column])
        values = decode_columns(self._by_column, codes)
        return values.view(np.complex128) if self.complex else values

    def to_dict(self) -> dict[str, Any]:
        """A single codebook stands at the top, so that `Codebook.from_json` reads the file too."""
        books = [book and book.to_dict() for book in self.codebooks]
        facts = {"columns": self.columns, "complex": self.complex, "rate": self.rate, "size": self.size}
        content = books[0] if len(books) == 1 and books[0] else {"codebooks": books}
        return content | {name: value for name, value in facts.items() if value}

    def to_json(self) -> bytes:
        """Python's own `json` takes several times as long over numbers, both ways."""
        return pydantic_core.to_json(self.to_dict())

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a file written by `quantize` or `codebook --json`."""
        try:
            data = path.read_bytes()
            content = pydantic_core.from_json(data.decode(json.detect_encoding(data)))  # PowerShell's > writes UTF-16.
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

    @cached_property
    def _by_column(self) -> list[Codebook | None]:
        """The codebook of each column of codes."""
        parts = 2 if self.complex else 1
        return [book for book in self.codebooks for _ in range(parts)]

    @cached_property
    def _cells(self) -> Array:
        """Of each column of codes. One without a codebook has none, and decodes to NaN."""
        return np.array([len(book) if book else 0 for book in self._by_column])


def beside(codes: Path) -> Path:
    """Where the codebooks of a file of codes are."""
    return codes.with_name(f"{codes.name}.codebook.json")


def _pair(width: int, height: int) -> tuple[int, int]:
    return int(width), int(height)
