"""The arguments of `fit`, checked against one another."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from feedfwd.estimators._options import sample_weights
from feedfwd.tables.frames import Table, as_table
from feedfwd.tables.targets import as_targets


@dataclass(frozen=True)
class Sample:
    """A table with its targets and weights. `flat` says that `y` had one axis."""

    table: Table
    targets: pd.DataFrame
    flat: bool
    weights: np.ndarray | None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table = as_table(X)
        targets, flat = as_targets(y)
        if len(targets) != len(table):
            raise ValueError(
                f"X and y must have the same number of rows, got {len(table)} and {len(targets)}"
            )
        return cls(table, targets, flat, None).weighted(sample_weights(sample_weight, len(table)))

    def weighted(self, factors: np.ndarray | None) -> Self:
        """This sample with its weights multiplied, and without the rows left with none."""
        if factors is None:
            return self
        weights = factors if self.weights is None else factors * self.weights
        kept = weights > 0
        if not kept.any():
            raise ValueError("at least one row must have a weight above zero")
        if kept.all():
            return replace(self, weights=weights)
        # A frame's index keeps the rows' first numbers, for errors.
        frame = pd.DataFrame(self.table) if isinstance(self.table, np.ndarray) else self.table
        table = frame.loc[kept]
        return replace(self, table=table, targets=self.targets.loc[kept], weights=weights[kept])
