"""What every estimator shares: encode the table, call a recipe, decode the outputs."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain, count
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from feedfwd.estimators import _options as options
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.description import NotebookDisplay
from feedfwd.functional.losses import class_logits
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Callback, Monitor, Rows, Solution, StopReason
from feedfwd.storage.model_file import write_model
from feedfwd.tables.columns import Scaling
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.frames import Table, as_table, row_label, take_rows
from feedfwd.tables.parts import mapped
from feedfwd.tables.targets import (
    TargetEncoding,
    Unscale,
    check_several_classes,
    class_indices,
    distinct_labels,
    labels_of,
)

# Rows go through a model in chunks of at most this many rows and encoded cells.
_CHUNK_ROWS = 4096
_CHUNK_CELLS = 2**19
_READ_ROWS = 2**14
_READ_CELLS = 2**22
_HISTORY_POINTS = 100
_SAVED_BY_ALL = (
    "module_",
    "encoding_",
    "target_encoding_",
    "classes_",
    "stop_reason_",
    "n_iter_",
    "history_",
)


class Estimator(NotebookDisplay, BaseEstimator, ABC):
    """The base of the five families.

    Attributes:
        module_: The fitted network, on the CPU, from encoded inputs to scaled targets or logits.
        encoding_: How the columns become those inputs, with each one's training range.
        target_encoding_: The same for the targets.
        stop_reason_: Why the fit ended.
        n_iter_: The steps that it took.
        history_: The learning curve: arrays "step", "loss" and "validation_loss".
    """

    time_limit: float | None
    random_state: options.RandomState
    device: str = "cpu"

    _dtype: ClassVar[torch.dtype] = torch.float32
    _scaling: ClassVar[Scaling] = "standard"
    _scales_targets: ClassVar[bool] = True
    _saved: ClassVar[tuple[str, ...]] = ()
    """Fitted attributes of a family's own, for the model file."""
    _why_not_finite: ClassVar[str] = "its values lie too far outside the training range"

    @abstractmethod
    def _fit_problem(self, problem: Problem) -> Fitted:
        """Run the family's recipe."""

    @abstractmethod
    def _learn_targets_of_parts(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """Set `target_encoding_`, and return `samples` with their final weights."""

    @abstractmethod
    def _encode_targets(self, sample: Sample) -> Tensor: ...

    @abstractmethod
    def _make_decoder(self) -> nn.Module:
        """The map from the network's outputs to what the user is given."""

    @property
    @abstractmethod
    def _n_outputs(self) -> int: ...

    def _learn_targets(self, sample: Sample) -> Sample:
        return self._learn_targets_of_parts([sample])[0]

    def _input_scaling(self, table: Table) -> Scaling:
        return self._scaling

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Learn `y` from `X`. A fit that fails leaves the estimator as it was.

        Args:
            X: An array, or a pandas or polars DataFrame. Text, dates and gaps may stay as they are.
            y: One target for each row; a regressor also takes several.
            sample_weight: One weight for each row. A weight of zero drops the row.
            X_val: With `y_val`, rows by which to stop and choose, in place of rows held out of `X`.
            y_val: The targets of `X_val`.
            callback: Given the `Progress` as the fit goes on. Returning True ends it early.
        """
        monitor = self._begin_fit(X_val, y_val, callback)
        with self._all_or_nothing(afresh=True):
            sample = self._learn_targets(Sample.of(X, y, sample_weight))
            self._set_encoding(Encoding.fit(sample.table, self._input_scaling(sample.table)))
            validation = None if X_val is None else Sample.of(X_val, y_val)
            self._set_fitted(self._fit_problem(self._problem(sample, validation, monitor)))
        return self

    def as_module(self) -> nn.Module:
        """A differentiable copy of the whole model, from numeric rows to the user's units.

        A numeric row has one value for each column: dates as seconds since 1970, categories as
        positions in their `levels`, gaps as NaN. The output is float64 values or probabilities.
        """
        check_is_fitted(self)
        return copy.deepcopy(nn.Sequential(self._encoder, self.module_, self._decoder)).eval()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `feedfwd.load` opens. It holds no code."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        if "device" in parameters:
            parameters["device"] = str(self.device)
        names = (*_SAVED_BY_ALL, *self._saved)
        fitted = {name: vars(self)[name] for name in names if name in vars(self)}
        write_model(path, type(self).__name__, {"parameters": parameters, **fitted})

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Self:
        model = cls(**state.pop("parameters"))
        model.__dict__.update(state, stop_reason_=StopReason(state["stop_reason_"]))
        model._set_encoding(state["encoding_"])
        return model

    def _begin_fit(self, X_val: Any, y_val: Any, callback: Callback | None) -> Monitor:
        """Check what every `fit` takes, and start its clock."""
        options.check_positive("time_limit", self.time_limit)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        return Monitor(time_limit=self.time_limit, callback=callback)

    @contextmanager
    def _all_or_nothing(self, *, afresh: bool) -> Iterator[None]:
        """Undo the block's assignments if it fails; `afresh` first forgets the last fit."""
        before = dict(vars(self))
        try:
            for name in before if afresh else ():
                if name.endswith("_") or name in self._saved:
                    delattr(self, name)
            # Whatever modes the caller has set.
            with torch.inference_mode(False), torch.enable_grad(), _in_full_precision():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _set_encoding(self, encoding: Encoding) -> None:
        """Adopt `encoding`, once the targets are known."""
        self.encoding_ = encoding
        self.n_features_in_ = len(encoding.columns)
        if encoding.named:
            self.feature_names_in_ = np.array(encoding.names, dtype=object)
        self._encoder = Encoder(encoding.columns, self._dtype)
        self._decoder = self._make_decoder()

    def _set_fitted(self, fitted: Fitted) -> None:
        self.module_ = fitted.module.cpu().eval()
        for tensor in chain(self.module_.parameters(), self.module_.buffers()):
            # The layout that loading gives, so that a reloaded model rounds in the same way.
            tensor.data = tensor.detach().clone(memory_format=torch.contiguous_format)
            tensor.grad = None
        self.stop_reason_ = fitted.solution.stop_reason
        self.n_iter_ = fitted.solution.steps
        self.history_ = learning_curve(fitted.solution)

    def _problem(
        self,
        train: Sample,
        validation: Sample | None,
        monitor: Monitor,
        mean_weight: float | None = None,
    ) -> Problem:
        if not self.encoding_.features:
            raise ValueError(
                f"{type(self).__name__} needs a column of numbers, dates or categories, but "
                f"{self.encoding_.names} hold only identifiers or free text"
            )
        device = options.device_from(self.device)
        return Problem(
            train=self._rows(train, device, mean_weight),
            validation=None if validation is None else self._rows(validation, device),
            n_outputs=self._n_outputs,
            n_continuous=len(self.encoding_.continuous),
            generator=options.generator_from(self.random_state),
            monitor=monitor,
        )

    def _rows(self, sample: Sample, device: torch.device, mean_weight: float | None = None) -> Rows:
        """Weights are divided by `mean_weight`, which is by default the sample's own."""
        weights = None
        if sample.weights is not None:
            mean_weight = mean_weight or sample.weights.mean()
            if not np.allclose(sample.weights, mean_weight, rtol=1e-12, atol=0):
                weights = torch.tensor(sample.weights / mean_weight).to(device, self._dtype)
        inputs = self._map_inputs(sample.table, lambda inputs: inputs, for_training=True)
        return Rows(inputs.to(device), self._encode_targets(sample).to(device), weights)

    def _map_inputs(
        self, X: Any, function: Callable[[Tensor], Tensor], *, for_training: bool = False
    ) -> Tensor:
        """`function` of the encoded inputs of `X`, computed a chunk of rows at a time."""
        if "encoding_" not in vars(self):
            check_is_fitted(self)
        table = self.encoding_.select(as_table(X), owner=type(self).__name__)
        size = min(_CHUNK_ROWS, _CHUNK_CELLS // max(len(self.encoding_.features), 1) + 1)

        # Each column has a fixed cost whenever it is read, so several chunks are read at once.
        stride = size * max(min(_READ_ROWS, _READ_CELLS // table.shape[1]) // size, 1)
        with torch.inference_mode(not for_training), _in_full_precision():
            if len(table) <= size:
                return function(self._encoder.forward(torch.from_numpy(self.encoding_.read(table))))
            for first in range(0, len(table), stride):
                rows = self.encoding_.read(take_rows(table, slice(first, first + stride)), first)
                for start, part in zip(count(first, size), torch.from_numpy(rows).split(size)):
                    chunk = function(self._encoder.forward(part))
                    if start == 0:
                        result = chunk.new_empty(len(table), *chunk.shape[1:])
                    result[start : start + len(chunk)] = chunk
        return result

    def _outputs(self, X: Any) -> np.ndarray:
        """Values or probabilities: (rows, outputs), float64."""
        outputs = self._map_inputs(X, lambda x: self._decoder.forward(self.module_(x))).numpy()
        if np.count_nonzero(np.isfinite(outputs)) < outputs.size:
            row = row_label(X, int(np.isfinite(outputs).all(1).argmin()))
            raise ValueError(f"row {row} has no finite prediction: {self._why_not_finite}")
        return outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    """An estimator of one or several numbers."""

    def predict(self, X: Any) -> np.ndarray:
        """The predicted targets, in their own units and with the axes that `y` had."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self.target_encoding_.flat else outputs

    def _learn_targets_of_parts(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        first, scaled = samples[0], self._scales_targets
        encoding = TargetEncoding.of_values(first.targets, flat=first.flat, scaled=scaled)
        for sample in samples[1:]:
            encoding = encoding.extended(sample.targets, rescale=scaled)
        self.target_encoding_ = encoding
        return samples

    def _encode_targets(self, sample: Sample) -> Tensor:
        return torch.from_numpy(self.target_encoding_.scale(sample.targets)).to(self._dtype)

    def _make_decoder(self) -> nn.Module:
        return Unscale(self.target_encoding_.values)

    @property
    def _n_outputs(self) -> int:
        return len(self.target_encoding_.names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Labeller(ClassifierMixin, Estimator):
    """An estimator of labels, which may give scores rather than probabilities.

    Attributes:
        classes_: The labels, in order and with their own type.
    """

    class_weight: options.ClassWeight

    def _learn_targets_of_parts(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        found, totals = zip(*map(_classes_in, samples), strict=True)
        labels = pd.concat(found) if found[1:] else found[0]
        self.classes_ = distinct_labels(labels)
        check_several_classes(labels.name, self.classes_)
        self.target_encoding_ = TargetEncoding(names=(str(labels.name),))
        if self.class_weight is None:
            return samples
        indices = class_indices(labels, self.classes_)
        factors = options.class_weights(
            self.class_weight, self.classes_, indices, np.hstack(totals)
        )
        return mapped(partial(self._weigh_classes, factors), samples)

    def _weigh_classes(self, factors: np.ndarray, sample: Sample) -> Sample:
        return sample.weighted(factors[self._encode_targets(sample).numpy()])

    def _encode_targets(self, sample: Sample) -> Tensor:
        return torch.from_numpy(class_indices(labels_of(sample.targets, flat=True), self.classes_))

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_)


class Classifier(Labeller):
    """An estimator of labels and their probabilities."""

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self._outputs(X)

    def _make_decoder(self) -> nn.Module:
        return Probabilities(len(self.classes_))


class Probabilities(nn.Module):
    """From logits to the probability of each class, in float64."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes = n_classes

    def forward(self, outputs: Tensor) -> Tensor:
        logits = class_logits(outputs) if self.n_classes == 2 else outputs
        return logits.softmax(-1, dtype=torch.float64)


def _in_full_precision() -> AbstractContextManager[Any]:
    """Turns off the caller's autocast, at no cost to a single row's prediction if there is none."""
    return (
        torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext()
    )


def _classes_in(sample: Sample) -> tuple[pd.Series, np.ndarray]:
    """The different labels, and the total weight of each."""
    labels = labels_of(sample.targets, flat=sample.flat)
    positions, distinct = pd.factorize(labels)
    return pd.Series(distinct, name=labels.name), np.bincount(positions, sample.weights)


def learning_curve(solution: Solution) -> dict[str, np.ndarray]:
    """The solution's history, thinned so that a longer fit does not make a larger file."""
    points = np.array(solution.history, dtype=np.float64).reshape(-1, 4)
    kept = np.linspace(0, len(points) - 1, min(len(points), _HISTORY_POINTS)).round().astype(int)
    steps, _, losses, validation_losses = points[kept].T.astype(np.float32)
    return {"step": steps.astype(np.int32), "loss": losses, "validation_loss": validation_losses}
