import numpy as np
import pandas as pd
import pytest
import torch
from scipy.interpolate import RBFInterpolator
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import feedfwd as ff
from feedfwd.functional.radial import KERNELS
from feedfwd.solvers import StopReason


def surface(n, *, noise=0.0, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, columns))
    return X, np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1]) + noise * rng.normal(size=n)


def regressor(**options):
    return ff.RBFRegressor(random_state=0, **options)


def error(model, columns=2):
    X, y = surface(300, columns=columns, seed=1)
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"kernel": "thin_plate"}, {"kernel": "thin_plate_spline"}),
        ({"kernel": "cubic"}, {"kernel": "cubic"}),
        ({"kernel": "cubic", "width": 2}, {"kernel": "cubic", "epsilon": 0.5}),
        ({"kernel": "gaussian", "width": 0.1}, {"kernel": "gaussian", "epsilon": 50**0.5}),
        ({"kernel": "multiquadric", "width": 0.1}, {"kernel": "multiquadric", "epsilon": 10}),
    ],
)
def test_equal_kernels_give_scipys_values(options, theirs, ridge):
    (X, y), (queries, _) = surface(80, noise=0.05), surface(50, seed=1)
    y, stretch = np.column_stack([y, 3 - y**2]), np.array([1, 3])
    model = regressor(centers="all", ridge=ridge, scale=False, **options).fit(X * stretch, y)
    expected = RBFInterpolator(X * stretch, y, smoothing=ridge, **theirs)(queries * stretch)
    np.testing.assert_allclose(model.predict(queries * stretch), expected, atol=1e-7)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e3, 5e6), (1e12, 0)])
def test_thin_plate_does_not_depend_on_the_unit_or_the_origin(unit, offset):
    (X, y), (queries, _) = surface(80, noise=0.05), surface(50, seed=1)
    model = regressor(kernel="thin_plate", centers="all", ridge=0, scale=False)
    predictions = model.fit(X * unit + offset, y).predict(queries * unit + offset)
    np.testing.assert_allclose(predictions, RBFInterpolator(X, y)(queries), atol=1e-7)


