"""From a file to a DataFrame."""

import gzip
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from feedfwd.tables.reading._batch import Batch
from feedfwd.tables.reading._opening import STANDARD_INPUT, open_source
from feedfwd.tables.reading._options import DateOrder, Decimal, Options, Percent
from feedfwd.tables.reading._plan import Plan, make_plan
from feedfwd.tables.reading._request import Request


@dataclass(frozen=True)
class Reading:
    """A table, and how it was read.

    Attributes:
        name: What to call the file in a message.
        rows: The row of the file that each row of `frame` came from.
        carried: The text of the columns that were requested verbatim.
    """

    name: str
    frame: pd.DataFrame
    rows: np.ndarray
    carried: pa.Table
    plan: Plan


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
    options = Options(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        header=header,
        first_row=first_row,
        footer=footer,
        decimal=decimal,
        percent=percent,
        date_order=date_order,
        missing=None if missing is None else _several(missing),
        keep_case=keep_case,
        numeric=_several(numeric),
        dates=_several(dates),
        categorical=_several(categorical),
        ignore=_several(ignore),
    )
    return read(Path(path), options, Request()).frame


def read(path: Path, options: Options, request: Request) -> Reading:
    """The whole table in memory. Every complaint starts with the file's name."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        return _read(name, path.expanduser(), options, request)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name}: the gzip file is damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _read(name: str, path: Path, options: Options, request: Request) -> Reading:
    kept: list[Batch] = []
    plan = make_plan(open_source(path, options), options, request, kept.append)
    if not all(map(plan.can_use, kept)):
        kept.clear()
    # Each batch of text is let go as soon as it is read.
    batches = (kept.pop(0) for _ in range(len(kept))) if kept else plan.batches()
    tables, carried, rows = [], [], []
    for batch in batches:
        tables.append(plan.apply(batch))
        carried.append(plan.carry(batch))
        rows.append(batch.rows)
    # Each column's pieces are let go once they are joined, which halves the memory needed.
    # A single piece would be shared instead, and be read-only.
    in_pieces, table = len(tables) > 1, pa.concat_tables(tables)
    tables.clear()
    frame = table.to_pandas(split_blocks=in_pieces, self_destruct=in_pieces)
    frame.attrs = {"notes": plan.notes, "feedfwd": plan.spelling().to_attrs()}
    return Reading(name, frame, np.concatenate(rows), pa.concat_tables(carried), plan)


def _several(given: Any) -> list[str]:
    return [str(item) for item in ([given] if np.isscalar(given) else given)]
