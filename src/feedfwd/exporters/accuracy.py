"""How far an export is from the model, found without a compiler or a runtime."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from feedfwd.exporters.graph import evaluate
from feedfwd.exporters.pipeline import Pipeline
from feedfwd.tables.columns import Category, Column, Number
from feedfwd.tables.frames import as_table

_DRAWN_ROWS = 1000
_CHUNK_ROWS = 128


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The export against the model's own outputs.

    Attributes:
        drawn: Whether the rows were drawn from the training ranges, rather than given.
        error: The largest difference, in the outputs' own units.
        relative_error: The largest as a share of the scale: 1 for probabilities, the training
            range for a target, and the range on these rows for scores.
        changed_labels: How many rows get another label, or None for a regressor.
    """

    n_rows: int
    drawn: bool
    error: float
    relative_error: float
    changed_labels: int | None

    def __str__(self) -> str:
        rows = "rows drawn from the training ranges" if self.drawn else "given rows"
        text = (
            f"on {self.n_rows:,} {rows}, outputs differ from the model's by at most "
            f"{self.error:.2g} ({self.relative_error:.2g} of their scale)"
        )
        if self.changed_labels is None:
            return text
        return f"{text}, and {self.changed_labels or 'none'} of the labels change"


def measure(pipeline: Pipeline, model: Any, X: Any = None) -> Accuracy:
    """Run the graph in NumPy, which rounds as the export does but for the order of sums."""
    encoding = pipeline.encoding
    if X is None:
        random = np.random.default_rng(0)
        rows = np.column_stack([_draw(column, random) for column in encoding.columns])
    else:
        rows = encoding.read(encoding.select(as_table(X)))
    module, chunks = model.as_module(), np.array_split(rows, math.ceil(len(rows) / _CHUNK_ROWS))
    with torch.inference_mode():
        expected = np.vstack([module(torch.from_numpy(chunk)).numpy() for chunk in chunks])
    exported = np.vstack([evaluate(pipeline.output, chunk) for chunk in chunks])
    defined = np.isfinite(expected).all(1)  # a formula has a domain
    if not defined.any():
        raise ValueError("the accuracy must be measured on rows that the model can predict")
    expected, exported = expected[defined], exported[defined]

    errors = np.nan_to_num(np.abs(exported - expected), nan=np.inf, posinf=np.inf)
    changed = None
    if pipeline.classes is None:
        scale = np.array([(v.high - v.low) or abs(v.high) or 1 for v in pipeline.targets.values])
    else:
        scale = np.array(1.0 if pipeline.output_kind == "probabilities" else np.ptp(expected) or 1)
        before, after = (x > 0 if pipeline.is_lead else x.argmax(1) for x in (expected, exported))
        changed = int((before != after).sum())
    return Accuracy(
        n_rows=len(expected),
        drawn=X is None,
        error=float(errors.max()),
        relative_error=float((errors / scale).max()),
        changed_labels=changed,
    )


def _draw(column: Column, random: np.random.Generator) -> np.ndarray:
    if isinstance(column, Category):
        return random.integers(len(column.levels) or 1, size=_DRAWN_ROWS).astype(np.float64)
    if not isinstance(column, Number):
        return np.zeros(_DRAWN_ROWS)
    # Drawn evenly, a column with a long tail would seldom be where its rows are.
    reach = np.linspace(0, 1, _DRAWN_ROWS) ** 2
    return column.fill + reach * (
        random.uniform(column.low, column.high, _DRAWN_ROWS) - column.fill
    )
