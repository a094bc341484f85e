import json

import numpy as np
import pandas as pd
import pytest
from exported import assert_close, run_onnx, session

import feedfwd as ff


def perceptron(X, y):
    return ff.PerceptronClassifier(max_iter=5, random_state=0).fit(X, y)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_categories_match_as_loosely_as_in_predict(path):
    levels = ["Yes", "no", "NO", "007", "12", "none", None]
    model = perceptron(pd.DataFrame({"answer": levels * 9}), np.arange(63) % 7)
    ff.export(model, path)
    cells = [*levels, "yes", "YES", " Yes", "No", 7, 7.0, "7", 12, "12.0", "NONE", np.nan, pd.NA, 8]
    X = pd.DataFrame({"answer": pd.Series(cells, dtype=object)})
    assert_close(run_onnx(path, X)[0], model.decision_function(X))


def test_a_level_that_looks_like_a_gap_is_a_level(path):
    X = pd.DataFrame({"grade": ["None", "", "some", np.nan] * 9})
    model = perceptron(X, np.arange(36) % 4)
    ff.export(model, path)
    assert_close(run_onnx(path, X)[0], model.decision_function(X))
    assert session(path).get_modelmeta().custom_metadata_map["categories"] == json.dumps(
        {"grade": ["", "None", "some"]}
    )


@pytest.mark.parametrize("classes", [[3, 7], [False, True], [0.5, 1.5], ["猫", "狗", "鱼"]])
def test_labels_keep_their_type(classes, path):
    X, y = np.tile(np.eye(len(classes)), (5, 1)), classes * 5
    ff.export(perceptron(X, y), path)
    labels = run_onnx(path, X)[1].tolist()
    assert (labels, type(labels[0])) == (y, type(y[0]))


def test_columns_may_have_any_name(path):
    names = ["t0", "t3", "scores", "label", "label_", "n_rows", "温度", "a b/c"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)
    model = perceptron(X, X["t0"] > 0)
    ff.export(model, path)
    assert [output.name for output in session(path).get_outputs()] == ["scores_", "label__"]
    assert_close(run_onnx(path, X)[0], model.decision_function(X))
    with pytest.raises(ValueError, match="column 1 has none"):
        ff.export(perceptron(X.rename(columns={"t3": ""}), X["t0"] > 0), path)


def test_unread_text_is_an_input_and_several_targets_are_columns(path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"note": [f"this is row {i}" for i in range(50)], "x": random.normal(size=50)})
    y = pd.DataFrame({"small": 1e-9 * X["x"], "large": 1e12 + X["x"]})
    model = ff.ShallowRegressor(2, n_init=1, max_iter=5, random_state=0).fit(X, y)
    ff.export(model, path)
    assert [column.name for column in session(path).get_inputs()] == ["note", "x"]
    np.testing.assert_allclose(run_onnx(path, X)[0], model.predict(X), rtol=1e-12)
