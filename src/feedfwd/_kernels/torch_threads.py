"""Runs a kernel on torch's own threads.

After each torch operation its OpenMP threads spin for milliseconds, and a second pool must fight
them for the cores. Between torch operations on two cores, the KAN kernel for 1024 x 256 x 256 took
30 ms on a pool of ours, hardly less than on one thread, and 17 ms on torch's threads.
"""

import ctypes
import os
from collections.abc import Callable

import torch

from feedfwd._kernels.jit import split_over_threads

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.py_object)
_call = _Callback(lambda start, stop, task: task(start, stop))

# Part of torch's stable C interface since 2.10.
_parallel_for = getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)
if _parallel_for is not None:
    _parallel_for.argtypes = [*[ctypes.c_int64] * 3, _Callback, ctypes.py_object]
_IMPORTING_PROCESS = os.getpid()


def split_over_torch_threads(
    task: Callable[[int, int], None], size: int, *, min_share: int
) -> None:
    """Run `task(start, stop)` on slices of `range(size)`, of about `min_share` items or more."""
    if size < 2 * min_share:
        task(0, size)
        return
    # OpenMP hangs in a forked child.
    if _parallel_for is None or os.getpid() != _IMPORTING_PROCESS:
        split_over_threads(task, size, min_share=min_share)
        return

    done: list[int] = []
    errors: list[BaseException] = []

    def guarded(start: int, stop: int) -> None:
        try:
            task(start, stop)
            done.append(stop - start)
        except BaseException as error:  # ctypes would print it and carry on
            errors.append(error)

    _parallel_for(0, size, min_share, _call, guarded)
    if errors:
        raise errors[0]
    if sum(done) != size:
        raise RuntimeError(f"torch's threads must run all {size} items, got {sum(done)}")
