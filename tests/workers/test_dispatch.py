"""`Workers` alone. These tasks import no torch, so new workers are cheap."""

import os
import signal
import time

import joblib
import pytest

from feedfwd.workers.channel import WorkerError
from feedfwd.workers.dispatch import Workers

PATIENCE = 60


@pytest.fixture(params=["threading", "loky", "dask"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("on_dask")
        yield request.param
    else:
        with joblib.parallel_config(request.param, n_jobs=2):
            yield request.param


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_tasks_run_together_on_one_copy_for_each_worker(backend, tmp_path):
    def unpack():
        with (tmp_path / "arrivals").open("a") as log:
            print(os.getpid(), file=log)
        return Parcel()

    class Parcel:
        def __reduce__(self):
            return joblib.wrap_non_picklable_objects(unpack), ()

    def meet(key):
        def task(shared, is_abandoned):
            (tmp_path / str(key)).touch()
            while not ((tmp_path / str(key ^ 1)).exists() or is_abandoned()):
                time.sleep(0.01)
            return os.getpid()

        return task

    with Workers(None, name="test") as workers:
        workers.start(Parcel())
        processes = set()
        for pair in [(0, 1), (2, 3), (4, 5)]:
            for key in pair:
                workers.submit(key, meet(key))
            assert workers.n_free == 0
            ended = [workers.wait(PATIENCE) for _ in pair]
            assert {done.key for done in ended} == set(pair)
            processes |= {done.value for done in ended}
    if backend != "threading":
        arrivals = list(map(int, (tmp_path / "arrivals").read_text().split()))
        assert [arrivals.count(process) for process in processes] == [1, 1]


def test_what_a_task_raises_is_its_own(backend):
    with Workers(None, name="test") as workers:
        workers.start(0)
        workers.submit(0, lambda zero, _: 1 / zero)
        assert isinstance(workers.wait(PATIENCE).error, ZeroDivisionError)


def test_a_task_does_not_spread_its_own_work(backend):
    with Workers(None, name="test") as workers:
        workers.start(None)
        workers.submit(0, lambda *_: Workers(2, name="inner").is_spread)
        assert workers.wait(PATIENCE).value is False


def test_leaving_waits_for_no_task_and_stops_it(backend, tmp_path):
    def endless(folder, is_abandoned):
        (folder / "started").touch()
        while not is_abandoned():
            time.sleep(0.01)
        (folder / "stopped").touch()

    with Workers(None, name="test") as workers:
        workers.start(tmp_path)
        workers.submit(0, endless)
        wait_until((tmp_path / "started").exists)
        assert workers.wait(0.3) is None
    wait_until((tmp_path / "stopped").exists)


def test_a_process_that_is_killed_is_an_error():
    with Workers(2, name="test") as workers:
        workers.start(None)
        workers.submit(0, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        with pytest.raises(WorkerError, match="a worker died"):
            workers.wait(PATIENCE)


def test_a_task_that_a_worker_cannot_import_is_an_error(on_dask):
    class Foreign:
        def __reduce__(self):
            return __import__, ("only_on_the_client",)

    with Workers(None, name="test") as workers:
        workers.start(None)
        workers.submit(0, Foreign())
        with pytest.raises(WorkerError, match="could not run its task"):
            workers.wait(PATIENCE)


def test_a_cluster_may_shrink_but_not_to_nothing(spare_cluster):
    first, second = spare_cluster.nthreads()
    with (
        joblib.parallel_config("dask", client=spare_cluster),
        Workers(None, name="test") as workers,
    ):
        workers.start(5)
        spare_cluster.retire_workers([first], close_workers=True)
        assert workers.wait(0.6) is None
        workers.submit(0, lambda number, _: number)
        assert workers.wait(PATIENCE).value == 5
        spare_cluster.cluster.sync(
            spare_cluster.cluster.scheduler.remove_worker, second, expected=True, stimulus_id="test"
        )
        with pytest.raises(WorkerError, match="no workers left"):
            workers.wait(PATIENCE)


def test_n_jobs_caps_a_cluster(on_dask):
    counts = [Workers(n_jobs, name="test").count for n_jobs in (None, -1, 8, 1)]
    assert counts == [2, 2, 2, 1]
    assert not Workers(1, name="test").is_spread


def test_a_backend_that_cannot_serve_leaves_the_work_here():
    with (
        joblib.parallel_config("multiprocessing", n_jobs=2),
        pytest.warns(UserWarning, match="using one worker"),
    ):
        assert not Workers(None, name="test").is_spread


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_n_jobs_must_be_a_count(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be None or a whole number"):
        Workers(n_jobs, name="test")
