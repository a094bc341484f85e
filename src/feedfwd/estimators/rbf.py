"""RBF networks that choose their own centres, widths and ridge."""

import math
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from feedfwd.estimators import _options as options
from feedfwd.estimators.base import Classifier, Estimator, Regressor
from feedfwd.functional.radial import KERNELS, KernelName
from feedfwd.nn import RBF
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.recipes.rbf import MAX_CENTERS, Settings, fit_rbf
from feedfwd.recipes.rbf_centers import Placement, nearest
from feedfwd.recipes.rbf_confidence import ErrorBars
from feedfwd.tables.columns import Scaling
from feedfwd.tables.frames import Table


class _RBF(Estimator):
    module_: RBF

    _dtype = torch.float64
    _saved = ("ridge_", "_reach", "_error_bars")

    def __init__(
        self,
        *,
        kernel: KernelName | Literal["auto"] = "auto",
        centers: int | Literal["auto", "all"] = "auto",
        placement: Placement = "kmeans",
        width: float | Literal["auto"] = "auto",
        ridge: float | Literal["auto"] = "auto",
        scale: bool = True,
        max_iter: int = 0,
        learning_rate: float = 1e-3,
        max_parameters: int | None = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.centers = centers
        self.placement = placement
        self.width = width
        self.ridge = ridge
        self.scale = scale
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.max_parameters = max_parameters
        self.time_limit = time_limit
        self.random_state = random_state
        self.device = device

    def distance(self, X: Any) -> np.ndarray:
        """How far each row lies from the training data.

        This is the distance to the nearest centre, in scaled columns, in a unit that makes it at
        most 1 for about 95% of rows like those of the fit. Well above 1, a prediction is a guess.
        """
        distances = self._map_inputs(X, lambda inputs: nearest(inputs, self.module_.centers)[0])
        return distances.numpy() / self._reach

    def summary(self) -> str:
        """What the fit chose, in a line."""
        check_is_fitted(self)
        rbf = self.module_
        return f"{rbf.n_centers:,} centres, {rbf.kernel} kernel, ridge {self.ridge_:.2g}"

    def _input_scaling(self, table: Table) -> Scaling:
        options.check_flag("scale", self.scale)
        return "standard" if self.scale else "none"

    def _fit_problem(self, problem: Problem) -> Fitted:
        fitted, self.ridge_, self._reach, error_bars = fit_rbf(problem, self._settings())
        if error_bars is not None:
            self._error_bars = {k: v.cpu().numpy() for k, v in error_bars._asdict().items()}
        return fitted

    def _settings(self) -> Settings:
        """The options, checked, with None for "auto"."""
        chosen = {name: getattr(self, name) for name in ("kernel", "centers", "width", "ridge")}
        given = {name: None if _is(value, "auto") else value for name, value in chosen.items()}
        for name, choices in (("kernel", (None, *KERNELS)), ("placement", get_args(Placement))):
            if given.get(name, self.placement) not in choices:
                names = [choice or "auto" for choice in choices]
                raise ValueError(f"{name} must be one of {names}, got {getattr(self, name)!r}")
        if not _is(self.centers, "all"):
            options.check_count("centers, unless 'auto' or 'all',", given["centers"])
            if (given["centers"] or 0) > MAX_CENTERS:
                raise ValueError(f"centers must be at most {MAX_CENTERS:,}, got {self.centers}")
        ridge = given["ridge"]
        if ridge is not None and not (isinstance(ridge, Real) and 0 <= float(ridge) < math.inf):
            raise ValueError(f"ridge must be 'auto' or a number from zero up, got {ridge!r}")
        options.check_positive("width", given["width"])
        options.check_positive("learning_rate", self.learning_rate, required=True)
        options.check_count("max_iter", self.max_iter, least=0, required=True)
        options.check_count("max_parameters", self.max_parameters)
        return Settings(
            **given,
            placement=self.placement,
            per_column=self.scale,
            steps=self.max_iter,
            learning_rate=self.learning_rate,
            max_parameters=self.max_parameters,
        )


class RBFRegressor(_RBF, Regressor):
    """A radial basis function network for numbers, with error bars.

    Whatever is left at "auto" is chosen by marginal likelihood.

    Args:
        kernel: "gaussian", "matern", "thin_plate", "cubic" or "multiquadric"; "auto" takes the
            better of the first two.
        centers: How many; or "all" for one on every distinct row.
        placement: "kmeans", "sample" or "greedy" (orthogonal least squares).
        width: One width for every column: in standard deviations, or in the columns' own units
            if `scale` is False.
        ridge: The penalty on roughness, SciPy's `smoothing`. Zero with all centres interpolates.
        scale: Standardise the columns and give each a width of its own. If False, distances are
            taken in the inputs as given.
        max_iter: Steps of end-to-end training of centres, widths and weights, after the solve.
        learning_rate: For those steps, in a network too large for Levenberg-Marquardt.
        max_parameters: Use no more centres than keep the network within this many.
        time_limit: Seconds after which the search ends, and the solve uses the rows seen so far.
        random_state: The seed.
        device: Where to fit, such as "cuda".

    Attributes:
        ridge_: The ridge used, for the widths in `module_`. It is above a given `ridge` where
            that would have left numerical noise.

    Examples:
        >>> x = np.linspace(-3, 3, 200)[:, None]
        >>> model = RBFRegressor(random_state=0).fit(x, np.sin(2 * x[:, 0]))
        >>> mean, std = model.predict([[1.0], [10.0]], return_std=True)
        >>> mean[0].round(4), std > 0.1, model.distance([[1.0], [10.0]]) > 1
        (np.float64(0.9093), array([False,  True]), array([False,  True]))
    """

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predicted targets; with `return_std`, also the standard deviation of their errors.

        That includes the noise: nine targets in ten should lie within 1.645 of them.
        """
        means = super().predict(X)
        if not return_std:
            return means
        error_bars = ErrorBars(**{k: torch.tensor(v) for k, v in self._error_bars.items()})
        with torch.no_grad():
            deviations = self._map_inputs(X, error_bars.deviations(self.module_, self.ridge_))
        scales = [value.scale for value in self.target_encoding_.values]
        return means, (deviations.numpy() * scales).reshape(means.shape)


class RBFClassifier(_RBF, Classifier):
    """A radial basis function network for labels.

    It fits the classes by least squares, and calibrates its probabilities on the leave-one-out
    outputs. It has the options of `RBFRegressor`, and `class_weight`: "balanced" or a dict.

    Examples:
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> RBFClassifier(random_state=0).fit(X, ["same", "differ", "differ", "same"]).predict(X)
        array(['same', 'differ', 'differ', 'same'], dtype=object)
    """

    def __init__(
        self,
        *,
        kernel: KernelName | Literal["auto"] = "auto",
        centers: int | Literal["auto", "all"] = "auto",
        placement: Placement = "kmeans",
        width: float | Literal["auto"] = "auto",
        ridge: float | Literal["auto"] = "auto",
        scale: bool = True,
        max_iter: int = 0,
        learning_rate: float = 1e-3,
        max_parameters: int | None = None,
        class_weight: options.ClassWeight = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            kernel=kernel,
            centers=centers,
            placement=placement,
            width=width,
            ridge=ridge,
            scale=scale,
            max_iter=max_iter,
            learning_rate=learning_rate,
            max_parameters=max_parameters,
            time_limit=time_limit,
            random_state=random_state,
            device=device,
        )
        self.class_weight = class_weight


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word
