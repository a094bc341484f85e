import re
import sys

import numpy as np
import pandas as pd
import pytest
from exported import assert_close, run_onnx

import feedfwd as ff


@pytest.fixture
def table(tmp_path, monkeypatch):
    """In the current folder: data.csv, and model.ffwd fitted on it."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 100).round(2)
    share = [f"{value}%" for value in random.integers(1, 99, 100)]
    columns = {"x": np.where(np.arange(100) % 9, x, -999), "share": share, "y": np.log(x)}
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    X = ff.read_table("data.csv", missing=["-999"], percent="fraction")
    y = X.pop("y")
    ff.ShallowRegressor(3, n_init=1, max_iter=5, random_state=0).fit(X, y).save("model.ffwd")
    return X


def test_onnx(table, run):
    status, output, _ = run("export", "model.ffwd", "model.onnx")
    assert status == 0
    assert re.fullmatch(r"Wrote model.onnx: float64, \d+ bytes of weights\n", output)
    assert_close(run_onnx("model.onnx", table)[0], ff.load("model.ffwd").predict(table))


def test_float32_reports_the_accuracy_lost(table, run):
    _, output, _ = run("export", "model.ffwd", "model.c", "--precision", "float32")
    assert "Wrote model.c and model.h: float32" in output
    assert "Accuracy lost: on 1,000 rows drawn" in output
    _, output, _ = run("export", "model.ffwd", "model.c", "--precision=float32", "--table=data.csv")
    assert "Accuracy lost: on 100 given rows" in output


def test_the_header_says_how_the_table_was_read(table, run, tmp_path):
    run("export", "model.ffwd", "model.c")
    header = (tmp_path / "model.h").read_text()
    assert "12% is 0.12" in header
    assert "-999" in header


@pytest.mark.parametrize(
    ("output", "reason"),
    [("model.ffwd", "replace an input"), ("model.txt", ".onnx or .c"), ("no/m.c", "cannot write")],
)
def test_a_bad_output_is_one_line(table, run, output, reason):
    status, _, error = run("export", "model.ffwd", output)
    assert (status, error.count("\n")) == (1, 1)
    assert reason in error


def test_without_onnx_the_extra_is_named(table, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in run("export", "model.ffwd", "model.onnx")[2]
    assert run("export", "model.ffwd", "model.c")[0] == 0
