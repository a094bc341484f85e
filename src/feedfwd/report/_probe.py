"""Asking a model about rows made up from a table."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from feedfwd.report.style import MOST_DOTS, sampled
from feedfwd.tables.columns import Column, Number
from feedfwd.tables.features import Encoder
from feedfwd.tables.frames import as_table, find_column, take_rows
from feedfwd.tables.targets import as_targets

_CHUNK_ROWS = 2048


class Probe:
    """A fitted model with a sample of a table, as numeric rows that are cheap to alter.

    Attributes:
        table: The sample, in random order.
        rows: The same as numeric rows.
        output_names: The target or the class of each column that a call returns.
    """

    def __init__(self, model: Any, X: Any) -> None:
        check_is_fitted(model)
        self.model, self.encoding = model, model.encoding_
        self.columns: tuple[Column, ...] = self.encoding.columns
        table = self.encoding.select(as_table(X), owner=type(model).__name__)
        self._size, self._positions = len(table), sampled(len(table), MOST_DOTS)
        self.table = take_rows(table, self._positions)
        self.rows: np.ndarray = self.encoding.read(self.table)
        self.classifies = hasattr(model, "classes_")
        self.gives_scores = self.classifies and not hasattr(model, "predict_proba")
        self.output_names = list(
            model.classes_ if self.classifies else model.target_encoding_.names
        )

    @cached_property
    def _module(self) -> torch.nn.Module:
        return self.model.as_module()

    @torch.inference_mode()
    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Values, or each class's probability or score; NaN outside a formula's domain."""
        chunks = torch.from_numpy(rows).flatten(0, -2).split(_CHUNK_ROWS)
        outputs = torch.cat([self._module(chunk) for chunk in chunks])
        if outputs.shape[1] < len(self.output_names):  # one score for two classes
            outputs = torch.cat([-outputs, outputs], 1)
        outputs = outputs.where(outputs.isfinite(), torch.nan)
        return outputs.unflatten(0, rows.shape[:-1]).numpy()

    def inputs(self) -> Tensor:
        """What the network sees of the sample, in float64."""
        return Encoder(self.columns, torch.float64)(torch.from_numpy(self.rows))

    def targets(self, y: Any) -> pd.DataFrame:
        """The targets of the sample."""
        targets, _ = as_targets(y)
        if len(targets) != self._size:
            raise ValueError(
                f"X and y must have the same number of rows, got {self._size} and {len(targets)}"
            )
        return targets.iloc[self._positions]

    def position(self, column: int | str) -> int:
        if isinstance(column, str):
            return find_column(column, self.encoding.names)
        if column not in range(len(self.columns)):
            raise ValueError(
                f"column must be a name or in range({len(self.columns)}), got {column}"
            )
        return column

    def span(self, position: int, margin: float = 0.0) -> tuple[float, float]:
        """A numeric column's range in the sample, widened by a share of itself at each end."""
        column, values = self.columns[position], self.rows[:, position]
        if not isinstance(column, Number):
            raise ValueError(f"this plot needs numbers or dates, but {column.name!r} holds text")
        values = values[~np.isnan(values)]
        low, high = (values.min(), values.max()) if len(values) else (column.low, column.high)
        room = margin * (high - low) if high > low else max(0.5, 1e-3 * abs(low))
        return low - room, high + room
