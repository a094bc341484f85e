"""The perceptron, for tables, sparse matrices, free text and streams."""

import copy
import math
from collections.abc import Sequence
from numbers import Real
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.metaestimators import available_if

from feedfwd.estimators import _options as options
from feedfwd.estimators._parts import CheckpointLike, as_samples, long_fit_monitor
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.base import learning_curve
from feedfwd.estimators.perceptron_base import FittedPerceptron
from feedfwd.estimators.perceptron_inputs import (
    Columns,
    NumberColumns,
    as_data,
    columns_of_parts,
    first_rows,
)
from feedfwd.recipes import perceptron as recipe
from feedfwd.solvers import Callback, Monitor, Solution, StopReason
from feedfwd.solvers.perceptron_epochs import shuffled
from feedfwd.solvers.perceptron_examples import Examples, Inputs
from feedfwd.solvers.perceptron_state import PerceptronState
from feedfwd.tables.parts import mapped
from feedfwd.tables.targets import TargetEncoding, class_indices, classes_after, labels_of

# Up to this many labels are looked up in Python, which beats the fixed cost of pandas.
_FEW_LABELS = 4096


def _can_stream(model: "PerceptronClassifier") -> bool:
    if model.pocket:
        raise AttributeError("partial_fit needs pocket=False: the pocket judges by all rows")
    return True


