"""Tells from the first lines of a text file how it is delimited, and where its names and its data are."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from equiquant.files.dialect import Dialect
from equiquant_api.errors import InvalidArgument

DELIMITERS = ",;\t| "
MISSING = {
    spelling
    for word in ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "None", "NULL")
    for spelling in (word, word.lower(), word.upper())
}
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(?:(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity)", re.I)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
COMMENT = r"#(?:[ #].*|$)"  # Not #DIV/0!, nor a label such as #12.
UNIT = re.compile(r"\(.*\)|\[.*\]|")
TITLE_WORDS = 3
LONGEST_METADATA = 4  # Rows in a run that look like data. More than this are a table.


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool

    def has_text(self, columns: Sequence[int]) -> bool:
        return any(cell not in MISSING and not NUMBER.fullmatch(cell) for cell in self.at(columns))

    def at(self, columns: Sequence[int]) -> list[str]:
        return [self.cells[column] for column in columns if column < len(self.cells)]


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    width: int
    names: list[str]
    numeric: list[int]
    data_line: int


def find_layout(lines: Sequence[str], dialect: Dialect, expected: Sequence[str]) -> Layout | None:
    """None if the lines hold no numbers. What `dialect` states is taken as given, and what is ambiguous is refused."""
    skipped = max(0, (dialect.header_line or dialect.data_line or 0) - 1)
    delimiter = dialect.delimiter or _delimiter(lines, skipped, dialect)
    rows = _split(lines, delimiter, skipped)
    if not (body := _body(rows)):
        return None
    width = len(body[0].cells)
    header, data_line = _header(rows, width, _numeric(body, width), dialect, expected)
    data = [row for row in rows if row.line >= data_line and not row.comment]
    names = (header.cells + [""] * width)[:width] if header else []
    names[:1] = [re.sub(r"^#(?=\w)", "", name) for name in names[:1]]
    # Beside named columns, one without a name is the row index that pandas and R write.
    numeric = [column for column in _numeric(data, width) if not names or names[column] or column]
    decimal = dialect.decimal or _decimal(data, numeric, delimiter)
    return Layout(delimiter, decimal, width, names, numeric, data_line)


def _split(lines: Sequence[str], delimiter: str, skipped: int) -> list[Row]:
    lines = [line.strip(" ") if delimiter == " " else line for line in lines]
    comments = [bool(re.match(COMMENT, line)) for line in lines]
    bare = [line.lstrip("# ") if comment else line for line, comment in zip(lines, comments, strict=True)]
    reader, rows, start = csv.reader(bare[skipped:], delimiter=delimiter, skipinitialspace=True), [], skipped
    try:
        for cells in reader:
            rows.append(Row(start + 1, [cell.strip() for cell in cells], comments[start]))
            start = skipped + reader.line_num
    except csv.Error:  # A cell too long for a table: this is not the delimiter.
        return []
    return rows


def _body(rows: Sequence[Row]) -> list[Row]:
    """Rows that are surely data: those of the commonest width in the later half of those with a number."""
    numbered = [row for row in rows if not row.comment and any(map(NUMBER.fullmatch, row.cells))]
    later = numbered[len(numbered) // 2 :]
    widths = Counter(len(row.cells) for row in later or numbered)
    if len(later) < LONGEST_METADATA:
        widths.update(len(row.cells) for row in numbered)
    width = max(widths, key=widths.__getitem__, default=0)
    return [row for row in later if len(row.cells) == width] or [row for row in numbered if len(row.cells) == width]


def _delimiter(lines: Sequence[str], skipped: int, dialect: Dialect) -> str:
    """The right one leaves the most digits in cells that are numbers."""
    splits = {mark: _split(lines, mark, skipped) for mark in DELIMITERS if mark == "," or mark in "".join(lines)}
    if _are_pairs(splits[","]):
        return _pairs_or_decimals(splits[","], dialect)
    numbers = {mark: _numbers_by_row(rows) for mark, rows in splits.items()}
    spaced = numbers.pop(" ", [])
    best = max(numbers, key=lambda mark: sum(map(str.isdigit, "".join(chain(*numbers[mark])))))
    # Dates and titles have numbers between spaces too, so those are the last resort, and one line of prose is no table.
    is_prose = len(spaced) == 1 and len(_body(splits[" "])[0].cells) >= 2 * len(spaced[0])
    return " " if len(spaced) > 2 * len(numbers[best]) and not is_prose else best


def _numbers_by_row(rows: Sequence[Row]) -> list[list[str]]:
    widths = [len(row.cells) for row in _body(rows)[:1]]
    fitting = (row for row in rows if not row.comment and len(row.cells) in widths)
    return [numbers for row in fitting if (numbers := list(filter(NUMBER.fullmatch, row.cells)))]


def _are_pairs(rows: Sequence[Row]) -> bool:
    """Whether lines such as 49,5 are all there is, which may be one number or two."""
    body = [",".join(row.cells) for row in rows if not row.comment and any(map(NUMBER.fullmatch, row.cells))]
    return any("," in line for line in body) and all(map(NUMBER.fullmatch, body))


def _pairs_or_decimals(rows: Sequence[Row], dialect: Dialect) -> str:
    if dialect.decimal:
        return ";" if dialect.decimal == "," else ","
    data = [row for row in rows if not row.comment and any(map(NUMBER.fullmatch, row.cells))]
    above = [row for row in rows if row.line < data[0].line and any(row.cells)]
    if above and len(above[-1].cells) > 1:
        return ","
    if above and not above[-1].comment and above[-1].line + 1 == data[0].line:
        return ";"
    line = ",".join(next(row for row in data if len(row.cells) > 1).cells)
    raise InvalidArgument(f"{line!r} may be two numbers or one; give --delimiter , for two, or --decimal , for one")


def _numeric(rows: Sequence[Row], width: int) -> list[int]:
    """The columns in which numbers are no rarer than other text."""
    votes = [0] * width
    seen = set()
    for row in rows:
        for column, cell in enumerate(row.cells[:width]):
            if NUMBER.fullmatch(cell):
                votes[column] += 1
                seen.add(column)
            elif cell not in MISSING:
                votes[column] -= 1
    return [column for column in sorted(seen) if votes[column] >= 0]


def _header(
    rows: Sequence[Row], width: int, numeric: Sequence[int], dialect: Dialect, expected: Sequence[str]
) -> tuple[Row | None, int]:
    """The row of names, if there is one, and the line on which the data starts."""
    wanted = {name.strip().casefold() for name in expected if not NUMBER.fullmatch(name)}
    by_name = (row for row in rows if wanted and wanted <= {cell.casefold() for cell in row.cells})
    if dialect.data_line and not dialect.header_line:
        return None, dialect.data_line
    if not (header := rows[0] if dialect.header_line else next(by_name, None)):
        first = _first_data(rows, width, numeric)
        if not (header := _likeliest_header(rows[:first], width, numeric)):
            return None, rows[first].line
    below = [row for row in rows if row.line > header.line]
    has_units = below and any(below[0].cells) and all(map(UNIT.fullmatch, below[0].cells))
    return header, dialect.data_line or (below[0].line + bool(has_units) if below else header.line + 1)


def _first_data(rows: Sequence[Row], width: int, numeric: Sequence[int]) -> int:
    def is_data(row: Row) -> bool:
        return not row.comment and len(row.cells) == width and any(row.at(numeric)) and not row.has_text(numeric)

    start = run = 0
    for index, (above, row) in enumerate(pairwise(rows), 1):
        run = run + 1 if is_data(above) else run * (not any(above.cells))
        if run > LONGEST_METADATA:
            break
        # Lines such as "Rate,48000" pass for data, but a gap and a row of names follow them.
        if not any(above.cells) and not row.comment and all(row.has_text([column]) for column in numeric):
            start = index if any(map(is_data, rows[index:])) else start
    first = next((index for index in range(start, len(rows)) if is_data(rows[index])), start)
    counted = [cell for cell in rows[first].cells if cell]
    fractions = any(all("." in cell for cell in row.cells[-len(counted) :]) for row in rows[first + 1 : first + 2])
    if fractions and len(counted) > 1 and counted == list(map(str, range(len(counted)))):  # As pandas names columns.
        line = rows[first].line
        raise InvalidArgument(f"line {line} may be names or data; give --header-line {line} or --data-line {line}")
    return first


def _likeliest_header(above: Sequence[Row], width: int, numeric: Sequence[int]) -> Row | None:
    """Of the last paragraph above the data, the first row that names the most columns."""
    paragraph: list[Row] = []
    for previous, row in pairwise([Row(0, [], False), *above]):
        if row.has_text(range(len(row.cells))) and (row.has_text(numeric) or len(row.cells) != width):
            paragraph = [*paragraph, row] if any(previous.cells) else [row]
    fitting = [row for row in paragraph if not any(row.cells[width:]) and len(row.cells) > max(numeric, default=0)]
    if not fitting and paragraph and len(paragraph[-1].cells) > 1 and not paragraph[-1].comment:
        line, cells = paragraph[-1].line, len(paragraph[-1].cells)
        raise InvalidArgument(
            f"line {line} has {cells} cells and the data has {width}; mend it, or give --header-line or --data-line"
        )
    if width == 1:  # No count of cells tells a title from a name here, but its words do.
        fitting = [row for row in fitting if len(row.cells[0].split()) < TITLE_WORDS] or fitting[-1:]
    fitting = [row for row in fitting if not row.cells[0].startswith("sep=")]  # Excel's note of the delimiter.
    return max(fitting, key=lambda row: (not row.comment, sum(map(bool, row.cells[1:]))), default=None)


def _decimal(data: Sequence[Row], numeric: Sequence[int], delimiter: str) -> str:
    usual = "," if delimiter == ";" else "."
    numbers = [cell for row in data for cell in row.at(numeric) if NUMBER.fullmatch(cell)]
    marked = {mark: [number for number in numbers if mark in number] for mark in (usual, *".,")}
    mark = max(marked, key=lambda mark: len(marked[mark]))
    if mark != usual and all(map(THOUSANDS.fullmatch, marked[mark])):
        raise InvalidArgument(
            f"the {mark!r} in {marked[mark][0]} may mark decimals or thousands; "
            f"give --decimal {mark} or save the file without thousands separators"
        )
    return mark
