"""Networks with one hidden layer."""

from typing import Any, get_args

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from feedfwd.estimators import _options as options
from feedfwd.estimators.base import Classifier, Estimator, Regressor
from feedfwd.nn import MLP
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.recipes.shallow import Activation, Settings, Solver, fit_shallow
from feedfwd.tables.columns import Scaling
from feedfwd.tables.frames import Table


class _Shallow(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    module_: MLP

    # An exact fit may balance large output weights against one another.
    _dtype = torch.float64
    _saved = ("n_starts_",)

    def __init__(
        self,
        hidden: int | None = None,
        *,
        activation: Activation = "tanh",
        solver: Solver = "auto",
        n_init: int | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        max_parameters: int | None = None,
        scale: bool = True,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.solver = solver
        self.n_init = n_init
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.max_parameters = max_parameters
        self.scale = scale
        self.time_limit = time_limit
        self.random_state = random_state
        self.device = device

    def transform(self, X: Any) -> np.ndarray:
        """Each row's coordinates in the hidden layer, of which the output is a linear map."""
        return self._map_inputs(X, lambda inputs: self.module_.features(inputs)).numpy()

    @property
    def _n_features_out(self) -> int:
        return self.module_.linear.in_features

    def _input_scaling(self, table: Table) -> Scaling:
        options.check_flag("scale", self.scale)
        return self._scaling if self.scale else "none"

    def _fit_problem(self, problem: Problem) -> Fitted:
        for name in ("hidden", "n_init", "max_iter", "max_parameters"):
            options.check_count(name, getattr(self, name))
        options.check_positive("learning_rate", self.learning_rate)
        for name, kind in (("activation", Activation), ("solver", Solver)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise ValueError(f"{name} must be one of {list(get_args(kind))}, got {value!r}")
        settings = Settings(
            hidden=self.hidden and int(self.hidden),
            activation=self.activation,
            solver=self.solver,
            steps=self.max_iter,
            learning_rate=self.learning_rate,
            starts=self.n_init,
            max_parameters=self.max_parameters,
        )
        fitted, self.n_starts_ = fit_shallow(problem, settings)
        return fitted


class ShallowRegressor(_Shallow, Regressor):
    """A network with one hidden layer, for one or several numbers.

    Args:
        hidden: The number of hidden units. By default about half the root of the number of rows.
        activation: "tanh", "sigmoid" or "relu".
        solver: "lm" is Levenberg-Marquardt, which is far more exact; "backprop" is Adam on
            batches, which scales. "auto" takes "lm" where it is cheap.
        n_init: The most starts from random weights, of which the best is kept. 1 turns restarts
            off. By default narrow networks get several; a perfect fit ends them.
        max_iter: The most steps of each start.
        learning_rate: For "backprop", which "auto" then takes.
        max_parameters: The most weights and biases that the network may have.
        scale: Standardise the inputs. False takes them as given.
        time_limit: Seconds after which the fit ends with the best weights so far.
        random_state: Seeds the weights and the choice of rows.
        device: Where to train, such as "cuda".

    Attributes:
        n_starts_: The starts that were made. `n_iter_` and `history_` are the best one's.

    Examples:
        >>> x = np.linspace(-3, 3, 200)[:, None]
        >>> model = ShallowRegressor(hidden=10, random_state=0).fit(x, np.sin(x[:, 0]))
        >>> model.predict([[np.pi / 6]]).round(4)
        array([0.5])
    """


class ShallowClassifier(_Shallow, Classifier):
    """A network with one hidden layer, for labels. The options are `ShallowRegressor`'s, and:

    Args:
        class_weight: A dict of weights by label, or "balanced".

    Examples:
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> xor = ShallowClassifier(hidden=2, random_state=0).fit(X, [0, 1, 1, 0])
        >>> xor.predict(X)
        array([0, 1, 1, 0])
        >>> xor.transform(X).shape
        (4, 2)
    """

    def __init__(
        self,
        hidden: int | None = None,
        *,
        activation: Activation = "tanh",
        solver: Solver = "auto",
        n_init: int | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        max_parameters: int | None = None,
        scale: bool = True,
        class_weight: options.ClassWeight = None,
        time_limit: float | None = None,
        random_state: options.RandomState = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            hidden,
            activation=activation,
            solver=solver,
            n_init=n_init,
            max_iter=max_iter,
            learning_rate=learning_rate,
            max_parameters=max_parameters,
            scale=scale,
            time_limit=time_limit,
            random_state=random_state,
            device=device,
        )
        self.class_weight = class_weight
