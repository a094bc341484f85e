"""From one number for each column to the inputs of a network."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, hstack
from torch import Tensor, nn

from feedfwd.tables.columns import DAY, WEEK, YEAR, Category, Column, Date, Number

_CYCLE_NAMES = {DAY: "time of day", WEEK: "time of week", YEAR: "time of year"}


class Continuous(NamedTuple):
    """The input `(value - center) * gain`.

    `value` is column `source`, or `fill` for a gap, modulo `period` unless that is zero.
    """

    name: str
    source: int
    fill: float
    period: float
    center: float
    gain: float


class Indicator(NamedTuple):
    """The input that is 1 where column `source` has `code` (None for a gap), and else 0."""

    name: str
    source: int
    code: int | None


def continuous_features(columns: Sequence[Column]) -> list[Continuous]:
    features = []
    for source, column in enumerate(columns):
        if isinstance(column, Number):
            gain = 1 / column.scale if column.scale else 0.0
            features.append(Continuous(column.name, source, column.fill, 0.0, column.center, gain))
        if isinstance(column, Date):
            for period in column.cycles:
                name = f"{column.name} ({_CYCLE_NAMES[period]})"
                gain = math.sqrt(12) / period  # unit variance, for dates spread evenly
                features.append(Continuous(name, source, column.fill, period, period / 2, gain))
    return features


def indicator_features(columns: Sequence[Column]) -> list[Indicator]:
    features = []
    for source, column in enumerate(columns):
        if isinstance(column, Category):
            for code, level in enumerate(column.levels):
                features.append(Indicator(f"{column.name} = {level}", source, code))
        if isinstance(column, Number | Category) and column.has_gaps:
            features.append(Indicator(f"{column.name} is missing", source, None))
    return features


class Encoder(nn.Module):
    """Computes the continuous inputs, then the indicators, in float64.

    Shape:
        (..., columns) to (..., inputs), of type `dtype`.
    """

    source: Tensor
    fill: Tensor
    period: Tensor
    center: Tensor
    gain: Tensor
    indicated: Tensor
    code: Tensor

    def __init__(self, columns: Sequence[Column], dtype: torch.dtype) -> None:
        super().__init__()
        continuous, indicators = continuous_features(columns), indicator_features(columns)
        for field in ("fill", "period", "center", "gain"):
            values = [getattr(feature, field) for feature in continuous]
            self.register_buffer(field, torch.tensor(values, dtype=torch.float64))
        sources = [feature.source for feature in continuous]
        codes = [math.inf if f.code is None else f.code for f in indicators]
        self.register_buffer("source", torch.tensor(sources, dtype=torch.int64))
        self.register_buffer("indicated", torch.tensor([f.source for f in indicators]).long())
        self.register_buffer("code", torch.tensor(codes, dtype=torch.float64))
        self.dtype = dtype
        self._selects = sources != list(range(len(columns)))
        self._wraps = any(feature.period for feature in continuous)
        # A gap filled with its column's centre becomes zero, which takes one operation less.
        self._fills_first = self._wraps or any(f.fill != f.center for f in continuous)
        self._indicates = bool(indicators)

    def forward(self, rows: Tensor) -> Tensor:
        inputs = self._continuous(rows)
        if not self._indicates:
            return inputs
        flags = _with_gap_code(rows)[..., self.indicated] == self.code
        return torch.cat([inputs, flags.to(self.dtype)], -1)

    def sparse(self, rows: Tensor) -> csr_array:
        """The same inputs for (rows, columns), at a cost that does not grow with the levels."""
        blocks = [csr_array(self._continuous(rows).numpy())]
        for source in self.indicated.unique().tolist():
            codes = self.code[self.indicated == source]  # ascending, with a gap's last
            cells = _with_gap_code(rows[:, source])
            places = torch.searchsorted(codes, cells).clamp_(max=len(codes) - 1)
            is_set = (codes[places] == cells).numpy()
            starts = np.append(0, is_set.cumsum())
            entries = np.ones(starts[-1], blocks[0].dtype), places.numpy()[is_set], starts
            blocks.append(csr_array(entries, (len(rows), len(codes))))
        return hstack(blocks, format="csr")

    def _continuous(self, rows: Tensor) -> Tensor:
        values = rows[..., self.source] if self._selects else rows
        if self._fills_first:
            values = torch.where(values.isnan(), self.fill, values)
        if self._wraps:
            cyclic = self.period > 0
            values = torch.where(cyclic, values % self.period.where(cyclic, 1), values)
        inputs = ((values - self.center) * self.gain).to(self.dtype)
        return inputs if self._fills_first else inputs.nan_to_num(0.0, math.inf, -math.inf)


def _with_gap_code(rows: Tensor) -> Tensor:
    """NaN equals nothing, so infinity, which no row may hold, stands in for a gap."""
    return rows.nan_to_num(math.inf)
