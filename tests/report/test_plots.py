import io
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import feedfwd as ff
from feedfwd import report
from feedfwd.report.style import plain


@pytest.fixture(scope="module")
def fitted():
    """A model of y = 3a + b^2 + 2 where the colour is red, in units far from one."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(-1, 1, (150, 3)), columns=["a", "b", "idle"])
    X["colour"] = random.choice(["red", "green"], 150)
    y = 3 * X["a"] + X["b"] ** 2 + 2 * (X["colour"] == "red")
    X["a"] = 1000 + 50 * X["a"]
    return ff.RBFRegressor(kernel="gaussian", random_state=0).fit(X, y), X, y


def texts(ax):
    return [text.get_text() for text in ax.texts]


def names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_importance_is_the_mean_change_in_the_targets_units(fitted):
    model, X, _ = fitted
    found = report.importance(model, X)
    assert list(found.index) == ["a", "colour", "b", "idle"]
    # Two uniform draws from a range of 6 lie 2 apart on average.
    assert found.to_dict() == pytest.approx({"a": 2, "colour": 1, "b": 1 / 3, "idle": 0}, abs=0.15)
    assert names(report.plot_importance(model, X).yaxis) == list(found.index)


def test_effects_are_in_the_columns_own_units(fitted):
    model, X, _ = fitted
    places, means = report.plot_effect(model, X, "a").lines[0].get_data()
    assert np.polyfit(places, means, 1)[0] == pytest.approx(3 / 50, rel=0.01)
    ax = report.plot_effect(model, X, 3)
    assert names(ax.xaxis) == ["green", "red"]
    assert np.diff(ax.lines[0].get_ydata()) == pytest.approx(2, abs=0.01)
    with pytest.raises(ValueError, match="nearest name is 'colour'"):
        report.plot_effect(model, X, "color")


def test_centres_lie_on_the_rows_in_their_own_units(fitted):
    _, X, y = fitted
    model = ff.RBFRegressor(centers=10, placement="sample", random_state=0).fit(X[["a", "b"]], y)
    centers = report.plot_centers(model, X).collections[1].get_offsets()
    distances = abs(centers[:, None] - X[["a", "b"]].to_numpy()).max(2).min(1)
    assert len(centers) == 10
    assert distances.max() < 1e-9


def test_weighted_bumps_add_up_to_the_prediction():
    x = np.linspace(10, 20, 60)[:, None]
    model = ff.RBFRegressor(centers=8, kernel="gaussian", random_state=0).fit(
        x, 9 * np.sin(x[:, 0])
    )
    lines = report.plot_bumps(model, x, weighted=True).lines
    total = sum(line.get_ydata() for line in lines)
    assert np.ptp(total - model.predict(lines[0].get_xdata()[:, None])) < 1e-6


def test_a_sample_of_dots_keeps_the_worst_error():
    y = np.arange(50_000.0)
    predicted = np.where(y == 777, -1e6, y)
    for plot, worst in ((report.plot_predictions, -1e6), (report.plot_residuals, 1e6 + 777)):
        dots = plot(y, predicted).collections[0].get_offsets()
        assert len(dots) < 3100
        assert worst in dots[:, 1]


def test_confusion_counts_actual_down_and_predicted_across():
    ax = report.plot_confusion(["a", "a", "a", "b"], ["a", "b", "b", "b"])
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "1", (1, 0): "2", (1, 1): "1"}


def test_confusion_pools_rare_classes():
    labels = np.repeat(np.arange(40), np.arange(40) + 1)
    assert names(report.plot_confusion(labels, labels).yaxis) == [
        *map(str, range(15, 40)),
        "(others)",
    ]


def test_calibration_shows_overconfidence():
    y = ["no"] * 40 + ["yes"] * 60
    ax = report.plot_calibration(y, np.tile([0.05, 0.95], (100, 1)), ["no", "yes"])
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), [[0.95, 0.6]])


def test_the_boundary_is_where_the_label_changes():
    X = np.random.default_rng(0).uniform(0, 10, (80, 2))
    y = X[:, 0] > X[:, 1]
    model = ff.PerceptronClassifier(random_state=0).fit(X, y)
    ax = report.plot_boundary(model, X, y)
    line = next(c for c in ax.collections if not getattr(c, "filled", True)).get_paths()[0]
    assert abs(model.decision_function(line.vertices)).max() < 1e-9
    assert list(report.plot_mistakes(model).lines[0].get_ydata()) == list(model.mistakes_)
    bars = report.plot_weights(model, X).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(model.coef_[0] * X.std(0))


def test_two_hidden_units_are_drawn_as_they_are():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    model = ff.ShallowClassifier(2, random_state=0).fit(X, y)
    dots, line = report.plot_hidden_space(model, X, y).collections
    assert sorted(dots.get_offsets().tolist()) == sorted(model.transform(X).tolist())
    logits = model.module_.linear(torch.from_numpy(line.get_paths()[0].vertices))
    assert logits.abs().max() < 1e-9


def test_a_kans_edges_are_named():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (200, 3)), columns=["u", "v", "idle"])
    y = (np.sin(3 * X["u"]) + X["v"] ** 2).rename("f")
    model = ff.KANRegressor((), grid=10, random_state=0).fit(X, y)
    assert texts(report.plot_kan(model, X, named=True)) == ["sin", "x^2", "u", "v", "f"]


def test_a_frame_names_the_inputs_of_a_kan_module():
    kan = ff.nn.KAN([3, 1], columns=[0, 2], generator=torch.Generator().manual_seed(0))
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (50, 3)), columns=["u", "idle", "v"])
    assert texts(report.plot_kan(kan, X)) == ["u", "v", "y"]
    assert texts(report.plot_kan(kan, X.to_numpy(copy=True))) == ["x0", "x2", "y"]


def test_a_wide_kan_module_shows_its_strongest_edges():
    generator = torch.Generator().manual_seed(0)
    kan = ff.nn.KAN([30, (8, 2), 3], generator=generator)
    ax = report.plot_kan(kan, torch.rand(50, 30, generator=generator))
    assert sum(len(line.get_xdata()) > 2 for line in ax.lines) == 10 + 5


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda m, X, y: report.plot_kan(m, X), "needs a KAN"),
        (lambda m, X, y: report.plot_hidden_space(m, X, y), "needs a shallow network"),
        (lambda m, X, y: report.plot_weights(m), "needs a perceptron"),
        (lambda m, X, y: report.plot_boundary(m, X, y), "model of 2 column"),
        (lambda m, X, y: report.plot_predictions(y, y[1:]), "one value for each row"),
        (lambda m, X, y: report.plot_importance(ff.RBFRegressor(), X), "not fitted"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(fitted, plot, message):
    with pytest.raises(ValueError, match=message):
        plot(*fitted)


@settings(max_examples=25)
@given(st.text(r"$\{}^_ a", max_size=30))
def test_no_name_is_read_as_mathematics(name):
    figure = Figure((1, 1))
    text = figure.text(0, 0, plain(name, 99))
    assert text._preprocess_math(text.get_text()) == (name, False)
    figure.savefig(io.BytesIO(), format="svg")


def test_plots_draw_on_the_given_axis_and_leave_pyplot_alone(fitted):
    ax = Figure().add_subplot()
    assert report.plot_learning_curve(fitted[0], ax=ax) is ax
    assert ax.lines
    assert report.plot_residuals([1, 2], [2, 1]).figure._repr_png_().startswith(b"\x89PNG")
    assert (
        "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()
    )
