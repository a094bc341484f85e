"""One fit of one family on one split: a task for a worker."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from feedfwd.comparison.baselines import Baseline
from feedfwd.comparison.losses import brier_losses
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.description import parameter_count
from feedfwd.estimators.formula import NoShortFormulaWarning
from feedfwd.estimators.kan import ExtrapolationWarning
from feedfwd.solvers import StopReason
from feedfwd.tables.frames import take_rows

TIMED_ROWS = 1000
# The rest of a trial's time is for predicting, and for the step that a fit is in when it ends.
_FIT_SHARE = 0.85
# What these warn of shows in the scores.
_EXPECTED_WARNINGS = (ConvergenceWarning, ExtrapolationWarning, NoShortFormulaWarning)


class Result(NamedTuple):
    """A fitted model, and how it did on the held-out rows, if there were any.

    Attributes:
        losses: Each row's Brier loss, or its squared error in each target: (rows, targets).
        hits: For a classifier, whether each row's label was right.
        predict_seconds: For `TIMED_ROWS` rows in one call.
    """

    model: Any
    n_rows: int
    parameters: int
    is_cut_short: bool
    fit_seconds: float
    predict_seconds: float = np.nan
    losses: np.ndarray | None = None
    hits: np.ndarray | None = None


class SharedRows(NamedTuple):
    """What all trials draw on: the table, and each split's positions to learn from and to score."""

    sample: Sample
    splits: list[tuple[np.ndarray, np.ndarray]]

    def take(self, positions: np.ndarray) -> tuple[Any, pd.Series | pd.DataFrame, Any]:
        sample = self.sample
        targets = sample.targets.iloc[:, 0] if sample.flat else sample.targets
        weights = None if sample.weights is None else sample.weights[positions]
        return take_rows(sample.table, positions), targets.iloc[positions], weights


@dataclass(frozen=True)
class Trial:
    """An unfitted estimator and the number of its split. With None it learns from all rows."""

    estimator: Any
    split: int | None
    seconds: float

    def run(self, rows: SharedRows, is_abandoned: Callable[[], bool]) -> Result:
        model = clone(self.estimator)
        seconds = min(_FIT_SHARE * self.seconds, model.time_limit or np.inf)
        model.set_params(time_limit=max(seconds, 1e-3) if np.isfinite(seconds) else None)
        everything = np.arange(len(rows.sample.targets)), None
        train, test = everything if self.split is None else rows.splits[self.split]
        with _ignoring_expected_warnings():
            start = time.perf_counter()
            model.fit(*rows.take(train), callback=lambda _: is_abandoned())
            result = Result(
                model,
                len(train),
                model.parameter_count() if isinstance(model, Baseline) else parameter_count(model),
                model.stop_reason_ in (StopReason.TIME_LIMIT, StopReason.INTERRUPTED),
                time.perf_counter() - start,
            )
            if test is None:
                return result
            losses, hits = _judge(model, *rows.take(test)[:2])
            batch = take_rows(rows.sample.table, np.resize(test, TIMED_ROWS))
            start = time.perf_counter()
            model.predict(batch)
        return result._replace(
            predict_seconds=time.perf_counter() - start, losses=losses, hits=hits
        )


@contextmanager
def _ignoring_expected_warnings() -> Iterator[None]:
    """Takes back only its own filters.

    `catch_warnings` would also undo what other threads set meanwhile: other trials, or the user's
    program once `compare` has left this one behind.
    """
    filters: Any = warnings.filters
    own = [("ignore", None, category, None, 0) for category in _EXPECTED_WARNINGS]
    filters[:0] = own
    try:
        yield
    finally:
        for entry in own:
            with suppress(ValueError):
                filters.remove(entry)


def _judge(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if not hasattr(model, "classes_"):
        actual = y.to_numpy(float).reshape(len(y), -1)
        return (model.predict(X).reshape(actual.shape) - actual) ** 2, None
    classes, labels = model.classes_.astype(object), y.to_numpy(object)
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
    else:  # a perceptron is always certain
        probabilities = (model.predict(X).astype(object)[:, None] == classes).astype(float)
    hits = classes[probabilities.argmax(1)] == labels
    return brier_losses(labels, probabilities, classes)[:, None], hits
