"""The flags of every command that reads a table, and its account of what it read."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    import pandas as pd


@Parameter(name="*", group="Reading the table", negative=())
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides of what the reader works out by itself.

    Parameters
    ----------
    sheet
        The sheet of a workbook, by name or by number from 1.
    encoding
        The text encoding, such as utf-8, gbk or cp1252.
    """

    sheet: str | None = None
    encoding: str | None = None


def read_and_describe(
    path: Path,
    options: ReadOptions | None,
    *,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    needed: Collection[str] = (),
) -> "pd.DataFrame":
    """Read a table and print what was understood."""
    from feedfwd.tables.reading import read_table

    options = options or ReadOptions()
    frame = read_table(
        path, sheet=options.sheet, encoding=options.encoding, categorical=categorical
    )
    print(f"Read {path}: {len(frame):,} rows, {frame.shape[1]} columns")  # noqa: T201
    return frame
