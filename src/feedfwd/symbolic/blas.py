"""Keeps NumPy's matrix products on one thread for the length of a search.

They are small and come between stretches of Python, so a second thread spends its time waking and
spinning: on two cores, ten rounds took 5.6 s with it and 2.9 s without.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from threadpoolctl import threadpool_limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Only on the main thread, since overlapping limits restore each other's instead of the old."""
    is_main = threading.current_thread() is threading.main_thread()
    with threadpool_limits(1, user_api="blas") if is_main else nullcontext():
        yield
