"""What a fitted perceptron offers: scores, weights, an account of its fit, and its file."""

import copy
import os
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from feedfwd.estimators.base import Labeller
from feedfwd.estimators.perceptron_inputs import Columns, as_data, columns_from_plain
from feedfwd.nn import Perceptron
from feedfwd.recipes.problem import Problem
from feedfwd.solvers import StopReason
from feedfwd.solvers.perceptron_state import PerceptronState
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.hashing import buckets_of

_WHY_STOPPED = {
    StopReason.NO_IMPROVEMENT: "more epochs would not help",
    StopReason.MAX_STEPS: "that was the limit",
    StopReason.TIME_LIMIT: "time ran out",
    StopReason.INTERRUPTED: "it was interrupted",
}


class FittedPerceptron(Labeller):
    """Every view of the weights is made on demand, because a stream changes them with each row."""

    mistakes_: np.ndarray
    margin_: float
    n_rows_seen_: int
    n_mistakes_: int
    _state: PerceptronState
    _columns: Columns
    _class_totals: np.ndarray
    _seed: int

    _dtype = torch.float64
    _scaling = "none"
    _saved = (
        "mistakes_",
        "margin_",
        "n_rows_seen_",
        "n_mistakes_",
        "_state",
        "_columns",
        "_class_totals",
        "_seed",
    )

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores, not probabilities: one for each class, or with two classes the second's lead."""
        if "_state" not in vars(self):
            check_is_fitted(self)
        inputs = self._columns.read(as_data(X))
        scores = self._state.scores(inputs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest score. A tie goes to the first in `classes_`."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)
        return self.classes_.take(best, mode="clip")  # a stream may have shown only one class

    @property
    def converged_(self) -> bool:
        return self.stop_reason_ == StopReason.CONVERGED

    @property
    def coef_(self) -> np.ndarray:
        return self._state.result()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._state.result()[:, -1]

    @property
    def weights_(self) -> pd.DataFrame:
        names = [feature.name for feature in self.encoding_.features]
        return self._by_class(self.coef_[:, : len(names)], names)

    def word_weights(self, words: Sequence[str], *, column: str | None = None) -> pd.DataFrame:
        """What words, or pairs such as "not good", add to the scores of a text of usual length."""
        check_is_fitted(self)
        if column is None and len(self.hashed_columns_) == 1:
            column = self.hashed_columns_[0]
        if column is None or column not in self.hashed_columns_:
            raise ValueError(
                f"column must be among those of free text, {self.hashed_columns_}, got {column!r}"
            )
        words = [words] if isinstance(words, str) else list(words)
        buckets, columns = buckets_of(words, column), self._columns.described()
        assert columns.words is not None
        weights = self.coef_[:, len(columns.encoding.features) + buckets]
        return self._by_class(weights * columns.words.typical_values(buckets), words)

    def summary(self) -> str:
        """What happened in training, in a sentence."""
        check_is_fitted(self)
        if self.converged_:
            return (
                f"Converged in epoch {self.n_iter_}, after {self.n_mistakes_:,} mistakes: the "
                f"training rows are separable, and the nearest is {self.margin_:.3g} from the "
                "boundary."
            )
        if self.n_iter_ == 0:
            return f"Made {self.n_mistakes_:,} mistakes on {self.n_rows_seen_:,} rows so far."
        return (
            f"Did not converge: epoch {self.n_iter_} had {self.mistakes_[-1]:,} mistakes on "
            f"{self.n_rows_seen_ // self.n_iter_:,} rows, and {_WHY_STOPPED[self.stop_reason_]}."
        )

    @property
    def hashed_columns_(self) -> list[str]:
        return list(self._columns.hashed)

    @property
    def module_(self) -> Perceptron:  # type: ignore[override]
        return self._state.module()

    @property
    def encoding_(self) -> Encoding:  # type: ignore[override]
        return self._columns.described().encoding

    def as_module(self) -> nn.Module:
        """A differentiable copy of the whole model, from numeric rows to scores."""
        check_is_fitted(self)
        if self.hashed_columns_:
            raise ValueError(
                f"a module reads rows of numbers, but {self.hashed_columns_} hold free text"
            )
        return super().as_module()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. After `feedfwd.load`, `partial_fit` goes on unchanged."""
        check_is_fitted(self)
        plain = copy.copy(self)
        plain.__dict__.update(_state=self._state.to_plain(), _columns=self._columns.to_plain())
        Labeller.save(plain, path)

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Self:
        model = cls(**state.pop("parameters"))
        model.__dict__.update(state, stop_reason_=StopReason(state["stop_reason_"]))
        model._state = PerceptronState.from_plain(state["_state"])
        model._set_columns(columns_from_plain(state["_columns"]))
        outputs = len(model.classes_) if len(model.classes_) > 2 else 1
        if model._state.weights.shape != (outputs, model._columns.n_features + 1):
            raise ValueError("the weights must match the columns and the classes")
        return model

    def _set_columns(self, columns: Columns) -> None:
        self._columns = columns
        self.n_features_in_ = columns.n_columns
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)

    def _by_class(self, weights: np.ndarray, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(weights.T, index=names, columns=self.classes_[-len(weights) :])

    @property
    def _encoder(self) -> Encoder:  # type: ignore[override]
        return self._columns.described().encoder

    @property
    def _decoder(self) -> nn.Module:  # type: ignore[override]
        return self._make_decoder()

    def _make_decoder(self) -> nn.Module:
        return nn.Identity()

    def _fit_problem(self, problem: Problem) -> NoReturn:
        raise NotImplementedError("the perceptron reads its rows in place, not from a Problem")
