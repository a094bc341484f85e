"""The one record of how a table becomes the inputs of a network."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec import field
from msgspec.structs import replace

from feedfwd.tables.columns import (
    Category,
    Column,
    FreeText,
    Number,
    Record,
    Scaling,
    describe_column,
)
from feedfwd.tables.features import (
    Continuous,
    Indicator,
    continuous_features,
    indicator_features,
)
from feedfwd.tables.frames import (
    Table,
    check_feature_count,
    column_names,
    find_column,
    is_plain_number,
    spelling_of,
    take_rows,
    unique_names,
)
from feedfwd.tables.tallies import ColumnTally

# A category keeps its most common levels: as many as fit in this many one-hot cells (512 MB),
# within these bounds.
_ONE_HOT_CELLS = 2**27
MIN_LEVELS, MAX_LEVELS = 64, 512


class Encoding(Record, frozen=True, kw_only=True, dict=True):
    """The columns that a model was fitted on.

    Encoding has two steps. `read` gives *numeric rows*: one float64 for each column, with dates
    as seconds, categories as codes and gaps as NaN. An `Encoder` turns those into the network's
    inputs: `continuous`, then `indicators`.

    Attributes:
        named: Whether the names came with the table, so that later tables are matched by them.
        spelling: How the training file wrote its gaps, dates and numbers, as `read_table` found.
    """

    columns: tuple[Column, ...]
    named: bool
    spelling: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, table: Table, scaling: Scaling) -> Self:
        frame = pd.DataFrame(table, copy=False)
        max_levels = _affordable_levels(len(frame), frame)
        columns = tuple(
            describe_column(name, cells.rename(name), scaling, max_levels)
            for name, (_, cells) in zip(unique_names(table), frame.items(), strict=True)
        )
        named = column_names(table) is not None
        return cls(columns=columns, named=named, spelling=spelling_of(table))

    @classmethod
    def fit_parts(cls, tables: Sequence[Table], scaling: Scaling) -> Self:
        """What `fit` gives for all of `tables`, which are random samples, taken one at a time."""
        if len(tables) == 1:
            return cls.fit(tables[0], scaling)
        outline = cls.fit(head := take_rows(tables[0], slice(1)), scaling)
        tallies = [ColumnTally(name, scaling) for name in outline.names]
        n_rows = 0
        for table in tables:
            n_rows += len(table)
            for tally, (_, cells) in zip(
                tallies, outline.pairs(outline.select(table)), strict=True
            ):
                tally.add(cells)
        max_levels = _affordable_levels(n_rows, pd.DataFrame(head))
        return replace(outline, columns=tuple(tally.column(max_levels) for tally in tallies))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def continuous(self) -> list[Continuous]:
        return continuous_features(self.columns)

    @cached_property
    def indicators(self) -> list[Indicator]:
        return indicator_features(self.columns)

    @cached_property
    def features(self) -> list[Continuous | Indicator]:
        """Every input of the network, in order."""
        return [*self.continuous, *self.indicators]

    @cached_property
    def all_numbers(self) -> bool:
        return all(type(column) is Number for column in self.columns)

    def select(self, table: Table, *, owner: str = "the model") -> Table:
        """The model's columns of `table`, in the model's order: by name if both have names."""
        names = column_names(table) if self.named else None
        if names is None:
            check_feature_count(table, len(self.columns), owner)
            return table
        assert isinstance(table, pd.DataFrame)
        if names == self.names:
            return table
        return table.iloc[:, [find_column(name, names, taken=self.names) for name in self.names]]

    def read(self, table: Table, first_row: int = 0) -> np.ndarray:
        """The numeric rows of a table that `select` gave. Errors count from `first_row`."""
        if self.all_numbers and _holds_plain_numbers(table):
            plain = table if isinstance(table, np.ndarray) else table.to_numpy(np.float64)
            rows = plain.astype(np.float64, order="C")
            if not np.count_nonzero(np.isinf(rows)):  # else the general route names the cell
                return rows
        if isinstance(table, np.ndarray):
            table = pd.DataFrame(table, index=range(first_row, first_row + len(table)), copy=False)
        return np.column_stack([column.read(cells) for column, cells in self.pairs(table)])

    def pairs(self, table: Table) -> Iterator[tuple[Column, pd.Series]]:
        """Each column's record beside its cells, for a table that `select` gave."""
        frame = pd.DataFrame(table, copy=False).set_axis(self.names, axis=1)
        return zip(self.columns, (cells for _, cells in frame.items()), strict=True)

    def extended(self, table: Table, *, rescale: bool) -> Self:
        """This encoding after more rows of a stream, with their new levels, gaps and ranges.

        With `rescale`, centres and scales follow the running mean and standard deviation, and a
        column that has held only gaps so far takes the kind of its first values.
        """
        columns = []
        for column, cells in self.pairs(table):
            if rescale and _only_gaps(column):
                column = describe_column(column.name, cells, "standard", MAX_LEVELS)
                column = column if isinstance(column, FreeText) else replace(column, has_gaps=True)
            elif isinstance(column, Number):
                column = column.extended(cells, rescale=rescale)
            elif isinstance(column, Category):
                column = column.extended(cells, max_levels=MAX_LEVELS)
            columns.append(column)
        return replace(self, columns=tuple(columns))

    def origins(self, earlier: "Encoding") -> list[int]:
        """Each input's position in an encoding that this one extends, or -1 if it is new."""
        places = {(f.source, f.name): i for i, f in enumerate(earlier.features)}
        return [places.get((f.source, f.name), -1) for f in self.features]


def _affordable_levels(n_rows: int, frame: pd.DataFrame) -> int:
    n_text = sum(dtype.kind in "OSU" for dtype in frame.dtypes)
    return min(max(_ONE_HOT_CELLS // (n_rows * max(n_text, 1)), MIN_LEVELS), MAX_LEVELS)


def _holds_plain_numbers(table: Table) -> bool:
    return isinstance(table, np.ndarray) or all(map(is_plain_number, set(table.dtypes)))


def _only_gaps(column: Column) -> bool:
    if isinstance(column, Category):
        return column.has_gaps and not column.levels
    return isinstance(column, Number) and not column.count
