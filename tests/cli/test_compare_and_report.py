from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import feedfwd as ff


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    x = np.random.default_rng(0).uniform(-1, 1, 60)
    frame = pd.DataFrame({"温度": x, "site": np.arange(60) // 30, "y": np.sin(3 * x)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return frame


def test_compare_saves_a_model_that_report_explains(run):
    options = "--target", "y", "--group", "site", "--model", "rbf", "--time-limit", 600
    status, out, _ = run("compare", "t.csv", *options, "--output", "best.ffwd")
    assert status == 0
    assert "in whole groups of site in 2 splits" in out
    assert "The best is rbf" in out
    assert "Saved best.ffwd: rbf, trained on all 60 rows" in out

    status, out, _ = run("report", "best.ffwd", "t.csv")
    assert status == 0
    assert "Warning: These are the rows that the model was trained on" in out
    assert "60 rows of t.csv" in Path("report.html").read_text("utf-8")


def test_report_takes_new_rows_with_another_name_for_the_target(run, table):
    ff.RBFRegressor().fit(table[["温度"]], table["y"].to_numpy() + 2).save("m.ffwd")
    table.assign(truth=table["y"].where(table.index > 0)).to_csv("new.csv", index=False)
    status, out, _ = run("report", "m.ffwd", "new.csv", "-t", "truth", "-o", "page.html")
    assert status == 0
    assert "left out 1 row without a target" in out
    assert "RMSE 2 " in out
    assert "Warning" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare t.csv -t y -o t.csv", "must not replace an input"),
        ("compare t.csv -t y --time-limit nan", "must be a positive number"),
        ("report m.ffwd t.csv -o m.ffwd", "must be an .html file"),
        ("report m.ffwd t.csv", "m.ffwd"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, arguments, message):
    status, _, errors = run(*arguments.split())
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
