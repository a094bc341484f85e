"""How numba kernels are compiled and spread over threads.

numba's own `parallel=True` crashes beside torch on macOS, kills forked children on Linux and
resets torch's thread count. Kernels are therefore serial, release the GIL, and run on slices.
numba's cache misses a change to a helper in another file: keep a kernel with its helpers.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numba
import torch

Result = TypeVar("Result")

# Freedom to vectorise sums, without the promise that no value is NaN or infinite.
REORDER = {"reassoc", "contract", "arcp", "nsz"}

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.py_object)
_call = _Callback(lambda start, stop, task: task(start, stop))
# Part of torch's stable C interface since 2.10. Its OpenMP threads hang in a forked child.
_parallel_for = getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)
if _parallel_for is not None:
    _parallel_for.argtypes = [*[ctypes.c_int64] * 3, _Callback, ctypes.py_object]
_IMPORTING_PROCESS = os.getpid()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`numba.njit` without the GIL, cached on disk where a folder is writable."""

    def compile_lazily(function: Callable[..., Any]) -> Callable[..., Any]:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # numba found no writable folder
            return numba.njit(**settings)(function)

    return compile_lazily


def split_over_threads(
    task: Callable[[int, int], Result], size: int, *, min_share: int = 1, amid_torch: bool = False
) -> list[Result]:
    """Run `task(start, stop)` on slices of `range(size)`, on up to torch's number of threads.

    No thread gets fewer than `min_share` items. Results come in the order of the slices.

    Args:
        amid_torch: Borrow torch's own threads. They spin for milliseconds after each operation,
            and a second pool must fight them: the KAN kernel for 1024 x 256 x 256 took 30 ms on
            ours and 17 ms on theirs. Once woken they are unsafe to fork, so other work avoids them.
    """
    threads = min(torch.get_num_threads(), size // max(min_share, 1))
    if threads <= 1:
        return [task(0, size)]
    slices = [
        partial(task, *bounds)
        for bounds in pairwise(size * i // threads for i in range(threads + 1))
    ]
    if amid_torch and _parallel_for is not None and os.getpid() == _IMPORTING_PROCESS:
        futures = _on_torch_threads(slices)
        return [future.result(timeout=0) for future in futures]
    futures = [_pool(os.getpid()).submit(run) for run in slices[1:]]
    return [slices[0](), *(future.result() for future in futures)]


def _on_torch_threads(slices: Sequence[Callable[[], Result]]) -> list[Future[Result]]:
    futures: list[Future[Result]] = [Future() for _ in slices]

    def run(start: int, stop: int) -> None:
        for index in range(start, stop):
            try:
                futures[index].set_result(slices[index]())
            except BaseException as error:  # ctypes would print it and carry on
                futures[index].set_exception(error)

    assert _parallel_for is not None
    _parallel_for(0, len(slices), 1, _call, run)
    return futures


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="feedfwd")
