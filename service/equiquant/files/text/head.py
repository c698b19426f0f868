"""The first rows of a text file, among which the names and the start of the data are looked for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from equiquant.files.text.body import Body
from equiquant.files.text.cells import is_bracketed
from equiquant.files.text.rows import Row

TITLE_WORDS = 3  # A lone cell of this many words is a title sooner than a name.


class Head:
    def __init__(self, rows: Sequence[Row], body: Body, delimiter: str) -> None:
        self.body = body
        self._spaced = delimiter == " "
        self.all_rows = [_join_units(row) if self._spaced and row.extent > body.width else row for row in rows]
        self._lines_after_gaps = {row.next_line for row in self.all_rows if not row.filled}
        commented = self._commented_names()
        self.rows = [row for row in self.all_rows if row.filled and (not row.is_comment or row.line in commented)]
        """Without the empty rows, and the comments that cannot be names."""

    def above(self, row: Row) -> list[Row]:
        return [other for other in self.rows if other.line < row.line]

    def sound_below(self, line: int) -> Row:
        """The first row below this line that can be read as data, or failing that the last row."""
        below = (row for row in self.rows if row.line > line and self.body.is_sound(row))
        return next(below, self.rows[-1])

    def line_below(self, names: Row) -> int:
        """The line after the names and their units."""
        notes = takewhile(self.is_note, (row for row in self.rows if row.line > names.line and not row.is_comment))
        return [names, *notes][-1].next_line

    def follows_gap(self, row: Row) -> bool:
        return row.line in self._lines_after_gaps

    def is_surely_data(self, row: Row) -> bool:
        body = self.body
        return row.has_number and not body.is_labelled(row) and (body.is_sound(row) or body.is_spoiled(row))

    def is_note(self, row: Row) -> bool:
        """Whether the row may stand between the names and the data."""
        return self.body.is_units(row) or self.body.is_marker(row)

    def is_names(self, row: Row) -> bool:
        return self.fits(row) and self.body.is_names(row)

    def fits(self, row: Row) -> bool:
        """Names may outnumber the data's cells, unless spaces cut them, and so put them in the wrong columns."""
        is_excels_note = row.cell(0).startswith("sep=")
        return self.body.reaches(row) and not is_excels_note and not (self._spaced and row.extent > self.body.width)

    def _commented_names(self) -> set[int]:
        """The lines of comments that may be the names, as NumPy writes them, in paragraphs with no other names."""
        lines: set[int] = set()
        has_names = False
        for row in takewhile(lambda row: not self.is_surely_data(row), self.all_rows):
            has_names = has_names and bool(row.filled)
            if row.filled and self.is_names(row):
                if not row.is_comment:
                    has_names = has_names or not is_title(row)
                elif not has_names and row.extent <= self.body.width:
                    lines.add(row.line)
        return lines


def is_title(row: Row) -> bool:
    text = row.cell(0)
    return row.extent == 1 and (len(text.split()) >= TITLE_WORDS or ":" in text or "=" in text)


def _join_units(row: Row) -> Row:
    """Cut at its spaces, `Time (s)` is two cells."""
    cells: list[str] = []
    for cell in row.cells:
        if cells and is_bracketed(cell):
            cells[-1] += f" {cell}"
        else:
            cells.append(cell)
    return replace(row, cells=cells)
