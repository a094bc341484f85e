"""The cells of one column as numbers, as seconds or as category names.

Errors name a row by its label in the column's index.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

_TRUTH_VALUES = {"true": "1", "false": "0"}


def numbers(cells: pd.Series) -> np.ndarray:
    """Finite float64 values, with NaN for gaps. Durations count in seconds."""
    values = numbers_or_nan(cells)
    if cells.dtype.kind not in "biufm":
        blank = cells.isna() | (cells.astype("string").str.strip() == "")
        refuse(cells, np.isnan(values) & ~blank.to_numpy(bool, na_value=True), "numbers")
    refuse(cells, np.isinf(values), "finite numbers")
    return values


def numbers_or_nan(cells: pd.Series) -> np.ndarray:
    """float64 values, with NaN for gaps and for cells that are not numbers."""
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    elif cells.dtype.kind not in "biuf":
        text = cells.astype("string").str.strip().str.lower().replace(_TRUTH_VALUES)
        parses = pd.to_numeric(text, errors="coerce").notna()
        cells = text.where(parses).astype(object)  # Python's float() rounds right; pandas may not
    # Each pass over a column of a wide array would otherwise fetch a cache line for every value.
    return np.ascontiguousarray(cells.to_numpy(np.float64, na_value=np.nan))


def seconds(cells: pd.Series) -> np.ndarray:
    """Seconds since 1970 in UTC, with NaN for gaps. Text must be in ISO 8601."""
    if cells.dtype.kind in "iuf":
        return numbers(cells)
    dates = pd.to_datetime(cells, utc=True, format="ISO8601", errors="coerce")
    refuse(cells, (dates.isna() & cells.notna()).to_numpy(), "dates")
    return (dates.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def categories(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's position (-1 for a gap) in a list of names, which may repeat."""
    positions, distinct = pd.factorize(cells)
    return positions, [category_name(value) for value in distinct]


def level_counts(cells: pd.Series) -> Counter[str]:
    positions, names = categories(cells)
    counts: Counter[str] = Counter()
    for level, count in zip(names, np.bincount(positions + 1)[1:].tolist(), strict=True):
        counts[level] += count
    return counts


def count_characters(cells: pd.Series) -> int:
    return int(cells.astype("string").str.len().sum())


def category_name(value: object) -> str:
    """One spelling for "1", 1 and 1.0, which is what 1 becomes beside a gap."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def check_scalars(cells: pd.Series) -> None:
    if cells.dtype == object and types.infer_dtype(cells).startswith(("mixed", "unknown")):
        for row, cell in cells.items():
            if not isinstance(cell, Hashable):
                raise TypeError(
                    f"each cell of the argument must be a string, a number or a date, but row "
                    f"{row} of column {cells.name!r} is a {type(cell).__name__}"
                )


def refuse(cells: pd.Series, faulty: np.ndarray, requirement: str) -> None:
    """Raise an error about the first cell that is `faulty`, if any is."""
    if faulty.any():
        refuse_cell(cells, int(faulty.argmax()), requirement)


def refuse_cell(cells: pd.Series, position: int, requirement: str) -> NoReturn:
    cell = cells.iloc[position]
    shown = repr(cell) if isinstance(cell, str) else "NaN" if pd.isna(cell) else str(cell)
    raise ValueError(
        f"column {cells.name!r} must hold {requirement}, "
        f"but row {cells.index[position]} has {shown}"
    )
