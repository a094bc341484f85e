from contextlib import contextmanager

import joblib
import pytest


@contextmanager
def two_workers():
    """A client of two processes with one thread each, on loopback. One that dies is replaced."""
    distributed = pytest.importorskip("distributed")
    # Even without a dashboard, the scheduler serves HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler
        ) as local,
        distributed.Client(local, set_as_default=False, timeout=10) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def cluster():
    with two_workers() as client:
        yield client


@pytest.fixture
def spare_cluster():
    """For a test that leaves it unusable."""
    with two_workers() as client:
        yield client


@pytest.fixture
def on_dask(cluster):
    cluster.wait_for_workers(2, timeout=60)
    with joblib.parallel_config(backend="dask", client=cluster):
        yield cluster
