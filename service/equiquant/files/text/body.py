"""What the rows of data look like, learned from those that lie too far down to be anything else."""

from collections import Counter
from collections.abc import Sequence

from equiquant.files.text.cells import Kind, is_bracketed, is_fault, is_time_unit, is_unit
from equiquant.files.text.rows import Row, column_kind

FEW_ROWS = 7  # Half of fewer rows than these is too small a sample, so all of them have a say in the width.
STATISTICS = {"Smp", "Avg", "Tot", "Max", "Min", "Std", "WVc"}  # Campbell's loggers write a row of these.


def data_like(rows: Sequence[Row]) -> list[Row]:
    """The rows with a number, less those that start with a word as settings do, unless the data does too."""
    numbered = [row for row in rows if row.has_number]
    if all(row.kind(0) is Kind.WORD for row in numbered[-2:]):  # The last alone may be a total.
        return numbered
    return [row for row in numbered if row.kind(0) is not Kind.WORD]


def typical_rows(rows: Sequence[Row]) -> list[Row]:
    """Rows that are surely data: in the later half of those that are like it, the ones of the commonest width."""
    alike = data_like(rows)
    later = alike[len(alike) // 2 :]
    widths = Counter(len(row.cells) for row in later)
    if len(alike) < FEW_ROWS:
        widths.update(len(row.cells) for row in alike)
    width = max(widths, key=widths.__getitem__, default=0)
    return [row for row in later if len(row.cells) == width] or [row for row in alike if len(row.cells) == width]


class Body:
    """The shape of the data, against which every row above it is held."""

    def __init__(self, rows: Sequence[Row]) -> None:
        typical = typical_rows(rows)
        self.width = len(typical[0].cells)
        alike = [row for row in data_like(rows) if len(row.cells) == self.width]
        # A column may end sooner than the others.
        ended = [not any(row.cells[column] for row in typical) for column in range(self.width)]
        self.kinds = [column_kind(alike if ended[column] else typical, column) for column in range(self.width)]
        self.settings = _settings_beside(rows, typical[-1])
        """The columns that hold settings beside the data, as Tektronix writes them."""
        self.numeric = [column for column in self._columns_of(Kind.NUMBER) if column not in self.settings]
        self.stamps = self._columns_of(Kind.STAMP)
        self.has_labels = self.kinds[0] is Kind.WORD and 0 not in self.settings
        """Whether rows of data start with a word, as settings do."""
        self._labels_have_colons = typical[-1].is_setting

    def reaches(self, row: Row) -> bool:
        """Whether the row has a cell for every column of numbers."""
        return len(row.cells) > max(self.numeric, default=0)

    def is_labelled(self, row: Row) -> bool:
        return row.kind(0) is Kind.WORD and 0 not in self.settings

    def is_sound(self, row: Row) -> bool:
        """Whether the row can be read as data."""
        if row.is_comment or not self.reaches(row) or not any(map(row.cell, self.numeric)):
            return False
        if row.is_setting and not self._labels_have_colons:
            return False
        if Kind.NUMBER in row.kinds[self.width :] and not self.settings:
            return False
        return all(row.kind(column) in (Kind.NUMBER, Kind.EMPTY) for column in self.numeric)

    def is_spoiled(self, row: Row) -> bool:
        """Whether a row that cannot be read is data all the same, and so must be an error rather than be passed by."""
        if row.cells[:2] == ["0", "1"]:  # The names that pandas gives to columns.
            return False
        if row.kind(row.filled[0]) is Kind.NUMBER or (len(row.cells) > 1 and self._has_stamp(row)):
            return True
        texts = self.texts(row)
        has_number = any(row.kind(column) is Kind.NUMBER for column in self.numeric)
        return has_number and bool(texts) and all(map(is_fault, texts))

    def is_names(self, row: Row) -> bool:
        """Whether the row gives a name to every column of numbers. The first may lack one, as a row index does."""
        columns = [column for column in self.numeric if column or row.cell(0)]
        names = list(map(row.cell, columns))
        if row.is_setting or not all(names) or any(row.kind(column) in (Kind.NUMBER, Kind.STAMP) for column in columns):
            return False
        if all(map(is_fault, self.texts(row))) or all(map(is_bracketed, names)) or self.is_spoiled(row):
            return False
        return len(names) == 1 or len(set(names)) > 1

    def is_units(self, row: Row) -> bool:
        if row.is_setting or any(row.kind(column) is Kind.NUMBER for column in self.numeric):
            return False
        if all(is_bracketed(row.cells[column]) for column in row.filled):
            return True
        texts = self.texts(row)
        if not texts or self._has_stamp(row):
            return False
        if not self.has_labels and is_time_unit(row.cell(0)):
            return True
        if not row.cell(0) and STATISTICS.intersection(texts):
            return True
        return 2 * sum(map(is_unit, texts)) > len(texts)

    def is_marker(self, row: Row) -> bool:
        """Whether the row only marks where the data begins, as [Data] or a line of dashes does."""
        if all(len(row.cells[column]) > 3 and not row.cells[column].strip("-=_") for column in row.filled):
            return True
        is_lone_word = row.filled == [0] and row.kind(0) is Kind.WORD and not is_fault(row.cells[0])
        return is_lone_word and not self.has_labels and len(self.numeric) > 1

    def _has_stamp(self, row: Row) -> bool:
        return any(row.kind(column) is Kind.STAMP for column in self.stamps)

    def texts(self, row: Row) -> list[str]:
        """The text that the row has where the data has numbers."""
        return [row.cells[column] for column in self.numeric if row.kind(column) in (Kind.WORD, Kind.STAMP)]

    def _columns_of(self, kind: Kind) -> list[int]:
        return [column for column, own in enumerate(self.kinds) if own is kind]


def _settings_beside(rows: Sequence[Row], last: Row) -> set[int]:
    """Pairs of columns that hold a list of different labels with their values, which ends while the data goes on."""
    numbers = [column for column in last.filled if last.kind(column) is Kind.NUMBER]
    data = [row for row in rows if row.has_number and all(row.kind(column) is Kind.NUMBER for column in numbers)]
    settings: set[int] = set()
    for label in range(max(row.extent for row in data) - 1):
        value = label + 1
        if last.cell(label) or last.cell(value) or label in settings:
            continue
        listed = [row for row in data if row.cell(label) or row.cell(value)]
        labels = {row.cell(label) for row in listed if row.kind(label) is Kind.WORD}
        if len(labels) == len(listed) > 1 and any(row.cell(value) for row in listed):
            settings |= {label, value}
    return settings
