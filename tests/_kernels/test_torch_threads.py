import threading

import pytest
import torch

from feedfwd._kernels import torch_threads
from feedfwd._kernels.torch_threads import split_over_torch_threads


@pytest.fixture(params=["torch's threads", "after a fork"], autouse=True)
def three_threads(request, monkeypatch):
    if request.param == "after a fork":
        monkeypatch.setattr(torch_threads, "_IMPORTING_PROCESS", -1)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("min_share", "n_slices"), [(1, 3), (50, 2), (60, 1)])
def test_every_item_runs_once(min_share, n_slices):
    slices, threads = [], set()

    def task(start, stop):
        slices.append(range(start, stop))
        threads.add(threading.get_ident())

    split_over_torch_threads(task, 100, min_share=min_share)
    assert sorted(item for items in slices for item in items) == list(range(100))
    assert len(slices) == n_slices
    assert (len(threads) > 1) == (n_slices > 1)


def test_an_error_in_another_thread_reaches_the_caller():
    def task(start, stop):
        if stop == 100:
            raise MemoryError

    with pytest.raises(MemoryError):
        split_over_torch_threads(task, 100, min_share=1)
