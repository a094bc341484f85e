"""How numba kernels are compiled and spread over threads.

numba's own `parallel=True` crashes beside torch on macOS, kills forked children on Linux and
resets torch's thread count. Kernels are therefore serial, release the GIL, and share one pool.
numba's cache misses a change to a helper in another file: keep a kernel with its helpers.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
import torch

Result = TypeVar("Result")

# Freedom to vectorise sums, without the promise that no value is NaN or infinite.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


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
    task: Callable[[int, int], Result], size: int, *, min_share: int = 1
) -> list[Result]:
    """Run `task(start, stop)` on slices of `range(size)`, on up to torch's number of threads.

    No thread gets fewer than `min_share` items. Results come in the order of the slices.
    """
    threads = min(torch.get_num_threads(), size // max(min_share, 1))
    if threads <= 1:
        return [task(0, size)]
    first, *others = pairwise(size * i // threads for i in range(threads + 1))
    futures = [_pool(os.getpid()).submit(task, *bounds) for bounds in others]
    return [task(*first), *(future.result() for future in futures)]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="feedfwd")
