import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import feedfwd as ff


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, columns))


def toy(X):
    return np.exp(np.sin(np.pi * X[:, 0]) + X[:, 1] ** 2)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def size(model):
    return sum(p.numel() for p in model.module_.parameters())


@pytest.fixture(scope="module")
def clean_fit():
    X = uniform(1000, 3)
    return ff.KANRegressor(random_state=0).fit(X, toy(X))


def test_clean_data_is_fitted_nearly_exactly_by_the_smallest_network(clean_fit):
    X = uniform(1000, 3, seed=1)
    assert rmse(clean_fit, X, toy(X)) < 1e-5
    assert clean_fit.summary().startswith("widths [2, 1, 1]")
    assert clean_fit.feature_importances_[0] > clean_fit.feature_importances_[1] > 0.1
    assert clean_fit.feature_importances_[2] == 0


def test_predicting_changes_nothing_that_a_plot_or_a_formula_reads(clean_fit):
    before = {name: value.clone() for name, value in clean_fit.module_.state_dict().items()}
    clean_fit.predict(2 * uniform(50, 3, seed=2))
    torch.testing.assert_close(dict(clean_fit.module_.state_dict()), before, rtol=0, atol=0)


def test_an_idle_column_is_never_outside_the_grid(clean_fit):
    assert clean_fit.outside_grid([[0, 0, 99], [0, 1.1, 0]]).tolist() == [False, True]


def test_noise_is_not_fitted_even_by_a_wide_network_on_a_fine_grid():
    X, X_test = uniform(600, 2), uniform(1000, 2, seed=1)
    noise = 0.05 * toy(X).std()
    y = toy(X) + np.random.default_rng(2).normal(0, noise, len(X))
    model = ff.KANRegressor((3,), grid=20, max_iter=120, random_state=0).fit(X, y)
    assert model.module_.config()["widths"] == [2, 3, 1]
    assert model.module_.config()["grid"] == [20, 20]
    assert rmse(model, X_test, toy(X_test)) < noise / 2


def test_a_failed_start_is_retried(monkeypatch):
    from feedfwd.recipes import kan_search

    real_start, starts = kan_search.random_start, []

    def first_one_blind(*arguments, **options):
        starts.append(real_start(*arguments, **options))
        if len(starts) == 1:
            starts[0].layers[0].remove_edges(torch.tensor([[True], [False]]))
        return starts[-1]

    monkeypatch.setattr(kan_search, "random_start", first_one_blind)
    X = uniform(300, 2)
    y = np.exp(X.sum(1))
    assert rmse(ff.KANRegressor((1,), random_state=0).fit(X, y), X, y) < 1e-5


def test_far_outside_the_grid_a_spline_is_a_line_and_the_user_is_told(tmp_path):
    x = np.linspace(1, 100, 300)
    ff.KANRegressor((), random_state=0).fit(pd.DataFrame({"mass": x}), x**1.5).save(tmp_path / "m")
    model = ff.load(tmp_path / "m")
    far = pd.DataFrame({"mass": [50.0, 500, 750, 1000]}, index=list("abcd"))
    with pytest.warns(ff.ExtrapolationWarning, match="3 of 4 rows .* row b in column 'mass'"):
        predicted = model.predict(far)
    assert np.diff(predicted[1:]) / 250 == pytest.approx([15.3, 15.3], rel=0.02)
    assert model.outside_grid(far).tolist() == [False, True, True, True]


def test_slopes_are_in_the_user_s_units():
    X = 100 + uniform(200, 2)
    model = ff.KANRegressor(random_state=0).fit(X, 4 * X.sum(1))
    row = torch.tensor([100.2, 99.5], dtype=torch.float64, requires_grad=True)
    model.as_module()(row).sum().backward()
    assert row.grad.tolist() == pytest.approx([4, 4], rel=1e-6)


@pytest.mark.parametrize("rows", [3, 40])
def test_constant_and_two_valued_columns_and_few_rows(rows):
    X = np.column_stack([np.ones(rows), np.arange(rows) % 2, np.linspace(0, 1, rows)])
    y = 2 * X[:, 1] + X[:, 2]
    model = ff.KANRegressor(grid=20, max_iter=60, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("options", [{"hidden": [(0, 1)]}, {"hidden": 2, "basis": "gaussian"}])
def test_multiplication_nodes_and_gaussians_fit_a_product(options):
    X = uniform(300, 2)
    model = ff.KANRegressor(**options, max_iter=60, random_state=0).fit(X, X.prod(1))
    assert model.score(X, X.prod(1)) > 0.9999


def test_a_table_too_wide_for_the_search_is_fitted_by_descent_within_the_size_limit():
    X = uniform(600, 200)
    labels = np.where(X[:, 0] > 0, "right", "left")
    model = ff.KANClassifier(max_parameters=6000, max_iter=100, random_state=0).fit(X, labels)
    assert 1500 < size(model) <= 6000
    assert model.n_iter_ <= 100
    assert model.score(X, labels) > 0.7
    assert model.feature_importances_.argmax() == 0


def test_a_descent_that_diverges_says_so_and_predicts():
    X = uniform(60, 200)
    model = ff.KANRegressor(learning_rate=1e6, max_iter=10, random_state=0).fit(X, X[:, 0])
    assert model.stop_reason_ == "diverged"
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": (3, 0)}, "each of hidden"),
        ({"hidden": [(1, 1, 1)]}, "a width must be"),
        ({"grid": 2.5}, "grid must be a whole number"),
        ({"order": None}, "order must be a whole number"),
        ({"basis": "fourier"}, "basis must be one of"),
        ({"max_parameters": 5}, "max_parameters must be at least 15"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ff.KANRegressor(**options).fit(uniform(30, 2), np.arange(30.0))


def test_a_small_fit_does_not_load_numba():
    script = (
        "import sys, numpy as np, feedfwd as ff; X = np.random.default_rng(0).random((60, 2));"
        "model = ff.KANClassifier(random_state=0).fit(X, np.arange(60) % 2);"
        "model.predict(X); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_given_shape_is_fitted_closely_even_where_so_few_rows_would_not_afford_it():
    X = uniform(120, 4)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    assert rmse(ff.KANRegressor((10,), max_iter=30, random_state=0).fit(X, y), X, y) < 5e-3


def test_a_short_wide_table_sheds_its_idle_columns():
    X = uniform(150, 80)
    y = X[:, 3] ** 2 + X[:, 70] + np.random.default_rng(1).normal(0, 0.1, 150)
    importances = ff.KANRegressor(random_state=0).fit(X, y).feature_importances_
    assert set(np.flatnonzero(importances > 0.1)) == {3, 70}
    assert np.count_nonzero(importances) < 10
