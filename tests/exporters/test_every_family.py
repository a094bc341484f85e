"""Every family through every output, against the estimator itself."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_estimator import ESTIMATORS, mixed_table, numbers, outputs
from exported import assert_close, needs_compiler, run_c, run_onnx, session
from sklearn.base import clone, is_classifier

import feedfwd as ff

pytestmark = pytest.mark.filterwarnings("ignore:.*far outside the training range")

ODD_NAME = '*/ x"'
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


@cache
def fitted_on_table(estimator):
    """A model, and new rows with gaps, an unseen category and values beyond its range."""
    X, y = mixed_table(estimator)
    new = mixed_table(estimator, rows=60, seed=1)[0].astype({"fresh": float})
    new.loc[:9, "colour"] = "purple"
    new.loc[10:14, "colour"] = "RED"
    new.loc[5:24, "size"] *= 30
    new.loc[20:29, "picked"] -= pd.Timedelta(days=60 * 365)
    if not isinstance(estimator, ff.FormulaRegressor):  # which refuses a gap in what it uses
        new.loc[30:34, ["size", "fresh", "picked"]] = np.nan
    X, new = (table.rename(columns={"size": ODD_NAME}) for table in (X, new))
    with warnings.catch_warnings(action="ignore", category=ff.NoShortFormulaWarning):
        return clone(estimator).fit(X, y), new


@every_estimator
def test_onnx_matches_the_model(estimator, tmp_path):
    model, X = fitted_on_table(estimator)
    ff.export(model, tmp_path / "model.onnx")
    assert [column.name for column in session(tmp_path / "model.onnx").get_inputs()] == list(X)
    values, *labels = run_onnx(tmp_path / "model.onnx", X)
    assert values.shape == outputs(model, X).shape
    assert_close(values, outputs(model, X))
    assert [list(found) for found in labels] == [list(model.predict(X))] * is_classifier(model)


@needs_compiler
@every_estimator
def test_c_matches_the_model(estimator, tmp_path):
    model, X = fitted_on_table(estimator)
    ff.export(model, tmp_path / "model.c")
    expected = outputs(model, X).reshape(len(X), -1)
    assert_close(run_c(tmp_path / "model.c", model.encoding_.read(X), expected.shape[1]), expected)


@needs_compiler
@every_estimator
def test_float32_loses_what_it_reports(estimator, tmp_path):
    model, X = fitted_on_table(estimator)
    with warnings.catch_warnings(action="ignore", category=ff.PrecisionWarning):
        written = ff.export(model, tmp_path / "model.c", precision="float32", X=X)
        ff.export(model, tmp_path / "model.onnx", precision="float32")
    expected = outputs(model, X).reshape(len(X), -1)
    in_c = run_c(tmp_path / "model.c", model.encoding_.read(X), expected.shape[1], "-Os")
    in_onnx = run_onnx(tmp_path / "model.onnx", X)[0].reshape(expected.shape)
    for found in (in_c, in_onnx):
        assert 0.05 < np.abs(found - expected).max() / written.accuracy.error < 20


@every_estimator
def test_an_array_is_one_input(estimator, tmp_path):
    X, y = numbers(estimator)
    model = clone(estimator).fit(X, y)
    model.save(tmp_path / "model.ffwd")
    ff.export(ff.load(tmp_path / "model.ffwd"), tmp_path / "model.onnx")
    assert_close(run_onnx(tmp_path / "model.onnx", 3 * X)[0], outputs(model, 3 * X))
    assert len(run_onnx(tmp_path / "model.onnx", X[:0])[0]) == 0
