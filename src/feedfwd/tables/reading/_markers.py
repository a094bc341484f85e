"""Telling a number that stands for a gap, such as -999, from a real extreme."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

_ALL_NINES = [10.0**digits - 1 for digits in range(3, 10)] + [999.9, 999.99, 9999.9, 9999.99]
_NINES = {*_ALL_NINES, *(-n for n in _ALL_NINES), -99.0, -99.9, -99.99, -999.25, -32768.0}
_ROUND = {-100.0, -200.0, -500.0, -1000.0, -10000.0}
_CANDIDATES = _NINES | _ROUND


@dataclass(frozen=True)
class Extent:
    """How far a column's numbers reach, with those that look like markers counted apart."""

    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    count: int = 0
    candidates: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """The extent of the finite numbers among `values`."""
        if not len(values):
            return cls()
        low, high = float(values.min()), float(values.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            return cls.of(values[np.isfinite(values)])
        if {low, high} & _CANDIDATES:  # otherwise no candidate lies outside the rest
            shaped = np.isin(values, [value for value in _CANDIDATES if low <= value <= high])
            candidates, counts = np.unique(values[shaped], return_counts=True)
            found = Counter(dict(zip(candidates.tolist(), counts.tolist(), strict=True)))
            return replace(cls.of(values[~shaped]), candidates=found)
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(low, high, float(values.sum()), len(values))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            self.count + other.count,
            self.candidates + other.candidates if other.candidates else self.candidates,
        )

    def markers(self) -> set[float]:
        """The candidates that repeat and lie far outside the rest of the column."""
        return {value for value, n in self.candidates.items() if n > 1 and self._is_far(value)}

    def outside(self, markers: Collection[float]) -> set[float]:
        """Those of other columns' `markers` that stand beyond the rest of this column too."""
        found = self.candidates.keys() & markers
        return {value for value in found if is_outside(value, *self._rest(value))}

    def _rest(self, value: float) -> tuple[float, float]:
        """The range of the other numbers. A column may use two markers made of nines."""
        others = self.candidates.keys() - {value} - (_NINES if value in _NINES else set())
        return min([self.low, *others]), max([self.high, *others])

    def _is_far(self, value: float) -> bool:
        low, high = self._rest(value)
        if not self.count or (span := high - low) <= 0:
            return False
        if value > 0:
            # Amounts have long tails, which may end in a real 99999: that is 1.4 spans above the
            # other capital gains of the Adult table, and up to 30 in a few hundred of its rows.
            long_tailed = self.total / self.count - low < span / 10
            return value - high > span * (50 if long_tailed else 6)
        if low >= 0:  # the column's only negative number
            return value in _NINES or low - value > span / 10
        return low - value > span * (1 if value in _NINES else 2)


def is_outside(marker: float, low: float, high: float) -> bool:
    """Whether a number known to be a marker elsewhere is out of place among `low` to `high`."""
    return marker < 0 <= low or max(low - marker, marker - high) > (high - low) / 2
