"""What stands among the rows of data and is not data: comments, and the heading again where files were joined.

The user is told of each such line that might have been data.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from equiquant.files.text.cells import Kind, is_fault
from equiquant.files.text.layout import Layout
from equiquant.files.text.lines import Block, count, line_start, starts_a_line
from equiquant.files.text.rows import Row, split_rows

A_COMMENT = "a comment; remove its # if it is data"
A_SETTING = "a setting; if it is data, make its first cell like those of the other rows"
MOST_SETTINGS = 1000  # Lines. The search for the start of a heading goes no further up.


class Asides:
    def __init__(self, layout: Layout, notify: Callable[[str], None]) -> None:
        self._layout = layout
        self._body = layout.body
        self._notify = notify
        names = layout.heading.names
        self._names = _words(names) if names else None
        self._heading = set(map(_words, layout.above))
        self._labels = set(map(_label, layout.above))
        settings = [row for row in layout.above if not row.is_comment and (not names or row.line < names.line)]
        self._setting_labels = {_label(row) for row in settings if self._body.is_labelled(row)}
        shaped = [row for row in settings if row.has_number and len(row.cells) == self._body.width]
        self._labels_like_data = self._setting_labels.intersection(map(_label, shaped))

    def keep_headings_whole(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Lines that may be settings move from the end of a block to the next, where their names would be."""
        held = Block(0, b"")
        for block in blocks:
            if held.text:
                block = Block(held.first_line, held.text + block.text)
            start = self._settings_start(block.text)
            data = block.text[:start]
            settings = block.text[start:]
            held = Block(block.first_line + count(data, b"\n") if settings else 0, settings)
            if data:
                yield Block(block.first_line, data)
        if held.text:
            yield held

    def may_hide_settings(self, text: bytes) -> bool:
        """Whether the text may have a setting that Arrow would take for a row of data."""
        if self._body.has_labels:
            return False
        # Among times and numbers, a label's first letter is seldom found at all.
        labels = [label for label in map(str.encode, self._labels_like_data) if label[:1] in text]
        return any(starts_a_line(text, label) or starts_a_line(text, b'"' + label) for label in labels)

    def without_headings(self, rows: Sequence[Row]) -> list[Row]:
        """A heading is the names again, with the settings that stand right above them."""
        data: list[Row] = []
        doubtful: list[Row] = []
        is_above_names = False
        for row in reversed(rows):
            label = _label(row)
            is_known = label in self._setting_labels
            if label in self._labels and self._repeats(row):
                is_above_names = is_above_names or _words(row) == self._names
            elif is_above_names and self._may_be_setting(row):
                if not is_known or self._body.has_labels:
                    doubtful.append(row)
            elif is_known and not self._body.has_labels:
                doubtful.append(row)
            else:
                is_above_names = False
                data.append(row)
        self._tell(doubtful[::-1], A_SETTING)
        return data[::-1]

    def unmark_labels(self, block: Block) -> Block:
        """Among rows with labels, `# 3` is one more. Any other line that starts so stays a comment."""
        if not self._body.has_labels or not starts_a_line(block.text, b"# "):
            return block
        lines = block.lines()
        # A line with an odd number of quotation marks may be the end of a cell.
        marked = [place for place, line in enumerate(lines) if line.startswith("# ") and line.count('"') % 2 == 0]
        comments = []
        for place in marked:
            row = next(split_rows([lines[place]], self._layout.delimiter, block.first_line + place))
            if not self._is_comment_like_data(row):
                continue
            if row.cell(0).isdecimal():
                lines[place] = lines[place].lstrip("# ")
            else:
                comments.append(row)
        self._tell(comments, A_COMMENT)
        return Block(block.first_line, "\n".join(lines).encode())

    def tell_of_comments_above(self) -> None:
        """Without names to mark where the data starts, its first rows may have been taken for comments."""
        if self._body.has_labels and not self._names:
            self._tell(list(filter(self._is_comment_like_data, self._layout.above)), A_COMMENT)

    def _is_comment_like_data(self, row: Row) -> bool:
        if not row.is_comment or len(row.cells) != self._body.width:
            return False
        return self._body.is_sound(replace(row, is_comment=False))

    def _repeats(self, row: Row) -> bool:
        """Whether the row is one of the heading's, word for word, and no row of data could be the same."""
        return _words(row) in self._heading and not (self._body.has_labels and self._body.is_sound(row))

    def _may_be_setting(self, row: Row) -> bool:
        """It has the label of one, or starts with a word where the data has times or numbers."""
        is_out_of_place = self._body.kinds[0] in (Kind.STAMP, Kind.NUMBER) and self._body.is_labelled(row)
        return _label(row) in self._setting_labels or (is_out_of_place and not is_fault(row.cell(0)))

    def _settings_start(self, text: bytes) -> int:
        start = end = len(text)
        for _ in range(MOST_SETTINGS if self._names else 0):
            begin = line_start(text, end - 1)
            line = text[begin:end].decode(errors="replace").rstrip()
            if not end or line.count('"') % 2:  # The latter may end a cell of several lines.
                break
            row = next(split_rows([line], self._layout.delimiter))
            if row.filled and not row.is_comment:
                if not self._may_be_setting(row):
                    break
                start = begin
            end = begin
        return start

    def _tell(self, rows: Sequence[Row], what: str) -> None:
        if rows:
            more = f" and {len(rows) - 1:,} more like it" if len(rows) > 1 else ""
            self._notify(f"leaving out line {rows[0].line:,}{more}, taken for {what}.")


def _label(row: Row) -> str:
    """Where files were joined, each may bring its byte-order mark."""
    return " ".join(row.cell(0).strip('\ufeff"').split())


def _words(row: Row) -> tuple[str, ...]:
    """The row's cells, whatever their padding."""
    return (_label(row), *(" ".join(cell.split()) for cell in row.cells[1 : row.extent]))
