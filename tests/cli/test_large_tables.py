import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import feedfwd as ff
from feedfwd.cli import _scoring
from feedfwd.cli._training import ColumnOptions, read_training_table
from feedfwd.estimators import mlp
from feedfwd.tables.reading import _scan

IN_BATCHES = "going through it in batches"
pytestmark = pytest.mark.usefixtures("small_memory")


def rows(n, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n)).round(3)
    y = (x - z + 0.3 * random.normal(size=n)).round(3)
    frame = pd.DataFrame({"x": x, "z": z, "y": y, "grade": np.digitize(y, [-1, 0, 1])})
    return frame.assign(patient=np.arange(n) // 50, day=np.arange(n) // 7)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """A table sorted by its class in the working folder, and a small MLP."""
    monkeypatch.chdir(tmp_path)
    (frame := rows(12_000, 0).sort_values("grade", kind="stable")).to_csv("t.csv", index=False)
    choose, small = mlp.choose_settings, {"hidden": (16,), "members": 2, "steps": 150}
    monkeypatch.setattr(mlp, "choose_settings", lambda p, given, n: choose(p, given | small, n))
    return frame


@pytest.mark.parametrize(
    ("model", "target"), [("mlp", "grade"), ("mlp", "y"), ("perceptron", "grade")]
)
def test_a_sorted_file_trains_as_well_as_in_memory(run, monkeypatch, tmp_path, model, target):
    command = ["fit", "t.csv", "-t", target, "--model", model, "--features", "x", "--features", "z"]
    status, output, _ = run(*command, "-o", "parts.ffwd")
    assert status == 0
    assert IN_BATCHES in output
    assert "on 12,000 rows" in output
    monkeypatch.setattr(_scan, "LARGE", 10**9)
    assert IN_BATCHES not in run(*command, "-o", "whole.ffwd", "--no-score")[1]
    assert len(list(tmp_path.iterdir())) == 3

    test = rows(20_000, 1)
    ours, whole = (ff.load(f"{n}.ffwd").score(test, test[target]) for n in ("parts", "whole"))
    assert 1 - ours < 1.04 * (1 - whole)
    assert float(re.search(r"(?:R2|accuracy) (\S+)", output)[1]) == pytest.approx(ours, abs=0.05)


def test_a_decimal_in_the_last_row_makes_it_regression(run, table):
    grades = table["grade"].astype(object)
    grades.iloc[-1] = 2.5
    table.assign(grade=grades).to_csv("t.csv", index=False)
    output = run("fit", "t.csv", "-t", "grade", "--no-score")[1]
    assert IN_BATCHES in output
    assert "Task: regression of grade" in output


def test_rows_are_left_out_as_in_memory(run, table):
    grades = table["grade"].where(table["day"] % 10 > 0)
    table.assign(grade=grades, w=table["patient"] % 2).to_csv("t.csv", index=False)
    output = run("fit", "t.csv", "-t", "grade", "--weight", "w", "--no-score")[1]
    kept = int((grades.notna() & (table["patient"] % 2 > 0)).sum())
    assert f"left out {grades.isna().sum():,} rows without a target" in output
    assert f"on {kept:,} rows" in output
    model = ff.load("model.ffwd")
    assert repr(model.classes_.tolist()) == "[0, 1, 2, 3]"
    assert model.encoding_.columns[0].count == kept


@pytest.mark.parametrize("role", [{}, {"group": "patient"}, {"time": "day"}])
def test_the_scored_rows_do_not_leak_from_other_parts(table, tmp_path, role):
    pd.concat([table] * 2).to_csv("t.csv", index=False)
    columns = ColumnOptions(target=("y",), **role)
    parts = read_training_table(tmp_path / "t.csv", columns, None, task=None, whole=False)
    train, test, _ = _scoring.hold_out(parts, 0)
    assert len(train) > 3
    X = pd.concat([part.X for part in train])
    assert len(X) > len(table)
    assert X.merge(test.X).empty
    if "group" in role:
        assert not pd.concat([part.groups for part in train]).isin(test.groups).any()
    if "time" in role:
        assert X["day"].max() < test.times.min()


def test_a_score_from_a_sample_says_so(run, monkeypatch):
    monkeypatch.setattr(_scoring, "_MOST_LEARNED_ROWS", 4000)
    assert "learned from about 4,000 rows" in run("fit", "t.csv", "-t", "y")[1]


def test_other_families_read_the_table_whole(run):
    status, output, _ = run("fit", "t.csv", "-t", "y", "--model", "rbf", "--time-limit", 1)
    assert status == 0
    assert IN_BATCHES not in output


@pytest.mark.parametrize("output", ["p.csv", "p.tsv.gz", "p.parquet"])
def test_predictions_in_batches_equal_those_in_memory(run, table, monkeypatch, output):
    ff.PerceptronClassifier(random_state=0).fit(table[["x", "z"]], table["grade"]).save("m.ffwd")
    table.loc[table.index[[5000, 11_000]], "x"] = 99
    table.to_csv("t.csv", index=False)
    said = run("predict", "m.ffwd", "t.csv", "-o", output, "--keep", "day")[1]
    assert IN_BATCHES in said
    assert "2 rows far outside the training range, in x; the first is row 5002" in said
    monkeypatch.setattr(_scan, "LARGE", 10**9)
    run("predict", "m.ffwd", "t.csv", "-o", f"whole-{output}", "--keep", "day")
    ours = ff.read_table(output)
    assert len(ours) == len(table)
    assert_frame_equal(ours, ff.read_table(f"whole-{output}"), rtol=1e-12)


def test_a_bad_last_row_leaves_the_earlier_predictions(run, table, tmp_path):
    ff.PerceptronClassifier(random_state=0).fit(table[["x", "z"]], table["grade"]).save("m.ffwd")
    with (tmp_path / "t.csv").open("a") as file:
        file.write("1,heavy,1,1,1,1\n")
    (tmp_path / "p.csv").write_text("earlier")
    status, _, errors = run("predict", "m.ffwd", "t.csv", "-o", "p.csv")
    assert status == 1
    assert "t.csv: row 12002, column 'z' must be a number" in errors
    assert (tmp_path / "p.csv").read_text() == "earlier"


def test_a_long_pipe_goes_through_a_temporary_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr("feedfwd.tables.reading._opening._PIPE_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "t.csv").read_bytes()))
    )
    assert "on 12,000 rows" in run("fit", "-", "-t", "grade", "--model", "perceptron")[1]
