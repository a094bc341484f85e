"""One fit of one family on one split: a task that needs nothing but its own fields."""

import time
import warnings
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
from feedfwd.solvers import Callback, StopReason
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


@dataclass(frozen=True)
class Trial:
    """An unfitted estimator, with the positions of the rows to learn from and to predict."""

    estimator: Any
    sample: Sample
    train: np.ndarray
    test: np.ndarray | None
    seconds: float

    def run(self, callback: Callback | None = None) -> Result:
        model = clone(self.estimator)
        seconds = min(_FIT_SHARE * self.seconds, model.time_limit or np.inf)
        model.set_params(time_limit=max(seconds, 1e-3) if np.isfinite(seconds) else None)
        with warnings.catch_warnings():
            for category in _EXPECTED_WARNINGS:
                warnings.simplefilter("ignore", category)
            start = time.perf_counter()
            model.fit(*self._rows(self.train), callback=callback)
            result = Result(
                model,
                len(self.train),
                model.parameter_count() if isinstance(model, Baseline) else parameter_count(model),
                model.stop_reason_ in (StopReason.TIME_LIMIT, StopReason.INTERRUPTED),
                time.perf_counter() - start,
            )
            if self.test is None:
                return result
            losses, hits = _judge(model, *self._rows(self.test)[:2])
            batch = take_rows(self.sample.table, np.resize(self.test, TIMED_ROWS))
            start = time.perf_counter()
            model.predict(batch)
        return result._replace(
            predict_seconds=time.perf_counter() - start, losses=losses, hits=hits
        )

    def _rows(self, positions: np.ndarray) -> tuple[Any, pd.Series | pd.DataFrame, Any]:
        sample = self.sample
        targets = sample.targets.iloc[:, 0] if sample.flat else sample.targets
        weights = None if sample.weights is None else sample.weights[positions]
        return take_rows(sample.table, positions), targets.iloc[positions], weights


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
