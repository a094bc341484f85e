"""The deep network, tuned for tables."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from feedfwd.estimators import _options as options
from feedfwd.estimators._parts import CheckpointLike, as_samples, long_fit_monitor
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.base import Classifier, Estimator, Regressor
from feedfwd.nn import MLPEnsemble
from feedfwd.recipes.mlp import fit_mlp
from feedfwd.recipes.mlp_settings import WIDE, Settings, choose_settings
from feedfwd.recipes.mlp_stream import Moments, continue_mlp, widened
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Callback, Monitor
from feedfwd.tables.columns import Scaling
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.frames import Table
from feedfwd.tables.parts import mapped
from feedfwd.tables.targets import TargetEncoding, classes_after, labels_of

# The share of `learning_rate` at which `partial_fit` adjusts a model that `fit` has trained.
_FITTED_RATE = 0.03


class _MLP(Estimator):
    """An option left at None is chosen from the table's shape."""

    module_: MLPEnsemble

    _saved = ("_moments", "_began_as_stream")
    _moments: Moments | None = None
    _began_as_stream = False

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        members: int | None = None,
        curves: int | None = None,
        dropout: float | None = None,
        learning_rate: float = 0.01,
        batch_size: int | None = None,
        max_iter: int | None = None,
        max_parameters: int | None = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.members = members
        self.curves = curves
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.max_parameters = max_parameters
        self.time_limit = time_limit
        self.random_state = random_state
        self.device = device

    def fit_parts(
        self,
        parts: Sequence[tuple[Any, ...]],
        *,
        callback: Callback | None = None,
        checkpoint: CheckpointLike = None,
        process_group: Any = None,
    ) -> Self:
        """Learn from a table of any size, with one or two of its parts in memory at a time.

        With a single part, the result is that of `fit`.

        Args:
            parts: Each `(X, y)` or `(X, y, sample_weight)`, and each a random sample of the table,
                as `feedfwd.read_parts` gives them.
            callback: As for `fit`.
            checkpoint: A file, or a `Checkpoint`, in which a long fit keeps its state. A fit of
                the same rows and options goes on from there.
            process_group: From `torch.distributed`. Each of its workers makes this call with the
                same rows and options, takes its share of every step, and gets the model.
        """
        with self._all_or_nothing(afresh=True):
            samples = self._learn_targets_of_parts(as_samples(parts))
            lengths, mean_weight = _lengths_and_mean_weight(samples)
            tables = mapped(attrgetter("table"), samples)
            self._set_encoding(Encoding.fit_parts(tables, self._input_scaling(tables[0])))
            monitor = long_fit_monitor(self, samples, callback, checkpoint, process_group)
            problem = self._problem(samples[0], None, monitor, mean_weight)
            device = problem.train.inputs.device
            later = mapped(lambda sample: self._rows(sample, device, mean_weight), samples[1:])
            problem = replace(problem, later_parts=later, later_lengths=lengths[1:])
            self._set_fitted(self._fit_problem(problem))
        return self

    def _input_scaling(self, table: Table) -> Scaling:
        # A pixel that is nearly always dark must not be blown up to the spread of the others.
        n_numbers = table.shape[1]
        if isinstance(table, pd.DataFrame):
            n_numbers = sum(dtype.kind in "biuf" for dtype in table.dtypes)
        return "range" if n_numbers > WIDE else "robust"

    def _fit_problem(self, problem: Problem) -> Fitted:
        return fit_mlp(problem, self._settings(problem))

    def _settings(self, problem: Problem, **fixed: Any) -> Settings:
        hidden = None if self.hidden is None else tuple(np.ravel(self.hidden).tolist())
        if hidden == ():
            raise ValueError("hidden must give at least one width, got none")
        for width in hidden or ():
            options.check_count("each of hidden", width)
        for name in ("members", "batch_size", "max_iter", "max_parameters"):
            options.check_count(name, getattr(self, name))
        options.check_count("curves", self.curves, least=0)
        options.check_positive("learning_rate", self.learning_rate, required=True)
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {self.dropout!r}")
        names = ("members", "curves", "dropout", "learning_rate", "batch_size")
        given = {name: getattr(self, name) for name in names}
        given |= {"hidden": hidden, "steps": self.max_iter, **fixed}
        chosen = {name: value for name, value in given.items() if value is not None}
        return choose_settings(problem, chosen, self.max_parameters)

    def _learn_batch(self, sample: Sample, kept_outputs: Sequence[int]) -> None:
        """Go on training, once the targets' encoding has taken in `sample`.

        `kept_outputs` gives each output's position in the network so far, or -1 if it is new.
        """
        earlier = vars(self).get("encoding_")
        if earlier is None:
            self._began_as_stream, self.n_iter_ = True, 0
            self._set_encoding(Encoding.fit(sample.table, "standard"))
        else:
            table = earlier.select(sample.table, owner=type(self).__name__)
            self._set_encoding(earlier.extended(table, rescale=self._began_as_stream))
        problem = self._problem(sample, None, Monitor())
        problem.generator.manual_seed(problem.generator.initial_seed() + self.n_iter_)
        if earlier is None:
            ensemble = self._settings(problem, curves=0).build(problem)
        else:
            ensemble, kept_inputs = self.module_, self.encoding_.origins(earlier)
            if -1 in kept_inputs or -1 in kept_outputs:
                ensemble, self._moments = widened(ensemble, kept_inputs, kept_outputs), None
        fitted, self._moments = continue_mlp(
            ensemble,
            problem,
            self._moments,
            learning_rate=self.learning_rate * (1 if self._began_as_stream else _FITTED_RATE),
            steps_before=self.n_iter_,
        )
        self._set_fitted(fitted)


