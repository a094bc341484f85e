import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import feedfwd as ff
from feedfwd.estimators import mlp
from feedfwd.solvers import Monitor


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """A table in the working folder, and a small MLP in place of the default one."""
    random = np.random.default_rng(0)
    x, patient = random.uniform(-1, 1, 200), np.arange(200) // 10
    frame = pd.DataFrame({"x": x, "patient": patient, "day": np.arange(200), "y": 3 * x})
    frame = frame.assign(kind=np.where(x > 0, "high", "low"), w=1 + patient % 2)
    frame.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    choose = mlp.choose_settings
    small = {"hidden": (16,), "members": 2, "steps": 60, "learning_rate": 0.03}
    monkeypatch.setattr(
        mlp, "choose_settings", lambda p, given, size: choose(p, given | small, size)
    )
    return frame


def figure(name, output):
    return [float(n) for n in re.search(rf"{name} (\S+) .*: (\S+)\)", output).groups()]


def test_the_main_job(run, table):
    status, output, errors = run("fit", "t.csv", "--target", "kind", "--output", "m.ffwd")
    assert (status, errors) == (0, "")
    assert "classification of kind, 2 classes" in output
    ours, trivial = figure("accuracy", output)
    assert ours > 0.9 > trivial + 0.2
    assert ff.load("m.ffwd").encoding_.columns[0].count == 200
    assert run("predict", "m.ffwd", "t.csv", "--output", "p.csv")[0] == 0
    assert (pd.read_csv("p.csv")["prediction"] == table["kind"]).mean() > 0.95


@pytest.mark.parametrize(
    ("flags", "said", "columns"),
    [
        ("-t y --features x", "regression of y", ["x"]),
        ("-t y -t day --features x", "day R2", ["x"]),
        ("-t w --features x --task regression", "regression of w", ["x"]),
        ("-t y --ignore kind --ignore day --group patient --weight w", "unseen patient", ["x"]),
        ("-t y --features x --time day", "40 latest", ["x"]),
    ],
)
def test_flags_choose_the_columns_and_the_split(run, flags, said, columns):
    status, output, _ = run("fit", "t.csv", *flags.split())
    assert status == 0
    assert said in output
    assert ff.load("model.ffwd").encoding_.names == columns


def test_numbers_can_be_categories(run):
    run("fit", "t.csv", "-t", "y", "--features", "patient", "--categorical", "patient")
    assert len(ff.load("model.ffwd").encoding_.columns[0].levels) == 20


def test_repeated_rows_do_not_flatter_the_score(run):
    random = np.random.default_rng(0)
    noise = pd.DataFrame({"x": [f"k{i}" for i in range(100)], "y": random.normal(size=100)})
    pd.concat([noise] * 5).to_csv("t.csv", index=False)
    assert figure("R2", run("fit", "t.csv", "-t", "y")[1])[0] < 0.1


def test_rows_without_a_target_are_counted(run, table):
    table.assign(w=table["w"].where(table["day"] >= 7)).to_csv("t.csv", index=False)
    assert "left out 7 rows without a target" in run("fit", "t.csv", "-t", "w")[1]
    assert repr(ff.load("model.ffwd").classes_.tolist()) == "[1, 2]"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-t knid", "the nearest name is 'kind'"),
        ("-t y --features y", "no other role"),
        ("-t y --weight x", "t.csv: column 'x' must hold a weight of zero or more"),
        ("-t kind --task regression", "t.csv: column 'kind' must hold numbers, but row 2"),
        ("-t y --time kind", "dates or numbers"),
        ("-t y --time day --group patient", "not by both"),
        ("-t y --output t.csv", "must not replace an input"),
        ("-t y --output nowhere/m.ffwd", "cannot write"),
        ("-t y --model forest", "forest"),
        ("", "--target"),
    ],
)
def test_an_error_is_one_line(run, tmp_path, flags, said):
    status, _, errors = run("fit", "t.csv", *flags.split())
    assert status != 0
    assert said in errors
    assert errors.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_ctrl_c_saves_under_another_name(run, tmp_path, monkeypatch):
    report = Monitor.report

    def press_ctrl_c(monitor, progress):
        if progress.step >= 30:
            signal.raise_signal(signal.SIGINT)
        return report(monitor, progress)

    monkeypatch.setattr(Monitor, "report", press_ctrl_c)
    (tmp_path / "model.ffwd").write_text("earlier")
    status, output, _ = run("fit", "t.csv", "-t", "y")
    assert status == 130
    assert "model.interrupted.ffwd" in output
    assert (tmp_path / "model.ffwd").read_text() == "earlier"
    assert ff.load("model.interrupted.ffwd").stop_reason_ == "interrupted"


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from feedfwd.cli import main; main(['--help']);"
        "sys.exit(bool({'torch', 'pandas', 'numpy'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"predict" in result.stdout
