"""Workbooks. A sheet is written out as text and then read like any other, so the same rules find its table."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from equiquant.files.table import Request, Table, batch_rows
from equiquant.files.text.cells import GROUPED, NUMBER
from equiquant.files.text.table import Text
from equiquant_api.checks import some_of

DELIMITER = "\t"


class Workbook(Text):
    options = ("decimal", "header_line", "data_line", "sheet")

    def __init__(self, request: Request) -> None:
        Table.__init__(self, request)  # So that a fault in choosing the sheet can name the file.
        self._sheet = self._choose_sheet()
        super().__init__(replace(request, dialect=replace(request.dialect, delimiter=DELIMITER)))
        self.reading += f" {self._sheet.name}"

    def _choose_sheet(self) -> CalamineSheet:
        try:
            with CalamineWorkbook.from_path(self.path) as book:
                load = partial(book.get_sheet_by_name, load_merged_cells=False)
                sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
                asked = self._asked_sheet([sheet.name for sheet in sheets])
                if asked is not None:
                    return load(sheets[asked].name)
                visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
                numbered = list(filter(_has_numbers, map(load, visible)))
        except (CalamineError, OSError) as error:
            raise self.fault(f"not a readable workbook ({error})") from None
        if not numbered:
            raise self.fault("no numbers were found in any of its sheets")
        if len(numbered) > 1:
            names = some_of([sheet.name for sheet in numbered])
            raise self.fault(f"several sheets hold numbers; give --sheet with one of: {names}")
        return numbered[0]

    def _utf8(self) -> Iterator[bytes]:
        """A line for each row of the sheet, so that a message's line is the row's number."""
        rows: Iterator[Sequence[object]] = self._sheet.iter_rows(preserve_errors=True)
        rows_read = 0
        while batch := list(islice(rows, batch_rows(max(1, self._sheet.width)))):
            text = io.StringIO()
            writer = csv.writer(text, delimiter=DELIMITER, lineterminator="\n")
            for row in batch:
                cells = list(map(_as_text, row))
                writer.writerow(cells if any(cells) else [])
            rows_read += len(batch)
            self.share_read = min(1, rows_read / (self._sheet.total_height + 1))
            yield text.getvalue().encode()


def _has_numbers(sheet: CalamineSheet) -> bool:
    return any(NUMBER.fullmatch(_as_text(cell)) for row in sheet.iter_rows() for cell in row)


def _as_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if not isinstance(cell, float):
        return " ".join(str(cell).split())
    text = repr(cell).removesuffix(".0")
    # With an exponent, 1.234 cannot be taken for thousands, whatever numbers were typed as text beside it.
    return f"{text}e0" if GROUPED[","].fullmatch(text) else text