def _lengths_and_mean_weight(samples: Sequence[Sample]) -> tuple[list[int], float]:
    sizes = [
        (len(s.table), len(s.table) if s.weights is None else s.weights.sum()) for s in samples
    ]
    lengths, totals = zip(*sizes, strict=True)
    return list(lengths), sum(totals) / sum(lengths)


class MLPRegressor(_MLP, Regressor):
    """An ensemble of small deep networks that predicts numbers, with nothing to tune.

    Args:
        hidden: The width of each hidden layer.
        members: How many networks are averaged.
        curves: Learned functions of each numeric column that the networks see beside it.
        dropout: The share of hidden values zeroed in training.
        learning_rate: The peak rate.
        batch_size: Rows in each member's step.
        max_iter: The most steps; held-out rows may end the fit sooner.
        max_parameters: Shrink whatever is not given until the network has at most this many.
        time_limit: The most seconds to train for.
        random_state: A seed, with which a fit repeats exactly.
        device: Where to train, such as "cuda".

    Examples:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (300, 2))
        >>> model = MLPRegressor(32, random_state=0).fit(X, X[:, 0] * X[:, 1])
        >>> model.predict([[1.0, -1.0]]).round().tolist()
        [-1.0]
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of any size, in one pass. New categories are taken in."""
        with self._all_or_nothing(afresh=False):
            sample = Sample.of(X, y, sample_weight)
            if hasattr(self, "module_"):
                self.target_encoding_ = self.target_encoding_.extended(
                    sample.targets, rescale=self._began_as_stream
                )
            else:
                self._learn_targets(sample)
            self._learn_batch(sample, range(self._n_outputs))
        return self


class MLPClassifier(_MLP, Classifier):
    """An ensemble of small deep networks that predicts labels, with calibrated probabilities.

    Args:
        class_weight: "balanced", or a weight for each label. The rest are as for `MLPRegressor`.

    Examples:
        >>> X = pd.DataFrame({"legs": [2, 4, 2, 4], "coat": ["feathers", "fur", None, "fur"]})
        >>> model = MLPClassifier(16, random_state=0).fit(X, ["bird", "cat", "bird", "cat"])
        >>> model.predict(pd.DataFrame({"coat": ["fur"], "legs": [4]})).tolist()
        ['cat']
    """

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        members: int | None = None,
        curves: int | None = None,
        dropout: float | None = None,
        learning_rate: float = 0.01,
        batch_size: int | None = None,
        max_iter: int | None = None,
        max_parameters: int | None = None,
        class_weight: options.ClassWeight = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            hidden,
            members=members,
            curves=curves,
            dropout=dropout,
            learning_rate=learning_rate,
            batch_size=batch_size,
            max_iter=max_iter,
            max_parameters=max_parameters,
            time_limit=time_limit,
            random_state=random_state,
            device=device,
        )
        self.class_weight = class_weight

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of any size, in one pass.

        New categories and new classes are taken in; `classes` may announce some beforehand.
        """
        if self.class_weight == "balanced":
            raise ValueError("partial_fit needs class_weight as a dict: one batch cannot balance")
        with self._all_or_nothing(afresh=False):
            sample = Sample.of(X, y, sample_weight)
            labels = labels_of(sample.targets, flat=sample.flat)
            earlier = vars(self).get("classes_")
            self.classes_ = classes_after(labels, earlier, classes)
            if not hasattr(self, "module_"):
                self.target_encoding_ = TargetEncoding(names=(str(labels.name),))
            kept = (
                pd.Index([] if earlier is None else earlier)
                .get_indexer(pd.Index(self.classes_))
                .tolist()
            )
            if self.class_weight is not None:
                each = np.arange(len(self.classes_))
                factors = options.class_weights(self.class_weight, self.classes_, each, None)
                sample = self._weigh_classes(factors, sample)
            self._learn_batch(sample, kept)
        return self
