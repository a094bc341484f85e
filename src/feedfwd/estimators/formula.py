"""The estimator whose model is a formula."""

import copy
import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from msgspec.structs import replace
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from feedfwd.estimators import _options as options
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.base import Regressor
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Monitor, Rows, Solution, StopReason
from feedfwd.symbolic.formula import Formula
from feedfwd.symbolic.module import Expression
from feedfwd.symbolic.tree import columns
from feedfwd.tables.columns import Number
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.features import Indicator
from feedfwd.tables.frames import row_label
from feedfwd.workers.dispatch import Workers

if TYPE_CHECKING:
    import sympy

    from feedfwd.estimators.kan import KANRegressor
    from feedfwd.symbolic.discovery import Discovery


class NoShortFormulaWarning(UserWarning):
    """The best formula found is long, or clearly less accurate than a network."""


class FormulaRegressor(Regressor):
    """Finds a formula for the target, in the columns' own names and units.

    Args:
        max_iter: The most rounds of search. The first tries only power laws and a line; the
            others take 0.2 to 0.5 s each.
        time_limit: The most seconds to search for. An exact formula ends the search at once, and
            so does a short one whose errors look like noise once no shorter one turns up.
        n_jobs: How many workers search at once; -1 is one for each core. None is one, or what
            `joblib.parallel_config` says, such as a whole Dask cluster.
        random_state: The seed. It gives the same formula on any number of workers.

    Attributes:
        formula_: The chosen formula, as a SymPy expression. `predict` evaluates exactly this.
        front_: The `Formula`s found, from the shortest to the most accurate.
        best_: The chosen one among them, which prints as text, LaTeX and Python.
        verdict_: "exact"; "fits"; "unchecked" if the search ended too soon to tell; or, with a
            `NoShortFormulaWarning`, "long" or "inaccurate".
        network_error_: A KAN's error on the validation rows, or NaN if none was trained.

    Examples:
        >>> import pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame(rng.uniform(1, 5, (200, 3)), columns=["length", "g", "mass"])
        >>> period = 2 * np.pi * np.sqrt(X["length"] / X["g"])
        >>> FormulaRegressor(random_state=0).fit(X, period).formula_
        2*pi*sqrt(length)/sqrt(g)
    """

    _dtype = torch.float64
    _scaling = "none"
    _scales_targets = False
    _saved = ("_front", "_chosen", "verdict_", "network_error_", "_constant_error")
    _why_not_finite = "it lies outside the formula's domain"
    n_jobs: int | None = None  # for a model pickled without it

    def __init__(
        self,
        *,
        max_iter: int = 1000,
        time_limit: float | None = 30.0,
        n_jobs: int | None = None,
        random_state: options.RandomState = None,
    ) -> None:
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def from_kan(
        cls,
        model: "KANRegressor",
        X: Any,
        y: Any,
        *,
        edges: Mapping[tuple[int, int | str, int], str] | None = None,
        time_limit: float | None = 30.0,
    ) -> Self:
        """The formula in a fitted KAN, with no search.

        Weak edges are pruned and the others matched to a library of functions. All constants are
        then refitted together to `X` and `y`, and made exact where the error allows. Unless that is
        exact or edges are fixed, a sparse KAN is trained on the rows and read in the same way.

        Args:
            model: The fitted network. It is not changed.
            X: Rows like those it was trained on.
            y: Their targets.
            edges: Functions fixed by hand, as `{(layer, source, target): name}`. A source in layer
                0 may be a column's name. The names are the keys of `symbolic.curves.CURVES`.
            time_limit: Seconds after which no further reading is begun. The first, of the
                strongest edges, always ends.
        """
        from feedfwd.symbolic.discovery import distil
        from feedfwd.symbolic.edges import checked_edges
        from feedfwd.symbolic.network import Network

        check_is_fitted(model)
        options.check_positive("time_limit", time_limit)
        monitor = Monitor(time_limit=time_limit)
        encoding, kan = model.encoding_, model.module_
        names = [feature.name for feature in encoding.features]
        fixed = checked_edges(edges or {}, kan, names)
        self = cls(time_limit=time_limit, random_state=model.random_state)
        sample = self._learn_targets(Sample.of(X, y))
        unscaled = tuple(
            replace(column, center=0.0, scale=1.0) if isinstance(column, Number) else column
            for column in encoding.columns
        )
        self._set_encoding(replace(encoding, columns=unscaled))
        problem = self._problem(sample, None, monitor)

        centres, gains = np.zeros(len(names)), np.ones(len(names))
        for position, feature in enumerate(encoding.continuous):
            centres[position], gains[position] = feature.center, feature.gain
        target = model.target_encoding_.values[0]
        found = distil(problem, Network(kan, centres, gains, target.center, target.scale), fixed)
        solution = Solution(monitor.stop_reason or StopReason.CONVERGED, 0, math.nan)
        self._set_fitted(self._adopt(found, solution))
        return self

    @property
    def front_(self) -> list[Formula]:
        check_is_fitted(self)
        names = [feature.name for feature in self.encoding_.features]
        return [Formula(tree, names, error, self._fills()) for tree, error in self._front]

    @property
    def best_(self) -> Formula:
        return self.front_[self._chosen]

    @property
    def formula_(self) -> "sympy.Expr":
        return self.best_.expression

    def choose(self, position: int) -> Self:
        """A copy whose formula is `front_[position]`. Its `verdict_` is "chosen"."""
        front = self.front_
        if position not in range(-len(front), len(front)):
            raise ValueError(f"position must lie in range({len(front)}), got {position!r}")
        other = copy.deepcopy(self)
        if position % len(front) != self._chosen:
            other._chosen, other.verdict_ = position % len(front), "chosen"
            other.module_ = Expression(front[position].tree, len(self.encoding_.features)).eval()
        return other

    def summary(self) -> str:
        """The formula, how well it fits, and its fitted constants with their standard errors."""
        best = self.best_
        lines = [f"{self.target_encoding_.names[0]} = {best}", self._judgement()]
        if self.verdict_ != "exact":
            for value, error in best.constants.itertuples(index=False):
                lines.append(f"  {value} +/- {'unknown' if math.isnan(error) else f'{error:.2g}'}")
        return "\n".join(lines)

    def _judgement(self) -> str:
        if self.verdict_ == "exact":
            return "Exact, to rounding."
        best = self.best_
        errors = f"RMSE {best.error:.4g} on validation rows"
        if not math.isnan(self.network_error_):
            errors += f", against {self.network_error_:.4g} for a network (KAN)"
        if self.verdict_ == "unchecked":
            return f"{errors}. The search ended before a network could show whether that is good."
        if self.verdict_ not in ("long", "inaccurate"):
            return f"{errors}."
        return (
            f"No short formula fits. The best has size {best.size} and {errors}; "
            f"a constant has {self._constant_error:.4g}."
        )

    def _fit_problem(self, problem: Problem) -> Fitted:
        from feedfwd.symbolic.discovery import discover

        options.check_count("max_iter", 0 if self.max_iter is None else self.max_iter)
        held = None if problem.validation is None else self._complete(problem.validation)
        problem = dataclasses.replace(problem, train=self._complete(problem.train), validation=held)
        with Workers(self.n_jobs, name="feedfwd-formula") as workers:
            found, solution = discover(problem, workers, rounds=self.max_iter)
        return self._adopt(found, solution)

    def _adopt(self, found: "Discovery", solution: Solution) -> Fitted:
        self._front, self._chosen, self.verdict_, self.network_error_, self._constant_error = found
        if self.verdict_ in ("long", "inaccurate"):
            warnings.warn(self._judgement(), NoShortFormulaWarning, stacklevel=4)
        return Fitted(Expression(self.best_.tree, len(self.encoding_.features)), solution)

    def _learn_targets(self, sample: Sample) -> Sample:
        if (count := sample.targets.shape[1]) > 1:
            raise ValueError(
                f"a formula has one target, got {count}; fit one for each, "
                "or use sklearn.multioutput.MultiOutputRegressor"
            )
        if not sample.flat:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return super()._learn_targets(sample)

    def _complete(self, rows: Rows) -> Rows:
        """Those with no gap in a number, as a filled one obeys no law; all, if that leaves few."""
        numbers = {feature.source for feature in self.encoding_.continuous}
        features = enumerate(self.encoding_.features)
        flags = [i for i, f in features if isinstance(f, Indicator) and f.source in numbers]
        is_complete = ~rows.inputs[:, flags].bool().any(1)
        return rows[is_complete] if flags and is_complete.sum() >= len(rows) / 4 else rows

    def _fills(self) -> dict[int, float]:
        """What stands in for a gap, in the inputs that had gaps in training."""
        return {
            position: feature.fill % feature.period if feature.period else feature.fill
            for position, feature in enumerate(self.encoding_.continuous)
            if getattr(self.encoding_.columns[feature.source], "has_gaps", False)
        }

    def _set_encoding(self, encoding: Encoding) -> None:
        super()._set_encoding(encoding)
        # Any other gap stays NaN: filling it would change a prediction without showing.
        fills = self._fills()
        unfilled = [i for i in range(len(encoding.continuous)) if i not in fills]
        self._encoder.fill[unfilled] = math.nan

    def _outputs(self, X: Any) -> np.ndarray:
        try:
            return super()._outputs(X)
        except ValueError as error:
            if self._why_not_finite in str(error):
                self._refuse_gaps(X)
            raise

    def _refuse_gaps(self, X: Any) -> None:
        positions = columns(self.best_.tree)
        gaps = self._map_inputs(X, lambda inputs: inputs[:, positions].isnan())
        if gaps.any():
            row, position = gaps.nonzero()[0].tolist()
            source = self.encoding_.features[positions[position]].source
            raise ValueError(
                f"the formula needs a value in column {self.encoding_.names[source]!r}, "
                f"but row {row_label(X, row)} has a gap"
            ) from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