class PerceptronClassifier(FittedPerceptron):
    """A linear classifier that learns from its mistakes, one row at a time.

    Args:
        average: Predict with the average of the weights after every row, which generalises better
            than the last ones.
        pocket: Keep whichever weights made the fewest mistakes on all rows.
        threshold: With two classes, also learn from a right answer whose score is no further from
            zero than this. It steadies the last weights on a noisy stream.
        max_iter: The most epochs. By default, as many as may still separate the rows.
        shuffle: Visit the rows of each epoch, or of each batch, in a new order.
        scale: Learn as if numbers were standardised. False takes them as given.
        class_weight: A dict of weights by label, or "balanced".
        time_limit: Seconds after which `fit` starts no further epoch.
        random_state: Seeds the shuffling.

    Attributes:
        weights_: Each named feature's weight for each class, in the columns' own units.
        coef_: The same as an array, (outputs, features), with any hashed text last.
        intercept_: The bias of each output.
        mistakes_: The number of mistakes in each epoch of `fit`.
        converged_: Whether `fit` found weights that separate the training rows.
        margin_: Then, the distance from the boundary to the nearest row; otherwise NaN.
        n_rows_seen_: Rows visited, over all epochs and batches.
        n_mistakes_: Mistakes made on them.
        hashed_columns_: The columns that hold free text.

    Examples:
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> textbook = PerceptronClassifier(average=False, shuffle=False, scale=False)
        >>> textbook.fit(X, [0, 0, 0, 1]).coef_, textbook.intercept_
        (array([[3., 2.]]), array([-4.]))
        >>> textbook.fit(X, [0, 1, 1, 0]).summary()
        'Did not converge: epoch 10 had 4 mistakes on 4 rows, and more epochs would not help.'
    """

    def __init__(
        self,
        *,
        average: bool = True,
        pocket: bool = False,
        threshold: float = 0.0,
        max_iter: int | None = None,
        shuffle: bool = True,
        scale: bool = True,
        class_weight: options.ClassWeight = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
    ) -> None:
        self.average = average
        self.pocket = pocket
        self.threshold = threshold
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.scale = scale
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.random_state = random_state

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
        """Learn `y` from `X`, which may also be sparse. The arguments are as for every family."""
        options.check_count("max_iter", self.max_iter)
        monitor = self._begin_fit(X_val, y_val, callback)
        with self._all_or_nothing(afresh=True):
            data = as_data(X)
            sample = self._learn_targets(_labelled(data, y, sample_weight))
            inputs = self._start(_kept(data, sample))
            validation = None if X_val is None else self._validation(as_data(X_val), y_val)
            self._learn([self._examples(inputs, sample)], validation, monitor)
        return self

    def fit_parts(
        self,
        parts: Sequence[tuple[Any, ...]],
        *,
        callback: Callback | None = None,
        checkpoint: CheckpointLike = None,
    ) -> Self:
        """Learn from a table of any size, a part at a time. The arguments are as for the MLP's."""
        options.check_count("max_iter", self.max_iter)
        with self._all_or_nothing(afresh=True):
            samples = self._learn_targets_of_parts(as_samples(parts))
            train: Sequence[Examples]
            if len(samples) == 1:
                train = [self._examples(self._start(samples[0].table), samples[0])]
            elif self.pocket:
                raise ValueError(
                    "a table in parts needs pocket=False: the pocket judges by all rows"
                )
            else:
                self._start_with(columns_of_parts(mapped(attrgetter("table"), samples)))
                train = mapped(lambda s: self._examples(self._columns.read(s.table), s), samples)
            self._learn(train, None, long_fit_monitor(self, samples, callback, checkpoint))
        return self

    def _learn(
        self, train: Sequence[Examples], validation: Examples | None, monitor: Monitor
    ) -> None:
        n_rows = 0
        for part in train:
            n_rows += len(part)
            weights = part.weights if len(part.weights) else None
            self._class_totals += np.bincount(part.labels, weights, len(self.classes_))
        solution, mistakes = recipe.fit_perceptron(
            self._state,
            train,
            n_rows=n_rows,
            validation=validation,
            epochs=self.max_iter,
            pocket=self.pocket,
            generator=self._generator() if self.shuffle else None,
            monitor=monitor,
        )
        self._record(solution, mistakes)
        self.n_rows_seen_, self.n_mistakes_ = n_rows * len(mistakes), sum(mistakes)
        if self.converged_:
            self.margin_ = min(recipe.margin(self._state, part) for part in train)

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from each of these rows once. A batch that is refused changes nothing.

        Classes and categories may first appear in any batch; `classes` declares some early.
        """
        data, examples = as_data(X), None
        if "_state" in vars(self) and sample_weight is None and self.class_weight is None:
            examples = self._familiar(data, y, classes)
        if examples is None:
            weights = options.sample_weights(sample_weight, data.shape[0])
            if weights is not None and not weights.any():
                return self
            with self._all_or_nothing(afresh=False):
                examples = self._adapt_to(data, _labelled(data, y, weights), classes)
        shuffles = self.shuffle and len(examples) > 1
        order = shuffled(len(examples), self._generator()) if shuffles else None
        self._state.observe(examples)
        self.n_mistakes_ += self._state.learn(examples, order).mistakes
        self.n_rows_seen_ += len(examples)
        if self.n_iter_:  # what `fit` found no longer describes these weights
            self._record(Solution(StopReason.MAX_STEPS, 0, math.nan), [])
        return self

    def _familiar(self, data: Any, y: Any, classes: Any) -> Examples | None:
        """The rows, if they are plain numbers of classes met before, which need no adapting."""
        if not (isinstance(self._columns, NumberColumns) and isinstance(y, list | np.ndarray)):
            return None
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        try:
            if len(y) != data.shape[0] or len(y) > _FEW_LABELS:
                return None
            labels = [places[label] for label in (y if isinstance(y, list) else y.tolist())]
            if classes is not None and not all(label in places for label in classes):
                return None
        except (KeyError, TypeError):
            return None
        totals = self._class_totals
        if not all(totals[label] for label in labels):
            return None
        if (inputs := self._columns.admit(data)) is None:
            return None
        for label in labels:
            totals[label] += 1
        return Examples(inputs, np.array(labels, dtype=np.int64), None)

    def _adapt_to(self, data: Any, sample: Sample, declared: Any) -> Examples:
        """The rows, once there is room for their classes and categories."""
        labels = labels_of(sample.targets, flat=sample.flat)
        earlier = vars(self).get("classes_")
        self.classes_ = classes_after(labels, earlier, declared)
        data = _kept(data, sample)
        if earlier is None:
            self.target_encoding_ = TargetEncoding(names=(str(labels.name),))
            inputs = self._start(data)
            self._record(Solution(StopReason.MAX_STEPS, 0, math.nan), [])
        else:
            inputs = self._extend_columns(data)
        totals = self._class_totals
        if earlier is not None and len(earlier) < len(self.classes_):
            self._check_threshold()
            places = class_indices(pd.Series(earlier), self.classes_)
            self._state = self._state.with_classes(places, len(self.classes_))
            totals = np.bincount(places, totals, len(self.classes_))
        indices, weights = self._labels(sample), sample.weights
        self._class_totals = totals + np.bincount(indices, weights, len(totals))
        if self.class_weight is not None:
            factors = self._running_class_weights()[indices]
            weights = factors if weights is None else factors * weights
        examples = Examples(inputs, indices, weights)
        met = np.count_nonzero(totals)
        if (
            np.count_nonzero(self._class_totals) > met
            and self.n_rows_seen_ > recipe.LATE_ROWS * met
        ):
            recipe.meet_late_class(self._state, examples)
        return examples

    def _extend_columns(self, data: Any) -> Inputs:
        if isinstance(self._columns, NumberColumns):
            self._columns = copy.copy(self._columns)  # the batch may yet be refused
            if (inputs := self._columns.admit(data)) is not None:
                return inputs
        earlier = self._columns.described()
        self._columns = earlier.extended(data, self.n_rows_seen_ + data.shape[0])
        if (places := self._columns.places_of(earlier)) is not None:
            self._state = self._state.with_features(places, self._columns.n_features)
        return self._columns.read(data, training=True)

    def _running_class_weights(self) -> np.ndarray:
        """One weight for each class, from a stream so far. A dict may name classes yet to come."""
        labels, class_weight = self.classes_.tolist(), self.class_weight
        if isinstance(class_weight, dict):
            class_weight = {label: class_weight.get(label, 1.0) for label in labels}
        each = np.arange(len(labels))
        return options.class_weights(class_weight, self.classes_, each, self._class_totals)

    def _check_threshold(self) -> None:
        if not (isinstance(self.threshold, Real) and 0 <= float(self.threshold) < math.inf):
            raise ValueError(f"threshold must be a number from zero up, got {self.threshold!r}")
        if self.threshold and len(self.classes_) > 2:
            raise ValueError(f"a threshold needs two classes, got {len(self.classes_)}")

    def _check_options(self) -> None:
        for name in ("average", "pocket", "shuffle", "scale"):
            options.check_flag(name, getattr(self, name))
        self._check_threshold()

    def _start(self, data: Any) -> Inputs:
        """Set up a fresh rule for `classes_` and the columns of `data`, and return its rows."""
        columns, inputs = first_rows(data)
        self._start_with(columns)
        return inputs

    def _start_with(self, columns: Columns) -> None:
        self._check_options()
        self._set_columns(columns)
        self._state = PerceptronState.zeros(
            columns.n_features,
            len(self.classes_),
            average=self.average,
            n_scaled=columns.n_continuous if self.scale else 0,
        )
        self._state.least_lead = self.threshold
        self._class_totals = np.zeros(len(self.classes_))
        self._seed = options.generator_from(self.random_state).initial_seed() % 2**32
        self.n_rows_seen_ = self.n_mistakes_ = 0

    def _examples(self, inputs: Inputs, sample: Sample) -> Examples:
        return Examples(inputs, self._labels(sample), sample.weights)

    def _validation(self, data: Any, y: Any) -> Examples:
        return self._examples(self._columns.read(data), _labelled(data, y))

    def _labels(self, sample: Sample) -> np.ndarray:
        return self._encode_targets(sample).numpy()

    def _generator(self) -> torch.Generator:
        """One that depends only on the seed and the rows so far, so that a file can resume."""
        return torch.Generator().manual_seed(self._seed + self.n_rows_seen_)

    def _record(self, solution: Solution, mistakes: list[int]) -> None:
        self.stop_reason_, self.n_iter_ = solution.stop_reason, solution.steps
        self.history_ = learning_curve(solution)
        self.mistakes_, self.margin_ = np.array(mistakes, dtype=np.int64), math.nan


def _labelled(data: Any, y: Any, sample_weight: Any = None) -> Sample:
    """A checked sample whose table only stands in for `data`, which may be sparse."""
    return Sample.of(np.empty((data.shape[0], 1), dtype=bool), y, sample_weight)


def _kept(data: Any, sample: Sample) -> Any:
    """The rows of `data` that weights have left in `sample`."""
    if len(sample.targets) == data.shape[0]:
        return data
    rows = sample.targets.index.to_numpy()
    return data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows]
