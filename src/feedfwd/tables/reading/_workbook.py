"""One sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import python_calamine as calamine

from feedfwd.tables.frames import fold
from feedfwd.tables.reading._batch import Batch, check_size
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._source import Grid

_BATCH_CELLS = 2**20


class Workbook(Grid):
    """Cells are written out as text, since a sheet mixes numbers and words as freely as a CSV."""

    def __init__(self, file: IO[bytes], options: Options) -> None:
        super().__init__(options)
        try:
            with calamine.CalamineWorkbook.from_filelike(file) as book:
                names = book.sheet_names
                sheet = _find_sheet(book, options.sheet)
                last_row, last_column = sheet.end or (0, 0)
                check_size(last_row + 1, last_column + 1)
                self._rows = sheet.to_python(skip_empty_area=False)
        except calamine.CalamineError as error:
            raise ValueError(f"the file is an archive or a damaged workbook ({error})") from error
        self.stores_fractions = {
            position
            for position, cells in enumerate(zip(*self._rows, strict=True))
            if any(isinstance(cell, float) and cell % 1 for cell in cells)
        }
        self._sheet = f"sheet {sheet.name!r}"
        self._rivals = len(names) - 1 if options.sheet is None else 0

    @property
    def description(self) -> str:
        others = f", not the other {self._rivals}; --sheet overrides" if self._rivals else ""
        return self._sheet + others

    def _head(self, least: int, most: int) -> list[list[str]]:
        return self._records(0, most)

    def _batches(self, first_row: int, width: int, convertible: object) -> Iterator[Batch]:
        step = _BATCH_CELLS // width
        for start in range(first_row - 1, len(self._rows), step):
            yield Batch.of_records(self._records(start, start + step), start + 1, width)

    def _records(self, start: int, stop: int) -> list[list[str]]:
        return [[_as_text(cell) for cell in row] for row in self._rows[start:stop]]


def _find_sheet(
    book: calamine.CalamineWorkbook, wanted: str | int | None
) -> calamine.CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    names = book.sheet_names
    if wanted is None:
        shown = (
            load(sheet.name)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        )
        lists = []
        for sheet in shown:
            if sheet.height > 1 and sheet.width > 1:
                return sheet
            lists.append(sheet)  # one column of text is more likely a cover than a table
        return max(lists, key=lambda sheet: sheet.height, default=None) or load(names[0])
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    by_name = {} if isinstance(wanted, int) else {fold(name): name for name in names}
    if (name := (by_number | by_name).get(fold(str(wanted)))) is None:
        raise ValueError(f"the sheet must be one of {names} or its number from 1, got {wanted!r}")
    return load(name)


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell)
