"""Measuring a column that comes in parts, to the same record as if it were whole."""

import math
from collections import Counter

import numpy as np
import pandas as pd
from msgspec.structs import replace

from feedfwd.tables import cells as read
from feedfwd.tables.columns import (
    PERIODS,
    QUARTILES,
    Category,
    Column,
    Date,
    FreeText,
    Number,
    Scaling,
    describe_column,
)

# Past twice this many different labels, only the commonest go on being counted.
_COUNTED_LABELS = 50_000


class ColumnTally:
    """The first part that has any values settles the column's kind."""

    def __init__(self, name: str, scaling: Scaling) -> None:
        self._name, self._scaling = name, scaling
        self._column: Column | None = None
        self._has_values = self._has_gaps = False
        self._quartiles = [Quantile(share) for share in QUARTILES if scaling == "robust"]
        self._telling_dates = np.empty(0)
        self._counts: Counter[str] = Counter()

    def add(self, cells: pd.Series) -> None:
        is_first = not self._has_values
        if is_first:
            self._column = describe_column(self._name, cells, "standard", max_levels=0)
            self._has_values = bool(cells.notna().any())
        match self._column:
            case Number() as column:
                self._column = column = column if is_first else column.extended(cells, rescale=True)
                self._has_gaps |= column.has_gaps
                self._add_values(column.read(cells))
            case Category():
                self._has_gaps |= cells.hasnans
                self._counts.update(read.level_counts(cells))
                if len(self._counts) > 2 * _COUNTED_LABELS:
                    self._counts = Counter(dict(self._counts.most_common(_COUNTED_LABELS)))
            case FreeText() as column if not is_first:
                characters = column.characters + read.count_characters(cells)
                self._column = replace(column, characters=characters)

    def column(self, max_levels: int) -> Column:
        column = self._column
        assert column is not None
        if isinstance(column, Category):
            return Category.describe(
                self._name, self._counts, has_gaps=self._has_gaps, max_levels=max_levels
            )
        if isinstance(column, Date):
            column = column.with_cycles(self._telling_dates)
        if isinstance(column, Number):
            column = replace(column, has_gaps=self._has_gaps)
            return column.scaled(self._scaling, lambda: [q.value() for q in self._quartiles])
        return column

    def _add_values(self, values: np.ndarray) -> None:
        values = values[~np.isnan(values)] if self._has_gaps else values
        for quartile in self._quartiles if len(values) else ():
            quartile.add(values)
        if isinstance(self._column, Date) and len(values):
            # The earliest and the latest in each cycle show whether all fall on one point of it.
            dates = np.append(self._telling_dates, values)
            phases = dates % np.array(PERIODS)[:, None]
            self._telling_dates = dates[[*phases.argmin(1), *phases.argmax(1)]]


class Quantile:
    """The exact quantile of values that come in random order, from one pass over them.

    Only the values whose rank is within six standard errors of the quantile so far are kept, and
    those below them are counted (Munro and Paterson, 1980). That takes O(sqrt(n)) memory. If the
    order is not random, the result is the nearest value that was kept.

    >>> median = Quantile(0.5)
    >>> for part in np.split(np.random.default_rng(0).permutation(100_000), 10):
    ...     median.add(part)
    >>> median.value()
    49999.5
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._total = self._below = 0
        self._low, self._high = -math.inf, math.inf
        self._values, self._counts = np.empty(0), np.empty(0, dtype=np.int64)

    def add(self, values: np.ndarray) -> None:
        self._total += len(values)
        is_below = values < self._low
        self._below += int(np.count_nonzero(is_below))
        inside, counts = np.unique(values[~is_below & (values <= self._high)], return_counts=True)
        if len(self._values):
            inside, places = np.unique(np.append(self._values, inside), return_inverse=True)
            counts = np.bincount(places, np.append(self._counts, counts)).astype(np.int64)
        self._values, self._counts = inside, counts

        # The second term allows for parts that are drawn in blocks, not row by row.
        middle, margin = self._share * self._total, 3 * self._total**0.5 + len(values) / 20 + 1000
        first, last = map(int, self._positions([middle - margin, middle + margin]))
        self._low = self._values[first] if first > 0 else self._low
        self._high = self._values[last] if last < len(self._values) - 1 else self._high
        self._below += int(counts[:first].sum())
        self._values, self._counts = (
            inside[first : last + 1].copy(),
            counts[first : last + 1].copy(),
        )

    def value(self) -> float:
        """As `np.quantile` gives it, between the two nearest ranks."""
        rank, fraction = divmod(self._share * (self._total - 1), 1)
        return float(np.quantile(self._values[self._positions([rank, rank + 1])], fraction))

    def _positions(self, ranks: list[float]) -> np.ndarray:
        """Where the values of these ranks, counted from 0, stand among those kept."""
        ends = self._below + self._counts.cumsum()
        return np.searchsorted(ends, ranks, side="right").clip(max=len(ends) - 1)
