"""Whatever the user passes as a table, as a numeric array or a pandas DataFrame."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

Table = np.ndarray | pd.DataFrame

MAX_DENSIFIED_CELLS = 2**28


def as_table(data: Any) -> Table:
    """A 2-D array if `data` holds only numbers and has no names, else a DataFrame. No copy."""
    if hasattr(data, "to_pandas"):  # polars and pyarrow
        data = data.to_pandas()
    elif sparse.issparse(data):
        data = _densified(data)
    table = data if isinstance(data, pd.DataFrame) else as_array(data)
    check_shape(table.shape)
    if isinstance(table, np.ndarray) and table.dtype.kind not in "biuf":
        return pd.DataFrame(table).infer_objects()
    return table


def as_array(data: Any) -> np.ndarray:
    """`np.asarray`, except that numbers listed beside text stay numbers."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    array = np.asarray(data)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        cells = np.asarray(data, dtype=object)
        return array if all(isinstance(cell, str) for cell in cells.flat) else cells
    return array


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse anything but rows by columns, in the words that scikit-learn's users know."""
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def column_names(table: Table) -> list[str] | None:
    """The names of the columns, or None if they are only positions."""
    if isinstance(table, np.ndarray):
        return None
    labels = table.columns.tolist()
    return None if labels == list(range(len(labels))) else [str(label) for label in labels]


def unique_names(table: Table) -> list[str]:
    """The names of the columns, or else x0, x1 and so on. A name that repeats is refused."""
    names = column_names(table) or [f"x{position}" for position in range(table.shape[1])]
    if len(set(names)) < len(names):
        find_column(max(names, key=names.count), names)  # raises, with the repeated name
    return names


def spelling_of(table: Table) -> dict[str, Any]:
    """How the table's file wrote its gaps, dates and numbers, if `read_table` read it."""
    return getattr(table, "attrs", {}).get("feedfwd", {})


def find_column(name: str, names: Sequence[str], *, taken: Iterable[str] = ()) -> int:
    """The position of `name`, or of the one name not `taken` that differs in case or padding."""
    matches = [i for i, candidate in enumerate(names) if candidate == name]
    if len(matches) > 1:
        raise ValueError(f"column names must be unique, but {name!r} appears {len(matches)} times")
    if not matches:
        others = set(taken)
        matches = [i for i, c in enumerate(names) if fold(c) == fold(name) and c not in others]
    if len(matches) == 1:
        return matches[0]
    spellings = {fold(candidate): candidate for candidate in names}
    nearest = difflib.get_close_matches(fold(name), spellings, n=1, cutoff=0)
    hint = f"; the nearest name is {spellings[nearest[0]]!r}" if nearest else ""
    raise ValueError(f"there is no column {name!r}{hint}")


def fold(text: str) -> str:
    """`text` without the differences of case and padding."""
    return text.strip().casefold()


def is_plain_number(dtype: Any) -> bool:
    """Whether a column is a NumPy array of numbers or truth values, with no mask for gaps."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def listed(names: Sequence[object], most: int) -> str:
    """The first few names for a message, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def check_feature_count(table: Any, n_columns: int, owner: str) -> None:
    if table.shape[1] != n_columns:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting "
            f"{n_columns} features as input"
        )


def row_label(X: Any, position: int) -> Any:
    """What to call a row in a message."""
    return X.index[position] if isinstance(X, pd.DataFrame) else position


def take_rows(table: Table, rows: slice | np.ndarray) -> Table:
    return table[rows] if isinstance(table, np.ndarray) else table.iloc[rows]


def _densified(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape, dtype=float) > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"a sparse X may have at most {MAX_DENSIFIED_CELLS:,} cells, got shape "
            f"{matrix.shape}; PerceptronClassifier takes sparse input of any size"
        )
    return matrix.toarray()
