"""Every family works in threads, in other processes, and where nothing can be written."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import every_job
import numpy as np
import pytest
import torch
from every_estimator import ESTIMATORS, numbers
from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import feedfwd as ff


def make_read_only(folder):
    """Root ignores permissions, so a file also stands wherever a cache folder would be made."""
    for inner in [folder, *(path for path in folder.rglob("*") if path.is_dir())]:
        for name in ("__pycache__", ".cache", ".config", "Library"):
            (inner / name).touch()
        inner.chmod(0o555)


@pytest.mark.skipif(sys.platform != "linux", reason="forking beside torch is safe only on Linux")
def test_a_read_only_install_in_threads_and_in_a_forked_worker(tmp_path):
    """All in one process, which has to compile the kernels because it can cache none."""
    package = tmp_path / "feedfwd"
    shutil.copytree(Path(ff.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    make_read_only(tmp_path)
    files = set(tmp_path.rglob("*"))
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    settings |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path), "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, every_job.__file__]
    process = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, timeout=600)
    assert (process.returncode, process.stderr.decode()) == (0, "")
    assert set(tmp_path.rglob("*")) == files

    found = pickle.loads(process.stdout)
    assert Path(found["package"]).parent == package
    before, after = found["state"]
    assert before == after
    for name in every_job.JOBS:
        alone = found["alone"][name]
        assert np.ptp(alone) > 0, name
        np.testing.assert_array_equal(found["threads"][name], alone, name)
        np.testing.assert_array_equal(found["fork"][name], found["one thread"][name], name)


@pytest.fixture(scope="module")
def workers_of_one_thread():
    """This process has one too, so that all sum in the same order."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with parallel_config("loky", inner_max_num_threads=1):
        yield
    torch.set_num_threads(before)
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@pytest.mark.usefixtures("workers_of_one_thread")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_a_grid_search_in_two_processes(estimator):
    X, y = numbers(estimator, 100)
    halves = [(np.arange(50), np.arange(50, 100))]
    search = GridSearchCV(
        estimator, {"random_state": [0, 1]}, cv=halves, n_jobs=2, refit=False, error_score="raise"
    )
    expected = [
        clone(estimator).set_params(random_state=seed).fit(X[:50], y[:50]).score(X[50:], y[50:])
        for seed in (0, 1)
    ]
    assert search.fit(X, y).cv_results_["mean_test_score"] == pytest.approx(expected, abs=1e-6)