@pytest.mark.parametrize("kernel", ["auto", *KERNELS])
def test_no_ridge_and_all_centres_interpolate(kernel):
    X, y = surface(60, noise=0.2)
    model = regressor(kernel=kernel, centers="all", ridge=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


@pytest.mark.parametrize("gap", [0, 1e-13])
@pytest.mark.parametrize("kernel", ["gaussian", "thin_plate"])
def test_one_point_with_two_values_is_predicted_between_them(kernel, gap):
    X, y = surface(40)
    model = regressor(kernel=kernel, centers="all", ridge=0)
    model.fit(np.vstack([X, X[:1] + gap]), np.append(y, y[0] + 1))
    assert model.predict(X[:1])[0] == pytest.approx(y[0] + 0.5, abs=0.05)


@pytest.mark.parametrize("centers", ["all", 50])
@pytest.mark.parametrize("width", [3, 1e3, 1e8])
def test_a_width_far_too_large_leaves_no_numerical_noise(centers, width):
    X, y = surface(150, noise=0.1)
    model = regressor(kernel="gaussian", centers=centers, width=width, ridge=0, scale=False)
    line = model.fit(X, y).predict(0.5 + np.linspace(0, 1e-4, 50)[:, None] * [1, 1])
    assert np.abs(np.diff(line, 2)).max() < 1e-4
    assert error(model) < 1.05 * y.std()


def test_a_gap_in_the_target_is_refused_by_row():
    X, y = surface(20)
    y[13] = np.nan
    with pytest.raises(ValueError, match="row 13"):
        regressor().fit(X, y)


def test_225_000_points_never_meet_all_the_centres_at_once(monkeypatch):
    sizes, gaussian = [], KERNELS["gaussian"]

    def profile(s, spare=None):
        sizes.append(s.numel())
        return gaussian.profile(s, spare)

    monkeypatch.setitem(KERNELS, "gaussian", gaussian._replace(profile=profile))
    X, y = surface(225_000, noise=0.1)
    model = regressor(kernel="gaussian", centers=50, width=1).fit(X, y)
    assert np.std(model.predict(X) - y) < 0.101
    assert max(sizes) < 1e6
    with pytest.raises(ValueError, match="at most 20,000 distinct rows, got 225,000"):
        regressor(centers="all").fit(X, y)


def test_defaults_ignore_useless_columns_and_keep_few_centres():
    model = regressor().fit(*surface(300, noise=0.02, columns=5))
    assert error(model, columns=5) < 0.015
    assert model.module_.n_centers < 150
    widths = model.module_.widths[0]
    assert widths[2:].min() > 5 * widths[:2].max()


def test_defaults_choose_the_kernel_and_ridge_that_suit():
    X, y = surface(200)
    smooth, kinked = regressor().fit(X, y), regressor().fit(X, np.abs(X[:, 0] - 0.5))
    assert (smooth.module_.kernel, kinked.module_.kernel) == ("gaussian", "matern")
    assert error(smooth) < 1e-4
    assert regressor().fit(*surface(200, noise=0.3)).ridge_ > 1e6 * smooth.ridge_


def test_fine_detail_is_not_taken_for_noise():
    X, _ = surface(300)
    model = regressor().fit(X[:, :1], np.sin(120 * X[:, 0]))
    assert model.score(X[:, 1:], np.sin(120 * X[:, 1])) > 0.99


@pytest.mark.parametrize("wild", [1e4, -1e12])
def test_one_wild_input_does_not_spoil_its_column(wild):
    X, y = surface(200, noise=0.05)
    X[0, 0] = wild
    assert error(regressor().fit(X, y)) < 0.05


def test_copies_of_every_row_are_not_taken_for_a_lack_of_noise():
    X, y = surface(150, noise=0.2)
    assert error(regressor().fit(np.vstack([X, X]), np.tile(y, 2))) < 0.1


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("placement", ["kmeans", "sample", "greedy"])
def test_every_placement_fits_with_the_centres_asked_for(kernel, placement):
    model = regressor(kernel=kernel, centers=40, placement=placement)
    assert model.fit(*surface(150, noise=0.02)).module_.n_centers == 40
    assert error(model) < 0.06


@pytest.mark.parametrize("kernel", ["auto", "cubic"])
def test_a_parameter_budget_is_kept_and_used(kernel):
    model = regressor(kernel=kernel, max_parameters=60).fit(*surface(150))
    assert 56 < sum(parameter.numel() for parameter in model.module_.parameters()) <= 60
    assert model.summary().startswith(f"{model.module_.n_centers} centres")


def test_greedy_centres_go_where_the_target_varies():
    X = np.linspace(0, 1, 200)[:, None]
    bump = np.exp(-((X[:, 0] - 0.7) ** 2) / (2 * 0.02**2))
    model = regressor(kernel="gaussian", centers=1, placement="greedy", width=0.02, scale=False)
    assert model.fit(X, bump).module_.centers.item() == pytest.approx(0.7, abs=0.005)


@pytest.mark.parametrize("kernel", ["auto", "thin_plate", "multiquadric"])
@pytest.mark.parametrize("centers", ["auto", "all", 2])
@pytest.mark.parametrize(
    "X", [[[1.0, 2.0]], np.ones((5, 2)), np.eye(3, 6), np.arange(8.0)[:, None] * [1, 2]]
)
def test_degenerate_points_fit(X, centers, kernel):
    y = np.arange(len(X), dtype=float)
    model = regressor(kernel=kernel, centers=centers).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.mean((mean - y) ** 2) <= y.var() + 1e-9
    assert np.isfinite(std).all()
    assert np.isfinite(model.distance(X)).all()


def test_end_to_end_training_improves_on_the_solve_and_keeps_honest_error_bars():
    X, y = surface(250, noise=0.02)
    solved, trained = (regressor(centers=5, max_iter=steps).fit(X, y) for steps in (0, 30))
    assert error(trained) < error(solved) / 2
    X, y = surface(500, noise=0.02, seed=2)
    mean, std = trained.predict(X, return_std=True)
    assert 0.8 < np.mean(np.abs(mean - y) < 1.645 * std) < 0.98


def test_end_to_end_training_of_a_large_network_never_spoils_the_solve():
    X, y = surface(200, noise=0.02, columns=8)
    solved = regressor(centers="all").fit(X, y)
    trained = regressor(centers="all", max_iter=5, learning_rate=1e6).fit(X, y)
    np.testing.assert_allclose(trained.predict(X), solved.predict(X))


def test_error_bars_with_all_centres_are_the_gaussian_processs():
    (X, y), (queries, _) = surface(50, noise=0.1), surface(30, seed=1)
    model = regressor(kernel="matern", centers="all", width=0.4, ridge=0.02, scale=False).fit(X, y)
    kernel = kernels.Matern(0.4, nu=1.5) + kernels.WhiteKernel(0.02) + kernels.ConstantKernel(1e6)
    process = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)
    (mean, std), expected = (
        each.predict(2 * queries, return_std=True) for each in (model, process)
    )
    np.testing.assert_allclose(mean, expected[0], atol=1e-5)
    np.testing.assert_allclose(std / expected[1], std[0] / expected[1][0], rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"centers": 12}, {"centers": "all"}, {"kernel": "thin_plate"}], ids=str
)
def test_intervals_cover_nine_rows_in_ten_and_widen_far_away(options):
    X, y = surface(1400, noise=0.1)
    y = np.column_stack([y, 100 * y])
    model = regressor(**options).fit(X[:400], y[:400])
    mean, std = model.predict(X[400:], return_std=True)
    np.testing.assert_allclose(np.mean(np.abs(mean - y[400:]) < 1.645 * std, 0), 0.9, atol=0.04)
    assert (model.predict([[9.0, 9.0]], return_std=True)[1] > 0.8 * y.std(0)).all()


