"""The two models that a network must beat to be worth its while: a line, and boosted trees."""

import math
import time
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from feedfwd.solvers import Callback, Monitor, Progress, StopReason
from feedfwd.tables.columns import Category
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.frames import as_table
from feedfwd.tables.targets import as_targets, class_indices, distinct_labels

_RIDGES = np.logspace(-3, 4, 8)
_LOGISTIC_STEPS, _LOGISTIC_ROUNDS = 50, 6
# scikit-learn's default, and the few that are grown first to learn what a round costs.
_TREE_ROUNDS, _FIRST_TREE_ROUNDS = 100, 10
_MOST_TREE_LEVELS = 255


class Baseline(BaseEstimator, ABC):
    """scikit-learn's models behind the networks' own encoding of columns, with a time limit."""

    def __init__(
        self, *, classifies: bool, time_limit: float | None = None, random_state: int | None = None
    ) -> None:
        self.classifies = classifies
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, callback: Callback | None = None
    ) -> Self:
        monitor, targets = Monitor(time_limit=self.time_limit), as_targets(y)[0]
        self.encoding_ = Encoding.fit(as_table(X), "standard")
        self.stop_reason_ = StopReason.CONVERGED
        if self.classifies:
            self.classes_ = distinct_labels(targets.iloc[:, 0])
            columns = [class_indices(targets.iloc[:, 0], self.classes_)]
        else:
            columns = list(targets.to_numpy(float).T)
        inputs = self._inputs(X)
        self.models_ = []
        for position, column in enumerate(columns):
            seconds = monitor.seconds_left / (len(columns) - position)
            share = Monitor(time_limit=seconds, callback=callback)
            self.models_.append(self._fit_one(inputs, column, sample_weight, share))
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.classifies:
            return self.classes_[self.predict_proba(X).argmax(1)]
        inputs = self._inputs(X)
        return np.column_stack([model.predict(inputs) for model in self.models_])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.models_[0].predict_proba(self._inputs(X))

    def _inputs(self, X: Any) -> np.ndarray:
        return self.encoding_.read(as_table(X))

    @abstractmethod
    def _fit_one(
        self, inputs: np.ndarray, y: np.ndarray, weights: Any, monitor: Monitor
    ) -> Any: ...

    @abstractmethod
    def parameter_count(self) -> int: ...


class Line(Baseline):
    """Ridge regression with its penalty chosen by leave-one-out error, or logistic regression."""

    def _inputs(self, X: Any) -> np.ndarray:
        if not self.encoding_.features:
            raise ValueError("a linear model needs a column of numbers, dates or categories")
        encoder = Encoder(self.encoding_.columns, torch.float64)
        return encoder(torch.from_numpy(super()._inputs(X))).numpy()

    def _fit_one(self, inputs: np.ndarray, y: np.ndarray, weights: Any, monitor: Monitor) -> Any:
        if not self.classifies:
            return RidgeCV(_RIDGES).fit(inputs, y, weights)
        model = LogisticRegression(max_iter=_LOGISTIC_STEPS, warm_start=True)
        for number in range(1, _LOGISTIC_ROUNDS + 1):
            if model.fit(inputs, y, weights).n_iter_.max() < _LOGISTIC_STEPS:
                break
            if reason := monitor.report(Progress(number, _LOGISTIC_ROUNDS, math.nan)):
                self.stop_reason_ = reason
                break
        return model

    def parameter_count(self) -> int:
        return sum(np.size(model.coef_) + np.size(model.intercept_) for model in self.models_)


class Trees(Baseline):
    """A hundred rounds of histogram gradient boosting, or as many as there is time for."""

    def _fit_one(self, inputs: np.ndarray, y: np.ndarray, weights: Any, monitor: Monitor) -> Any:
        kind = HistGradientBoostingClassifier if self.classifies else HistGradientBoostingRegressor
        categories = [
            isinstance(column, Category) and len(column.levels) <= _MOST_TREE_LEVELS
            for column in self.encoding_.columns
        ]
        model = kind(
            max_iter=_FIRST_TREE_ROUNDS,
            categorical_features=categories,
            early_stopping=False,  # its split refuses a class with one row
            warm_start=True,
            random_state=self.random_state,
        )
        # scikit-learn cannot bin a column that holds nothing but gaps.
        inputs = np.where(np.isnan(inputs).all(0), 0, inputs)
        rounds = 0
        # A fit has a fixed cost too, so the first estimate of a round's is too high: look again.
        while rounds < model.max_iter:
            start = time.monotonic()
            model.fit(inputs, y, weights)
            pace = max(time.monotonic() - start, 1e-6) / (model.max_iter - rounds)
            rounds, affordable = model.max_iter, monitor.seconds_left / pace
            reason = monitor.report(Progress(rounds, _TREE_ROUNDS, math.nan))
            if affordable >= _FIRST_TREE_ROUNDS and not reason:
                model.max_iter = int(min(_TREE_ROUNDS, rounds + affordable))
        if rounds < _TREE_ROUNDS:
            self.stop_reason_ = monitor.stop_reason or StopReason.TIME_LIMIT
        return model

    def parameter_count(self) -> int:
        """One for each node: a threshold, or a leaf's value."""
        rounds = [trees for model in self.models_ for trees in model._predictors]
        return sum(len(tree.nodes) for trees in rounds for tree in trees)
