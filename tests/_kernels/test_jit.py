import threading
from functools import partial

import pytest
import torch

from feedfwd._kernels import jit


@pytest.fixture(params=["our pool", "torch's threads", "after a fork"])
def split(request, monkeypatch):
    if request.param == "after a fork":
        monkeypatch.setattr(jit, "_IMPORTING_PROCESS", -1)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield partial(jit.split_over_threads, amid_torch=request.param != "our pool")
    torch.set_num_threads(before)


@pytest.mark.parametrize(("min_share", "n_slices"), [(1, 3), (50, 2), (60, 1)])
def test_every_item_runs_once_and_results_keep_their_order(split, min_share, n_slices):
    threads = set()

    def task(start, stop):
        threads.add(threading.get_ident())
        return range(start, stop)

    slices = split(task, 100, min_share=min_share)
    assert [item for items in slices for item in items] == list(range(100))
    assert len(slices) == n_slices
    assert (len(threads) > 1) == (n_slices > 1)


def test_an_error_in_another_thread_reaches_the_caller(split):
    def task(start, stop):
        if stop == 100:
            raise MemoryError

    with pytest.raises(MemoryError):
        split(task, 100, min_share=1)
