import itertools

import numpy as np
import pytest

import feedfwd as ff
from feedfwd import ShallowClassifier, ShallowRegressor
from feedfwd.solvers import StopReason


def parity(bits):
    X = np.array(list(itertools.product([0, 1], repeat=bits)))
    return X, X.sum(1) % 2


def waves(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])


def test_restarts_solve_xor_where_single_starts_stall():
    def solved(**options):
        models = (ShallowClassifier(hidden=2, random_state=s, **options) for s in range(15))
        return sum(model.fit(*parity(2)).score(*parity(2)) == 1 for model in models)

    assert solved(n_init=1) < solved() == 15


@pytest.mark.parametrize("seed", range(3))
def test_four_units_solve_four_bit_parity(seed):
    assert ShallowClassifier(hidden=4, random_state=seed).fit(*parity(4)).score(*parity(4)) == 1


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize(("solver", "max_iter"), [("lm", None), ("backprop", 200)])
def test_every_activation_and_solver_learns_xor(activation, solver, max_iter):
    options = {"activation": activation, "solver": solver, "max_iter": max_iter}
    model = ShallowClassifier(hidden=4, random_state=0, **options).fit(*parity(2))
    assert model.score(*parity(2)) == 1
    assert isinstance(model.module_, ff.nn.MLP)
    assert model.module_.activation == activation


def test_the_output_is_linear_in_the_hidden_coordinates():
    X, y = parity(2)
    model = ShallowClassifier(hidden=2, random_state=0).fit(X, y)
    weight, bias = (p.detach().numpy() for p in model.module_.linear.parameters())
    assert ((model.transform(X) @ weight[0] + bias > 0) == y).all()
    assert len(model.get_feature_names_out()) == 2


def test_smooth_targets_are_fitted_closely():
    X, y = waves(1000)
    model = ShallowRegressor(hidden=20, random_state=0).fit(X, np.column_stack([y, X[:, 0] ** 2]))
    X, y = waves(500, seed=1)
    assert np.std(model.predict(X) - np.column_stack([y, X[:, 0] ** 2])) < 1e-3
    assert model.history_["step"].tolist() == list(range(1, model.n_iter_ + 1))


def test_noise_is_not_fitted():
    X, y = waves(300)
    noise = np.random.default_rng(2).normal(0, 0.2, len(y))
    model = ShallowRegressor(hidden=30, random_state=0).fit(X, y + noise)
    X, y = waves(500, seed=1)
    assert np.std(model.predict(X) - y) < 0.1


def test_a_callback_ends_the_restarts_too():
    model = ShallowClassifier(hidden=1, random_state=0).fit(*parity(2), callback=lambda _: True)
    assert (model.n_starts_, model.stop_reason_) == (1, StopReason.INTERRUPTED)


def test_the_width_keeps_to_a_budget_of_parameters():
    model = ShallowRegressor(max_parameters=24, n_init=1, max_iter=2).fit(*waves(100))
    assert sum(p.numel() for p in model.module_.parameters()) == 21


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": 0},
        {"hidden": (4, 4)},
        {"activation": "gelu"},
        {"solver": "adam"},
        {"max_parameters": 4},
        {"n_init": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        ShallowRegressor(**options).fit(*waves(30))


@pytest.mark.parametrize("estimator", [ff.ShallowRegressor, ff.RBFRegressor])
def test_scale_must_be_true_or_false(estimator):
    with pytest.raises(ValueError, match="scale must be True or False, got 'no'"):
        estimator(scale="no").fit([[0], [1], [2]], [0, 1, 4])
