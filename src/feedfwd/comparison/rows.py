"""The rows of a comparison: checked, split, and gathered again for scoring."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from feedfwd.comparison.ranking import ScoredRows
from feedfwd.estimators._sample import Sample
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.frames import as_table, column_names, find_column
from feedfwd.tables.splits import splits
from feedfwd.tables.targets import (
    TargetEncoding,
    check_several_classes,
    distinct_labels,
    holds_classes,
    labels_of,
)

Task = Literal["classification", "regression"]

_FOLDS = 5
_FEWEST_ROWS = 10
# With this many independent rows scored, time is better spent on longer fits than on more splits.
_ENOUGH_SCORED = 2000
# Beyond these, merely encoding and predicting the rows would use up a family's time.
_MOST_TRAINED, _MOST_SCORED = 100_000, 10_000
# Neighbours in time err alike, so the uncertainty counts only this many stretches of each split.
_STRETCHES = 10


class SplitRows:
    """A table that has passed every check that all families would make, with its splits.

    Attributes:
        splits: Positions to train on and to score. No row is scored twice.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        task: Task | None,
        sample_weight: Any,
        groups: Any,
        times: Any,
        seed: int,
    ) -> None:
        if task not in (None, "classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', got {task!r}")
        table = as_table(X)
        self._groups, self._times = _column(groups, "groups", table), _column(times, "times", table)
        if isinstance(groups, str):  # an unseen group's name could only mislead
            table = table.drop(columns=self._groups.name)  # type: ignore[union-attr]
        sample = Sample.of(table, y, sample_weight)
        if len(sample.targets) < _FEWEST_ROWS:
            raise ValueError(
                f"a comparison needs at least {_FEWEST_ROWS} rows, got {len(sample.targets)}"
            )
        self._groups, self._times = (
            None if column is None else column.iloc[sample.targets.index]
            for column in (self._groups, self._times)
        )
        self.classifies = task == "classification" if task else holds_classes(sample.targets)
        self.sample = sample = replace(sample, flat=sample.flat or self.classifies)
        labels = _checked_labels(sample.targets) if self.classifies else None
        if not self.classifies:
            TargetEncoding.of_values(sample.targets, flat=sample.flat, scaled=False)
        Encoding.fit(sample.table, "none")  # refuses a bad cell once, and by its own row

        inputs = pd.DataFrame(sample.table, copy=False).set_axis(sample.targets.index)
        whole = pd.concat([inputs, sample.targets], axis=1, ignore_index=True)
        pairs = splits(
            whole, _FOLDS, labels=labels, groups=self._groups, times=self._times, seed=seed
        )
        random = np.random.default_rng(seed)
        self.splits = [
            (_thinned(train, _MOST_TRAINED, random), _thinned(test, _MOST_SCORED, random))
            for train, test in pairs
        ]
        if not self.splits:
            raise ValueError("a comparison needs rows to hold out, but too few of these differ")

    @property
    def splits_wanted(self) -> int:
        """How many splits give a score that is sure enough."""
        units = len(self.sample.targets) if self._groups is None else self._groups.nunique()
        return min(math.ceil(_ENOUGH_SCORED * _FOLDS / units), len(self.splits))

    def scored(self, n_splits: int) -> ScoredRows:
        tests = [test for _, test in self.splits[: max(n_splits, 1)]]
        positions = clusters = np.concatenate(tests)
        if self._groups is not None:
            clusters = pd.factorize(self._groups.iloc[positions], use_na_sentinel=False)[0]
        elif self._times is not None:
            earlier = self._times.iloc[positions].rank(method="min").to_numpy(int) - 1
            clusters = earlier * _STRETCHES * len(tests) // len(positions)
        weights = self.sample.weights
        weights = np.ones(len(positions)) if weights is None else weights[positions]
        return ScoredRows(self.sample.targets.iloc[positions], weights, clusters)

    def describe(self, n_splits: int) -> str:
        if not (used := self.splits[:n_splits]):
            return "No rows were scored."
        way = "at random"
        if self._groups is not None:
            way = f"in whole groups of {self._groups.name}"
        elif self._times is not None:
            way = f"as the latest by {self._times.name}"
        sizes = [len(train) for train, _ in used]
        trained = f"{min(sizes):,} to {max(sizes):,}" if np.ptp(sizes) > 1 else f"{sizes[0]:,}"
        return (
            f"Scored on {sum(len(test) for _, test in used):,} rows, held out {way} in "
            f"{len(used)} split{'s' * (len(used) > 1)}; each fit had {trained} rows."
        )


def _column(values: Any, role: str, table: Any) -> pd.Series | None:
    """`values`, which may be the name of a column of `table`, with rows numbered from zero."""
    if values is None:
        return None
    if isinstance(values, str):
        return table.iloc[:, find_column(values, column_names(table) or [])].reset_index(drop=True)
    if np.shape(values) != (len(table),):
        raise ValueError(
            f"{role} must be a column's name or have shape ({len(table)},), got {np.shape(values)}"
        )
    name = getattr(values, "name", None) or role.removesuffix("s")
    return pd.Series(values, name=name).reset_index(drop=True)


def _checked_labels(targets: pd.DataFrame) -> pd.Series:
    labels = labels_of(targets, flat=True)
    check_several_classes(labels.name, distinct_labels(labels))
    return labels


def _thinned(positions: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    if len(positions) <= most:
        return positions
    return np.sort(random.choice(positions, most, replace=False))
