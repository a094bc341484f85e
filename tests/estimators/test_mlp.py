import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import feedfwd as ff

SMALL = {"hidden": (32, 32), "members": 2, "random_state": 0}


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, columns))


def test_defaults_learn_real_data():
    X, y = load_digits(return_X_y=True)
    assert ff.MLPClassifier(random_state=0).fit(X[::4], y[::4]).score(X[1::4], y[1::4]) > 0.9


def test_curves_follow_fine_steps_in_one_column():
    X = uniform(3000, 3)
    y = np.random.default_rng(1).normal(size=40)[((X[:, 0] + 1) * 20).astype(int)] + X[:, 1]
    with_curves, without = (
        ff.MLPRegressor(curves=curves, max_iter=200, **SMALL)
        .fit(X[:2500], y[:2500])
        .score(X[2500:], y[2500:])
        for curves in (2, 0)
    )
    assert with_curves > 0.9 > without + 0.1


def test_wide_inputs_get_no_curves_and_idle_ones_are_played_down():
    X = uniform(600, 300)
    y = X[:, :3].sum(1)
    model = ff.MLPRegressor(**SMALL).fit(X[:300], y[:300])
    assert model.module_.curves.numel() == 0
    assert model.score(X[300:], y[300:]) > 0.8


def test_an_outlier_in_an_input_does_not_spoil_the_fit():
    X = uniform(400, 2)
    y = X[:, 0] * X[:, 1]
    X[0, 0] = 1e15
    assert ff.MLPRegressor(**SMALL).fit(X, y).score(X[1:], y[1:]) > 0.9


@pytest.mark.parametrize("budget", [200, 5000])
def test_a_parameter_budget_is_kept(budget):
    X = uniform(300, 3)
    model = ff.MLPRegressor(max_parameters=budget, random_state=0).fit(X, X[:, 0] ** 2)
    assert budget / 2 < sum(p.numel() for p in model.module_.parameters()) <= budget
    assert model.score(X, X[:, 0] ** 2) > 0.9


@pytest.mark.parametrize(
    "option",
    [
        {"hidden": ()},
        {"hidden": (8, 0)},
        {"dropout": 1},
        {"learning_rate": 0},
        {"max_parameters": 3},
        {"device": "abacus"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        ff.MLPRegressor(**option).fit(uniform(20, 2), np.arange(20))


def test_a_stream_may_begin_with_one_row_and_survives_reloading(tmp_path):
    X = uniform(1500, 2) * [1e3, 1e-3] + [5e4, 0]
    y = 1e6 + X[:, 0] + 1e6 * X[:, 1]
    model = ff.MLPRegressor(**SMALL).partial_fit(X[:1], y[:1])
    assert model.predict(X[:1]) == y[0]
    model.partial_fit(X[1:10], y[1:10]).save(tmp_path / "model.ffwd")
    twin = ff.load(tmp_path / "model.ffwd")
    for start in range(10, 1500, 30):
        for learner in (model, twin):
            learner.partial_fit(X[start : start + 30], y[start : start + 30])
    assert model.score(X, y) > 0.95
    assert_array_equal(twin.predict(X), model.predict(X))


def test_a_stream_takes_in_new_classes_categories_and_kinds():
    model = ff.MLPClassifier(**SMALL)
    model.partial_fit(pd.DataFrame({"coat": ["fur"], "size": [None]}), ["cat"])
    assert model.predict_proba(pd.DataFrame({"coat": ["fur"], "size": [1]})).tolist() == [[1.0]]
    X = pd.DataFrame({"coat": ["fur", "fur", "scales"] * 100, "size": [1.0, 9.0, 1.0] * 100})
    y = ["cat", "bear", "adder"] * 100
    for _ in range(8):
        model.partial_fit(X, y)
    assert model.classes_.tolist() == ["adder", "bear", "cat"]
    assert model.encoding_.columns[1].high == 9
    assert model.score(X, y) == 1


def test_partial_fit_goes_on_from_a_fitted_model():
    X = uniform(400, 2)
    y = X[:, 0] * X[:, 1]
    model = ff.MLPRegressor(**SMALL).fit(X, y)
    before = model.predict(X)
    model.partial_fit(X[:5], y[:5])
    assert 0 < np.abs(model.predict(X) - before).max() < 0.05


def test_looking_numbers_up_for_each_batch_gives_the_same_model(monkeypatch):
    X = uniform(200, 3)
    options = {"max_iter": 5, "time_limit": 1e6, **SMALL}
    expected = ff.MLPRegressor(**options).fit(X, X.prod(1)).predict(X)
    monkeypatch.setattr("feedfwd.recipes.mlp._AMPLE_SECONDS_A_CELL", 1e6)
    monkeypatch.setattr("feedfwd.recipes.mlp_curves._BLOCK_CELLS", 100)
    assert_array_equal(ff.MLPRegressor(**options).fit(X, X.prod(1)).predict(X), expected)
