"""From a file to DataFrames: whole, in order, or shuffled."""

from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feedfwd.tables import cells
from feedfwd.tables.parts import Parts, mapped
from feedfwd.tables.reading._options import DateOrder, Decimal, Options, Percent, several
from feedfwd.tables.reading._request import Request
from feedfwd.tables.reading._scan import Scan, read


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
    first_row: int | None = None,
    footer: int | None = None,
    decimal: Decimal | None = None,
    percent: Percent | None = None,
    date_order: DateOrder | None = None,
    missing: Collection[str | float] | str | float | None = None,
    keep_case: bool = False,
    numeric: Collection[str] = (),
    dates: Collection[str] = (),
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
) -> pd.DataFrame:
    """Read delimited or space-aligned text, a workbook or Parquet, as people really save them.

    Each option overrides a choice that is otherwise made from the whole file. Rows are numbered
    as a spreadsheet shows them, from 1.

    Args:
        path: The file, which may be gzipped, or "-" for standard input.
        sheet: A workbook's sheet, by name or by number from 1.
        encoding: The text encoding.
        delimiter: One character, "tab", "space" (any run), "spaces" (two or more) or "none".
        header: The row that has the names, or 0 if none has: columns are then "1", "2" and so on.
        first_row: The first row of data.
        footer: How many rows to leave out at the end.
        decimal: The decimal mark.
        percent: Whether 12% is the "fraction" 0.12 or 12 "points".
        date_order: The order of day, month and year in a date like 03/04/20.
        missing: The words and numbers that mark a gap, in place of any found, such as -999.
        keep_case: Do not merge a stray "yes" with "Yes".
        numeric: Columns to read as numbers, with a gap for any other cell.
        dates: Columns to read as dates, with a gap for any other cell.
        categorical: Columns to keep as text.
        ignore: Columns to leave out.

    Returns:
        Numbers, dates, booleans and text, with gaps as missing values. `attrs["notes"]` lists
        each guess, and each row or column left out.

    Raises:
        ValueError: If the file is no table, is ambiguous, or has a cell unlike its column.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "rain.csv")
        ...     _ = path.write_text("Rainfall\\nday;mm\\n31.01.2024;1,5\\n01.02.2024;?\\n")
        ...     table = read_table(path)
        >>> table
                 day   mm
        0 2024-01-31  1.5
        1 2024-02-01  NaN
        >>> table.attrs["notes"][0]
        'left out row 1: above the table (--header overrides)'
    """
    options = Options.of(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        header=header,
        first_row=first_row,
        footer=footer,
        decimal=decimal,
        percent=percent,
        date_order=date_order,
        missing=missing,
        keep_case=keep_case,
        numeric=numeric,
        dates=dates,
        categorical=categorical,
        ignore=ignore,
    )
    return read(Path(path), options, Request()).frame


def read_batches(path: str | PathLike[str], **options: Any) -> Iterator[pd.DataFrame]:
    """The rows of `read_table(path, **options)` in order, about 64 MB at a time.

    The file may be of any size. It is gone through once beforehand, so that all batches are read
    alike. Their index holds each row's number in the file.
    """
    pieces = Scan(Path(path), Options.of(**options), Request()).pieces()
    return (piece.frame.set_axis(piece.rows) for piece in pieces)


def read_parts(
    path: str | PathLike[str],
    target: str | Sequence[str],
    *,
    folder: str | PathLike[str] | None = None,
    **options: Any,
) -> Parts[tuple[pd.DataFrame, pd.Series | pd.DataFrame]]:
    """A file of any size as random parts `(X, y)`, for an estimator's `fit_parts`.

    The rows are shuffled into a temporary file, of 8 bytes for each number, which lasts as long as
    the result. A part is loaded whenever it is asked for.

    Args:
        target: The column or columns of `y`. All others are in `X`.
        folder: Where the temporary file goes; by default the system's temporary folder.
        options: As for `read_table`.
    """
    targets = several(target)

    def every_row(piece: pd.DataFrame) -> np.ndarray:
        for name in targets:
            cells.refuse(piece[name], piece[name].isna().to_numpy(), "a value in every row")
        return np.ones(len(piece), dtype=bool)

    scan = Scan(Path(path), Options.of(**options), Request(needed=targets))
    parts = scan.shuffled(every_row, None if folder is None else Path(folder))
    y = target if isinstance(target, str) else targets
    return mapped(lambda part: (part.drop(columns=targets), part[y]), parts)