def test_distance_tells_familiar_rows_from_strange_ones():
    model = regressor().fit(*surface(300, noise=0.1, columns=3))
    assert 0.85 < np.mean(model.distance(surface(500, columns=3, seed=1)[0]) <= 1) < 0.99
    assert (model.distance([[3, 0.5, 0.5], [0.5, 0.5, 3]]) > 4).all()


def test_error_bars_and_distances_survive_saving(tmp_path):
    X, y = surface(80, noise=0.1)
    table = pd.DataFrame({"a": np.where(y > 0.8, np.nan, X[:, 0]), "b": np.where(y > 0, "u", "v")})
    for centers in ("auto", "all"):
        model = regressor(centers=centers).fit(table, y)
        model.save(tmp_path / "model.ffwd")
        loaded = ff.load(tmp_path / "model.ffwd")
        np.testing.assert_array_equal(loaded.predict(table, True), model.predict(table, True))
        np.testing.assert_array_equal(loaded.distance(table), model.distance(table))


@pytest.mark.parametrize(("n_classes", "centers"), [(2, "auto"), (4, "auto"), (4, "all")])
def test_probabilities_are_near_the_true_ones(n_classes, centers):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    logits = 3 * np.sin(X @ rng.normal(size=(2, n_classes)) + np.arange(n_classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    model = ff.RBFClassifier(centers=centers, random_state=0).fit(X[:500], labels[:500])
    probabilities = model.predict_proba(X[500:])
    assert np.abs(probabilities - torch.tensor(logits[500:]).softmax(1).numpy()).mean() < 0.06
    accuracy = model.score(X[500:], labels[500:])
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.04)


def test_a_fit_cut_short_still_predicts():
    X, y = surface(3000, noise=0.05)
    model = regressor(centers=50).fit(X, y, callback=lambda progress: True)
    assert (model.stop_reason_, model.n_iter_) == (StopReason.INTERRUPTED, 2)
    assert error(model) < 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "bump"},
        {"centers": 0},
        {"centers": "most"},
        {"centers": 10**6},
        {"placement": "grid"},
        {"width": 0},
        {"ridge": -1},
        {"ridge": np.nan},
        {"max_iter": -1},
        {"max_parameters": 6},
        {"max_parameters": 42, "centers": "all"},
    ],
    ids=str,
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ValueError, match=rf"^{next(iter(options))}\b"):
        regressor(**options).fit(*surface(10))
