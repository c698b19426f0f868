"""Lines of text, split into cells. This is slow beside Arrow, and serves the first lines and the irregular ones."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from equiquant.files.text.cells import Kind, kind_of
from equiquant_api.limits import MIB

# Not #DIV/0!, nor a label such as #12, nor the ##### that a spreadsheet writes for a date in too narrow a column.
COMMENT = r"(?!#{3,}[,;\t|])#(?:[ #].*|$)"
LONGEST_ROW = 16 * MIB

# The limit is 128 KiB, for the whole process. It is only ever raised here.
csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))


@dataclass
class Row:
    line: int
    """Counted from 1."""
    next_line: int
    """More than one further if a quoted cell holds a line break."""
    cells: list[str]
    is_comment: bool

    @cached_property
    def kinds(self) -> list[Kind]:
        return list(map(kind_of, self.cells))

    @cached_property
    def filled(self) -> list[int]:
        """The columns in which anything is written."""
        return [column for column, cell in enumerate(self.cells) if cell]

    @property
    def extent(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return self.filled[-1] + 1 if self.filled else 0

    @property
    def has_number(self) -> bool:
        return not self.is_comment and Kind.NUMBER in self.kinds

    @property
    def is_setting(self) -> bool:
        """Whether it is one for certain, as `Operator:,Kim` is."""
        return self.extent > 1 and self.cells[0].endswith(":") and not self.cells[1].endswith(":")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def kind(self, column: int) -> Kind:
        return self.kinds[column] if column < len(self.cells) else Kind.EMPTY


def split_rows(lines: Sequence[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    """A comment is split without its mark, since it may hold the names."""
    if delimiter == " ":
        lines = [line.strip(" ") for line in lines]
    start = 0

    def is_comment(index: int) -> bool:
        return index == start and lines[index].startswith("#") and bool(re.match(COMMENT, lines[index]))

    # The reader takes a line only when it needs one, so `start` tells a row's first line from the rest of a cell.
    bare = (_remark(line) if is_comment(index) else line for index, line in enumerate(lines))
    reader = csv.reader(bare, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield Row(first_line + start, first_line + reader.line_num, list(map(str.strip, cells)), is_comment(start))
        start = reader.line_num


def _remark(comment: str) -> str:
    """A comment ends with its line, so a quotation that it leaves open means nothing."""
    text = comment.lstrip("# ")
    return text.replace('"', "") if text.count('"') % 2 else text


def column_kind(rows: Sequence[Row], column: int) -> Kind:
    """A column holds numbers if they are no rarer in it than other text."""
    kinds = [row.kind(column) for row in rows]
    numbers, stamps, words = map(kinds.count, (Kind.NUMBER, Kind.STAMP, Kind.WORD))
    if numbers >= stamps + words:
        return Kind.NUMBER if numbers else Kind.EMPTY
    return Kind.STAMP if stamps >= words else Kind.WORD
