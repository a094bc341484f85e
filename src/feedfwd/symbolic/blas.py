"""Keeps NumPy's matrix products on one thread for the length of a search.

They are small and come between stretches of Python, so a second thread spends its time waking and
spinning: on two cores, ten rounds took 5.6 s with it and 2.9 s without.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limit = ExitStack()
_searches = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the process's own, so of searches that overlap, the last restores it."""
    global _searches
    with _lock:
        if _searches == 0:
            _limit.enter_context(threadpool_limits(1, user_api="blas"))
        _searches += 1
    try:
        yield
    finally:
        with _lock:
            _searches -= 1
            if _searches == 0:
                _limit.close()
