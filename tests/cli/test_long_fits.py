"""Fits in processes of their own, which are killed, resumed and shared between workers."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import feedfwd as ff

FIT = ["fit", "t.csv", "-t", "y", "--max-parameters", "1500", "--no-score"]
OFTEN = ["--checkpoint-every", "0.05"]
TORCHRUN = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
TWO_WORKERS = [*TORCHRUN, "--nproc-per-node", "2", "--max-restarts", "1", "-m", "feedfwd"]
CHECKPOINT = Path("model.ffwd.checkpoint")


def rows(n, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": x * z + 0.3 * random.normal(size=n)})


TEST = rows(5000, 1)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows(2000, 0).to_csv("t.csv", index=False)


@contextmanager
def started(*module_and_arguments):
    """A process with one thread, of which nothing is left running afterwards."""
    process = psutil.Popen(
        [sys.executable, "-m", *module_and_arguments],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    each.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def error(path):
    return np.sqrt(np.mean((ff.load(path).predict(TEST) - TEST["y"]) ** 2))


def test_a_killed_fit_resumes(run):
    with started("feedfwd", *FIT, *OFTEN) as process:
        wait_until(CHECKPOINT.exists, process)
        process.kill()
    assert not Path("model.ffwd").exists()
    status, output, _ = run(*FIT)
    assert status == 0
    assert f"Resuming from {CHECKPOINT}" in output
    assert not CHECKPOINT.exists()
    run(*FIT, "-o", "unbroken.ffwd")
    assert error("model.ffwd") == pytest.approx(error("unbroken.ffwd"), rel=1e-3)


def test_two_workers_lose_one_then_resume_and_reach_the_error_of_one(run):
    with started(*TWO_WORKERS, *FIT, *OFTEN) as process:
        wait_until(CHECKPOINT.exists, process)
        workers = {child.environ().get("RANK"): child for child in process.children()}
        process.suspend()  # torchrun would end the other worker before it can say anything
        workers["1"].kill()
        wait_until(lambda: workers["0"].status() == psutil.STATUS_ZOMBIE, process)
        assert not Path("model.ffwd").exists()
        process.resume()
        output, errors = process.communicate(timeout=200)
    assert "Error: another worker has died or cannot be reached; run the same command" in errors
    assert process.returncode == 0, errors
    assert output.count(f"Resuming from {CHECKPOINT}") == output.count("Saved model.ffwd") == 1
    run(*FIT, "-o", "alone.ffwd")
    assert error("model.ffwd") == pytest.approx(error("alone.ffwd"), rel=0.002)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["t.csv", "--model", "kan"], "only the mlp"), (["-"], "standard input")],
)
def test_what_workers_cannot_share_is_refused(run, monkeypatch, arguments, message):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    status, _, errors = run("fit", *arguments, "-t", "y")
    assert status == 1
    assert message in errors
