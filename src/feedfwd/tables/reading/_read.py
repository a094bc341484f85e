"""From a file to a DataFrame."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    categorical: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file."""
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        return pd.read_parquet(path)
    text = dict.fromkeys(categorical, str)
    if suffix == ".xlsx":
        return pd.read_excel(path, sheet_name=sheet or 0, engine="calamine", dtype=text)
    return pd.read_csv(path, encoding=encoding, dtype=text)
