"""Rows on their way from a file to a table, and the limits on how many there may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np
import pyarrow as pa

MAX_BYTES = 2**33
MAX_CELLS = 10**9  # 8 GB as float64
MAX_COLUMNS = 50_000
_ANY_SIZE = "the MLP and the perceptron learn from CSV and Parquet files of any size"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a file.

    Attributes:
        columns: One array for each position, of text or of values. An empty cell is null.
        rows: The number of each row, from 1 at the top of the file, as a spreadsheet counts.
        lengths: How many cells each row had, before short ones were padded.
    """

    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of_columns(cls, columns: Sequence[pa.ChunkedArray], first_row: int, width: int) -> Self:
        count = len(columns[0])
        padding = [pa.chunked_array([pa.nulls(count, pa.string())])] * (width - len(columns))
        rows = np.arange(first_row, first_row + count)
        return cls([*columns[:width], *padding], rows, np.full(count, len(columns)))

    @classmethod
    def of_records(cls, records: Sequence[Sequence[str]], first_row: int, width: int) -> Self:
        for row, record in enumerate(records, first_row):
            if len(record) > width and "".join(record[width:]).strip():
                raise ragged(row, len(record), width)
        padded = [[""] * width, *(record[:width] for record in records)]
        columns = [
            pa.chunked_array([[cell or None for cell in cells[1:]]], pa.string())
            for cells in zip_longest(*padded)
        ]
        lengths = np.array([len(record) for record in records], dtype=int)
        return cls(columns, first_row + np.arange(len(records)), lengths)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        if isinstance(index, slice):
            columns = [cells[index] for cells in self.columns]
        else:
            positions = pa.array(index)
            columns = [cells.take(positions) for cells in self.columns]
        return type(self)(columns, self.rows[index], self.lengths[index])

    @classmethod
    def joined_as_text(cls, batches: Sequence[Self]) -> Self:
        columns = [
            pa.chunked_array([part.cast(pa.string()).combine_chunks() for part in parts])
            for parts in zip(*(batch.columns for batch in batches), strict=True)
        ]
        rows, lengths = zip(*((batch.rows, batch.lengths) for batch in batches), strict=True)
        return cls(columns, np.concatenate(rows), np.concatenate(lengths))


def ragged(row: int, length: int, width: int) -> ValueError:
    return ValueError(f"row {row} must have {width} cells like the rest of the table, got {length}")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"a table may have at most {MAX_COLUMNS:,} columns, got {columns:,}")


def check_size(rows: int, columns: int) -> None:
    check_width(columns)
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"a table in memory may have at most {MAX_CELLS:,} cells, "
            f"got {rows:,} rows of {columns:,}; {_ANY_SIZE}"
        )


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"a table in memory may have at most {MAX_BYTES:,} bytes, got {size:,}; {_ANY_SIZE}"
        )
