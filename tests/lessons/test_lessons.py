"""Each lesson shows its finding, with errors no higher than the textbook listings'."""

import io

import numpy as np
import pytest
from sklearn.svm import SVC

from feedfwd import lessons


def shown(lesson):
    """The lesson, once it has been printed and drawn."""
    assert lesson.title in str(lesson)
    figure = lesson.figure()
    figure.savefig(io.BytesIO(), dpi=30)
    assert [ax.get_title("left") for ax in figure.axes] == list(lesson.panels)
    return lesson


def test_the_mlp_beats_a_line_and_depth_beats_width():
    results = shown(lessons.mlp()).results
    errors, sizes = results["test MSE"], results["parameters"]
    assert errors["Deep"] < 0.033
    assert errors["Deep"] < errors["Wide"] < 0.1 * errors["Linear"]
    assert sizes["Wide"] == pytest.approx(sizes["Deep"], rel=0.01)


def test_the_perceptron_learns_and_and_or_but_never_xor():
    lesson = shown(lessons.perceptron())
    assert lesson.facts["converged"] == {"AND": True, "OR": True, "XOR": False}
    assert lesson.results.iloc[:2, :3].to_numpy().tolist() == [[3, 2, -4], [2, 2, -1]]
    assert lesson.results.loc["XOR", ["epochs", "mistakes in the last"]].tolist() == [20, 4]


def test_random_units_let_the_perceptron_learn_xor():
    first, second = (lessons.perceptron(hidden=40, seed=seed) for seed in (0, 1))
    assert first.facts["converged"]["XOR"]
    assert "XOR is learned" in str(first)
    assert not first.results.equals(second.results)


def test_two_units_often_stall_and_four_rarely():
    lesson = shown(lessons.xor())
    two, four = lesson.results["solved"] / lesson.results["starts"]
    assert 0.4 <= two <= 0.85 < 0.9 <= four
    points, classes = lesson.facts["hidden coordinates"], [0, 1, 1, 0]
    assert SVC(kernel="linear", C=1e6).fit(points, classes).score(points, classes) == 1


def test_a_small_kan_beats_an_mlp_and_its_edges_are_a_sine_and_a_square():
    lesson = shown(lessons.kan())
    errors, sizes = lesson.results["test MSE"], lesson.results["parameters"]
    assert (sizes["KAN"], sizes["MLP"]) == (141, 1185)
    assert errors["KAN"] < 2.2e-5
    assert errors["Pruned KAN"] < errors["KAN"] < errors["MLP"] < 1.5e-4
    assert lesson.facts["widths"] == [2, 1, 1]
    assert lesson.facts["matches"] == pytest.approx({"sin(pi x0)": 1, "x1^2": 1}, abs=1e-4)


def test_both_rbf_fits_reach_the_noise_and_end_in_their_bias():
    results = shown(lessons.rbf()).results
    assert (results["training MSE"] < [0.0086, 0.0082]).all()
    assert (results["MSE from the sine"] < 0.003).all()
    np.testing.assert_allclose(results["output at x=10"], results["bias"], atol=1e-6)


def test_the_command_passes_its_options_on(run, tmp_path):
    picture = tmp_path / "gates.svg"
    status, output, _ = run("lesson", "perceptron", "--hidden", 9, "--seed", 3, "-o", picture)
    assert status == 0
    assert str(lessons.perceptron(hidden=9, seed=3)) in output
    assert "<svg" in picture.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cnn"], "perceptron"),
        (["xor", "--hidden", 0], "hidden must be from 1 to 64"),
        (["mlp", "--hidden", 10**6], "hidden must be from 1 to 256"),
        (["rbf", "--seed=-1"], "seed must be"),
        (["kan", "--output", "kan.txt"], "must end in one of"),
        (["kan", "--output", "missing/kan.png"], "cannot write"),
    ],
)
def test_the_command_refuses_before_any_work(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, output, errors = run("lesson", *arguments)
    assert status != 0
    assert message in errors
    assert (output, list(tmp_path.iterdir())) == ("", [])
