import signal

import numpy as np
import pandas as pd
import pytest

import feedfwd as ff


@pytest.fixture
def pipes(tmp_path):
    flow, heat, idle = np.random.default_rng(0).uniform(1, 9, (3, 60))
    frame = pd.DataFrame(
        {"flow (m3/s)": flow, "温度": heat, "idle": idle, "loss": 1.37 * flow**2 / heat}
    )
    frame.assign(site=np.arange(60) % 6).to_csv(tmp_path / "pipes.csv", index=False)
    return tmp_path / "pipes.csv"


def test_prints_the_front_and_saves_the_formula(run, pipes, tmp_path):
    status, out, _ = run("formula", pipes, "--target", "loss", "--output", tmp_path / "m.ffwd")
    assert status == 0
    assert "loss = 1.37*`flow (m3/s)`**2/温度\nExact" in out
    assert sum(line.startswith("*") for line in out.splitlines()) == 1
    assert ff.load(tmp_path / "m.ffwd").best_.columns == ["flow (m3/s)", "温度"]


def test_ctrl_c_saves_the_best_formula_beside_the_output(run, pipes, tmp_path, monkeypatch):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)
        return []

    monkeypatch.setattr("feedfwd.symbolic.linear.sparse_product", interrupt)
    (tmp_path / "m.ffwd").write_text("the last good model")
    status, out, _ = run("formula", pipes, "-t", "site", "-o", tmp_path / "m.ffwd")
    assert status == 130
    assert f"Saved the best formula so far as {tmp_path / 'm.interrupted.ffwd'}" in out
    assert ff.load(tmp_path / "m.interrupted.ffwd").stop_reason_ == "interrupted"
    assert (tmp_path / "m.ffwd").read_text() == "the last good model"


@pytest.mark.parametrize(
    ("notation", "expected"),
    [("latex", r"\text{flow (m3/s)}^{2}"), ("python", "def formula(flow_m3_s, 温度):")],
)
def test_other_notations(run, pipes, notation, expected):
    _, out, _ = run("formula", pipes, "-t", "loss", "--notation", notation, "--group", "site")
    assert expected in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "classification"], "a formula predicts numbers"),
        (["--target", "idle"], "a formula has one target"),
        (["--jobs", "0"], "--jobs must be a number of workers"),
        (["--time-limit", "0"], "time_limit must be a positive number"),
    ],
)
def test_refusals_are_one_line(run, pipes, flags, message):
    status, _, error = run("formula", pipes, "--target", "loss", *flags)
    assert status == 1
    assert message in error
