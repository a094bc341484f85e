import numpy as np
import pandas as pd
import pytest
import torch
from exported import assert_close, needs_compiler, run_c, run_onnx
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import feedfwd as ff

X = np.random.default_rng(0).uniform(-1, 1, (80, 2))


@needs_compiler
@pytest.mark.parametrize(
    "estimator",
    [
        ff.ShallowClassifier(2, n_init=1, max_iter=3, random_state=0),
        ff.PerceptronClassifier(random_state=0),
    ],
    ids=["shallow", "perceptron"],
)
def test_float32_keeps_the_seconds_of_a_timestamp(estimator, tmp_path):
    times = 1.7e9 + 30 * X
    model = estimator.fit(times, X[:, 0] > 0)
    expected = model.as_module()(torch.tensor(times)).detach().numpy()
    written = ff.export(model, tmp_path / "model.c", precision="float32")
    ff.export(model, tmp_path / "model.onnx", precision="float32")
    assert written.accuracy.relative_error < 1e-4
    assert_close(run_c(tmp_path / "model.c", times, expected.shape[1]), expected, 1e-4)
    assert_close(run_onnx(tmp_path / "model.onnx", times)[0], expected, 1e-4)


def test_float32_halves_the_weights_and_warns_where_they_cancel(tmp_path):
    model = ff.RBFRegressor(kernel="gaussian", random_state=0).fit(X, np.sin(X).prod(1))
    full = ff.export(model, tmp_path / "model.c", X=X)
    with pytest.warns(ff.PrecisionWarning, match="float32 is too coarse"):
        half = ff.export(model, tmp_path / "model.c", precision="float32")
    assert full.accuracy.relative_error < 1e-6
    assert half.weight_bytes == pytest.approx(full.weight_bytes / 2, rel=0.05)
    assert f"{half.accuracy.error:.2g}" in (tmp_path / "model.h").read_text()


def test_a_formula_gives_nan_where_predict_refuses(tmp_path):
    model = ff.FormulaRegressor(max_iter=1, random_state=0).fit(X + 2, np.log(X[:, 0] + 2))
    ff.export(model, tmp_path / "model.onnx")
    rows = np.array([[np.e, np.nan], [np.nan, 2], [-1, 2]])
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", rows)[0], [1, np.nan, np.nan])


@pytest.mark.parametrize("name", ["model.onnx", "model.c"])
def test_what_cannot_be_exported_is_refused_with_the_reason(name, tmp_path):
    reviews = pd.DataFrame({"review": [f"this was film number {i}" for i in range(40)]})
    wide = sparse.eye_array(4, 70_000, format="csr")
    for model, error, reason in [
        (ff.PerceptronClassifier().fit(reviews, [0, 1] * 20), ValueError, "free text.*'review'"),
        (ff.PerceptronClassifier().fit(wide, [0, 1] * 2), ValueError, "at most 65,536 columns"),
        (ff.MLPRegressor(), NotFittedError, "not fitted"),
        (Ridge().fit(X, X), TypeError, "got Ridge"),
    ]:
        with pytest.raises(error, match=reason):
            ff.export(model, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_bad_options_are_refused(tmp_path):
    model = ff.PerceptronClassifier().fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match=r"\.onnx or \.c, got 'model\.h'"):
        ff.export(model, tmp_path / "model.h")
    with pytest.raises(ValueError, match="got 'int8'"):
        ff.export(model, tmp_path / "model.c", precision="int8")
