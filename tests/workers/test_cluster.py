"""`compare`, the formula search and their commands, on a real Dask cluster."""

import os
import signal
import socket
import sys
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import feedfwd as ff

pytest.importorskip("distributed")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(1, 3, (60, 2)), columns=["a", "b"])
Y = X.a * X.b + RANDOM.normal(0, 0.05, 60)


@pytest.fixture
def table(tmp_path):
    X.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def tasks_run(client):
    return Counter(client.run(lambda dask_worker: dask_worker.state.executed_count))


def test_two_workers_compare_as_one_does(on_dask):
    options = {"families": {"small": ff.ShallowRegressor(2, n_init=1, max_iter=10)}}
    before = tasks_run(on_dask)
    spread = ff.compare(X, Y, time_limit=None, **options)
    work = tasks_run(on_dask) - before
    assert (len(work), work.total()) == (2, 3 * 5 + 1)
    alone = ff.compare(X, Y, time_limit=None, n_jobs=1, **options)
    assert spread.design == alone.design
    pd.testing.assert_series_equal(spread.table["RMSE"], alone.table["RMSE"], rtol=1e-3)
    np.testing.assert_allclose(spread.best_model.predict(X), alone.best_model.predict(X), 1e-3)


def test_two_workers_find_the_formula_that_one_does(on_dask):
    options = {"max_iter": 24, "time_limit": None, "random_state": 0}
    y = X.a + np.random.default_rng(1).normal(size=len(X))  # so loud that the search goes on
    before, steps = tasks_run(on_dask), []

    def wait_for_warm_workers(progress):
        steps.append(progress.step)
        while progress.step == 6 and (tasks_run(on_dask) - before).total() < 2:
            time.sleep(0.05)

    spread = ff.FormulaRegressor(**options).fit(X, y, callback=wait_for_warm_workers)
    work = tasks_run(on_dask) - before
    assert len(work) == 2
    assert min(work.values()) >= 2  # one to warm up, then epochs
    alone = ff.FormulaRegressor(n_jobs=1, **options).fit(X, y)
    assert [member.tree for member in spread.front_] == [member.tree for member in alone.front_]
    np.testing.assert_array_equal(spread.history_["loss"], alone.history_["loss"])
    assert sorted(steps) == steps
    assert set(steps) == set(range(1, alone.n_iter_ + 1))


def test_a_killed_worker_ends_the_command_with_one_line(run, cluster, table):
    address, process = cluster.run(os.getpid).popitem()

    def kill_once_busy():
        while not cluster.processing()[address]:
            time.sleep(0.01)
        os.kill(process, signal.SIGKILL)

    killer = threading.Thread(target=kill_once_busy, daemon=True)
    killer.start()
    flags = "--scheduler", cluster.scheduler.address, "--time-limit", 600
    status, out, errors = run("compare", table, "-t", "y", *flags, "-o", table.with_name("m.ffwd"))
    killer.join()
    assert status == 1
    assert f"Error: the Dask worker at {address} died, perhaps for lack of memory\n" in errors
    assert "RMSE" not in out
    assert not table.with_name("m.ffwd").exists()


@pytest.mark.parametrize(("command", "listens"), [("compare", False), ("formula", True)])
def test_a_closed_or_silent_port_is_one_line(run, table, command, listens, monkeypatch):
    monkeypatch.setattr("feedfwd.cli._workers._CONNECT_SECONDS", 0.2)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        result = run(command, table, "-t", "y", "--scheduler", address)
    assert result == (1, "", f"Error: no Dask scheduler answers at {address}\n")


def test_a_workers_address_is_one_line(run, cluster, table):
    status, _, errors = run("formula", table, "-t", "y", "--scheduler", min(cluster.nthreads()))
    assert (status, errors.count("\n")) == (1, 1)
    assert errors.endswith("is a Worker\n")


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", "nonsense://127.0.0.1:1"])
def test_a_malformed_address_is_one_line(run, table, address):
    result = run("formula", table, "-t", "y", "--scheduler", address)
    assert result == (1, "", f"Error: --scheduler must be like tcp://HOST:PORT, got {address!r}\n")


def test_a_missing_dask_is_one_line(run, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("formula", table, "-t", "y", "--scheduler", "unused")
    assert result == (1, "", "Error: --scheduler needs Dask: pip install 'dask[distributed]'\n")
