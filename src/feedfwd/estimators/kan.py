"""The Kolmogorov-Arnold network."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from feedfwd.estimators import _options as options
from feedfwd.estimators.base import Classifier, Estimator, Regressor
from feedfwd.functional.bases import Basis
from feedfwd.nn import KAN
from feedfwd.recipes.kan import fit_kan
from feedfwd.recipes.kan_settings import Hidden, Settings
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.tables.frames import row_label

if TYPE_CHECKING:
    from feedfwd.estimators.formula import FormulaRegressor

# New rows from a skewed column often pass its training range a little; a whole range is far.
_FAR = 1.0
_IMPORTANCE_ROWS = 2000


class ExtrapolationWarning(UserWarning):
    """A prediction was asked for far outside the training range."""


class _KAN(Estimator):
    """An option left at None is chosen by validation."""

    module_: KAN

    _dtype = torch.float64
    _saved = ("feature_importances_", "_input_range")

    def __init__(
        self,
        hidden: int | Hidden | None = None,
        *,
        grid: int | None = None,
        order: int = 3,
        basis: Basis = "spline",
        learning_rate: float = 0.01,
        max_iter: int | None = None,
        max_parameters: int | None = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.grid = grid
        self.order = order
        self.basis = basis
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_parameters = max_parameters
        self.time_limit = time_limit
        self.random_state = random_state
        self.device = device

    def summary(self) -> str:
        """What the fit chose, in a line."""
        check_is_fitted(self)
        layers = self.module_.layers
        widths = [layers[0].in_features, *self.module_.config()["widths"][1:]]
        return f"widths {widths}, grid {layers[0].grid}, {layers[0].basis} basis"

    def outside_grid(self, X: Any) -> np.ndarray:
        """For each row, whether an input that the network reads lies outside its training range."""
        return super()._map_inputs(X, lambda x: torch.tensor(self._overshoot(x) > 0).any(1)).numpy()

    def _fit_problem(self, problem: Problem) -> Fitted:
        fitted = fit_kan(problem, self._settings())
        assert isinstance(fitted.module, KAN)
        inputs = problem.train.inputs
        sample = inputs[:: len(inputs) // _IMPORTANCE_ROWS + 1]
        shares = fitted.module.importance(sample).inputs.cpu().numpy()
        sources = [feature.source for feature in self.encoding_.features]
        self.feature_importances_ = np.sqrt(np.bincount(sources, shares**2, self.n_features_in_))
        # Only numbers that the network reads can lie outside; a constant one is always seen as 0.
        low, high = (end.cpu().numpy() for end in inputs.aminmax(dim=0))
        watched = (np.arange(len(low)) < problem.n_continuous) & (low < high)
        watched &= np.isin(np.arange(len(low)), fitted.module.columns or range(len(low)))
        self._input_range = np.where(watched, [low, high], np.nan)
        return fitted

    def _settings(self) -> Settings:
        for name in ("grid", "max_iter", "max_parameters"):
            options.check_count(name, getattr(self, name))
        options.check_count("order", self.order, required=True)
        options.check_positive("learning_rate", self.learning_rate, required=True)
        if self.basis not in get_args(Basis):
            raise ValueError(f"basis must be one of {list(get_args(Basis))}, got {self.basis!r}")
        return Settings(
            hidden=None if self.hidden is None else _checked_hidden(self.hidden),
            grid=self.grid and int(self.grid),
            order=int(self.order),
            basis=self.basis,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            max_parameters=self.max_parameters,
        )

    def _overshoot(self, inputs: Tensor) -> np.ndarray:
        """How far each input lies beyond its training range, in its widths; NaN if unwatched."""
        (low, high), values = self._input_range, inputs.numpy()
        with np.errstate(over="ignore"):
            return np.maximum(low - values, values - high) / (high - low)

    def _map_inputs(
        self, X: Any, function: Callable[[Tensor], Tensor], *, for_training: bool = False
    ) -> Tensor:
        """Also warn of rows far outside the grid, in the same pass over `X`."""
        if for_training:
            return super()._map_inputs(X, function, for_training=True)
        flags = []

        def watching(inputs: Tensor) -> Tensor:
            flags.append(self._overshoot(inputs) > _FAR)
            return function(inputs)

        outputs = super()._map_inputs(X, watching)
        far = np.concatenate(flags)
        if far.any():
            position, feature = np.argwhere(far)[0]
            row = row_label(X, position)
            warnings.warn(
                f"{far.any(1).sum()} of {len(far)} rows lie far outside the training range, first "
                f"row {row} in column {self.encoding_.features[feature].name!r}; the "
                "network has no data there, and a spline only continues as a line",
                ExtrapolationWarning,
                stacklevel=4,
            )
        return outputs


def _checked_hidden(hidden: Any) -> Hidden:
    widths = hidden if isinstance(hidden, Sequence | np.ndarray) else [hidden]
    for width in widths:
        for count in np.ravel(width).tolist():
            options.check_count("each of hidden", count, least=0 if np.ndim(width) else 1)
    return [np.asarray(width).tolist() for width in widths]


class KANRegressor(_KAN, Regressor):
    """A network of learned curves that predicts numbers: nearly exact on clean, smooth data.

    Args:
        hidden: The nodes in each hidden layer; a pair `(sums, products)` adds multiplication
            nodes, and `()` gives an additive model.
        grid: The number of intervals on each edge.
        order: The degree of the splines.
        basis: "spline" or "gaussian".
        learning_rate: The peak rate, where gradient descent is used.
        max_iter: The most steps, over all starts.
        max_parameters: Choose only among networks with at most this many parameters.
        time_limit: The most seconds to train for.
        random_state: A seed, with which a fit repeats exactly.
        device: Where to train, such as "cuda".

    Attributes:
        feature_importances_: How far each column moves the output, as a share of its spread.

    Examples:
        >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
        >>> model = KANRegressor(random_state=0).fit(X, X[:, 0] ** 2 + X[:, 1])
        >>> model.predict([[0.5, 0.5]]).round(6).tolist()
        [0.75]
    """

    def to_formula(
        self, X: Any, y: Any, *, edges: Mapping[tuple[int, int | str, int], str] | None = None
    ) -> "FormulaRegressor":
        """This network as a formula, with its constants refitted to `X` and `y`.

        `edges={(layer, source, target): "sin"}` fixes edges by hand. See
        `FormulaRegressor.from_kan`.
        """
        from feedfwd.estimators.formula import FormulaRegressor

        return FormulaRegressor.from_kan(self, X, y, edges=edges)


class KANClassifier(_KAN, Classifier):
    """A network of learned curves that predicts labels and their probabilities.

    Args:
        class_weight: "balanced", or a weight for each label. The rest are as for `KANRegressor`.
    """

    def __init__(
        self,
        hidden: int | Hidden | None = None,
        *,
        grid: int | None = None,
        order: int = 3,
        basis: Basis = "spline",
        learning_rate: float = 0.01,
        max_iter: int | None = None,
        max_parameters: int | None = None,
        class_weight: options.ClassWeight = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            hidden,
            grid=grid,
            order=order,
            basis=basis,
            learning_rate=learning_rate,
            max_iter=max_iter,
            max_parameters=max_parameters,
            time_limit=time_limit,
            random_state=random_state,
            device=device,
        )
        self.class_weight = class_weight
