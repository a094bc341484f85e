"""A model's predictions for a table, beside the truth."""

import math
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from feedfwd.estimators._sample import Sample
from feedfwd.tables import cells
from feedfwd.tables.columns import UNSEEN, Category, Column, Number
from feedfwd.tables.frames import Table


@dataclass(frozen=True)
class Outcome:
    """Every row, predicted once.

    Attributes:
        actual: The targets as numbers, or their labels as the model spells them.
        predicted: In the same form.
        probabilities: One column for each class, if the model gives any.
    """

    model: Any
    table: Table
    actual: pd.DataFrame
    predicted: np.ndarray
    probabilities: np.ndarray | None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> Self:
        check_is_fitted(model)
        sample, names = Sample.of(X, y), list(model.target_encoding_.names)
        table = model.encoding_.select(sample.table, owner=type(model).__name__)
        targets = sample.targets
        if targets.shape[1] != len(names):
            raise ValueError(f"y must have {len(names)} column(s), got {targets.shape[1]}")
        targets = targets[names] if set(targets) == set(names) else targets.set_axis(names, axis=1)
        if isinstance(table, pd.DataFrame):
            targets = targets.set_axis(table.index)  # so that an error names the user's row
        for _, column in targets.items():
            cells.refuse(column, column.isna().to_numpy(), "a value in every row")
        if not hasattr(model, "classes_"):
            actual = pd.DataFrame({name: cells.numbers(targets[name]) for name in names})
            return cls(model, table, actual, model.predict(table).reshape(actual.shape), None)
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(table)
            predicted = model.classes_[probabilities.argmax(1)]
        else:
            probabilities, predicted = None, model.predict(table)
        actual = pd.DataFrame({names[0]: _as_classes(targets.iloc[:, 0], model.classes_)})
        return cls(model, table, actual, predicted.astype(object)[:, None], probabilities)

    @property
    def classifies(self) -> bool:
        return hasattr(self.model, "classes_")

    @property
    def is_training_table(self) -> bool | None:
        """Whether each column measures as it did in the fit, in whatever order the rows are.

        None if the fit measured nothing, as a perceptron's does not on sparse rows.
        """
        pairs = list(self.model.encoding_.pairs(self.table))
        targets = zip(self.model.target_encoding_.values, self.actual, strict=False)
        pairs += [(column, self.actual[name]) for column, name in targets]
        measured = [pair for pair in pairs if getattr(pair[0], "count", True)]
        return all(starmap(_is_described_by, measured)) if measured else None


def _as_classes(labels: pd.Series, classes: np.ndarray) -> pd.Series:
    """The class that each label stands for, as "1" does for 1; an unknown label stays as it is."""
    positions, names = cells.categories(pd.Series(classes))
    spelling = Category(name="", levels=tuple(names[i] for i in positions), has_gaps=False)
    codes = spelling.read(labels)
    known = classes.astype(object)[codes.astype(int)]
    return pd.Series(np.where(codes == UNSEEN, labels.to_numpy(object), known), dtype=object)


def _is_described_by(column: Column, values: pd.Series) -> bool:
    if isinstance(column, Number):
        numbers = column.read(values)
        numbers = numbers[~np.isnan(numbers)]
        if len(numbers) != column.count:
            return False
        # The scaling decides whether a gap is filled with the mean or with the median.
        centers = numbers.mean(), np.median(numbers)
        pairs = [
            (column.low, [numbers.min()]),
            (column.high, [numbers.max()]),
            (column.fill, centers),
        ]
        # Loose enough for a table that was written out as text, or held in float32.
        slack = 1e-6 * (column.high - column.low)
        return all(any(math.isclose(a, b, abs_tol=slack) for b in found) for a, found in pairs)
    if isinstance(column, Category):
        codes = column.read(values)
        counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(column.levels))
        return tuple(counts) == column.counts
    return values.astype("string").str.len().sum() == column.characters
