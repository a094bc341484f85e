"""Tasks for joblib's active backend, handed out one at a time.

`joblib.Parallel` takes its tasks ahead of time and cannot be left before they end. Here a task is
made once a worker is free, from the time that is left, and the caller waits as long as it likes.
"""

import copy
import pickle
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from joblib import Parallel, parallel_config, wrap_non_picklable_objects
from joblib.parallel import BatchedCalls, LokyBackend, SequentialBackend, get_active_backend

from feedfwd.workers.channel import Channel, WorkerError, direct_channel, file_channel

Work = Callable[[Any, Callable[[], bool]], Any]
"""Takes what all tasks share, and a function that tells whether the caller has stopped waiting."""

# How long to wait for a task before asking a callback, which is how Ctrl-C is heard.
POLL_SECONDS = 0.2


class Done(NamedTuple):
    """A task that has ended, with what it returned or what it raised."""

    key: int
    value: Any = None
    error: Exception | None = None


class Workers:
    """The workers that `n_jobs` and `joblib.parallel_config` name, as in scikit-learn.

    Without either, that is one thread called `name`. Leaving the `with` block waits for no task,
    but tells those that still run to stop.

    Attributes:
        count: How many tasks can run at once.
        is_spread: Whether joblib runs them.

    Examples:
        >>> with Workers(None, name="example") as workers:
        ...     workers.start([1, 2, 3])
        ...     workers.submit(7, lambda numbers, is_abandoned: sum(numbers))
        ...     workers.wait(60)
        Done(key=7, value=6, error=None)
    """

    def __init__(self, n_jobs: int | None, *, name: str) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}")
        wanted = Parallel(n_jobs).n_jobs
        backend = SequentialBackend() if n_jobs == 1 else get_active_backend()[0]
        self._is_dask = type(backend).__name__ == "DaskDistributedBackend"
        offered = backend.effective_n_jobs(wanted)  # by Dask, always the whole cluster
        self.count: int = min(offered, wanted) if wanted > 0 else offered
        if self.count == 0:
            raise WorkerError("joblib's backend has no workers")
        if self.count > 1 and not backend.supports_return_generator:
            message = f"{type(backend).__name__} gives no result before the last; using one worker"
            warnings.warn(message, stacklevel=3)
            self.count = 1
        self.is_spread = self.count > 1 or self._is_dask
        self._uses_threads = getattr(backend, "uses_threads", False)
        self._name, self._backend = name, backend
        self._inbox = SimpleQueue[Done | BaseException]()
        self._exits = ExitStack()
        self._n_busy = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def n_free(self) -> int:
        """A worker is busy until `wait` has given its task."""
        return self.count - self._n_busy

    def start(self, shared: Any) -> None:
        """Send `shared` to each worker, once for all tasks."""
        self._channel = self._exits.enter_context(self._open(shared))

    def submit(self, key: int, task: Work) -> None:
        self._n_busy += 1
        if not self.is_spread:
            future = self._thread.submit(_run, key, task, self._channel)
            future.add_done_callback(lambda f: self._inbox.put(f.exception() or f.result()))
            return
        # As bytes, joblib scatters or memory-maps no part of it, and Dask's scheduler need not
        # import torch to read it.
        sent = task if self._uses_threads else pickle.dumps(wrap_non_picklable_objects(task))
        call: Any = _run_alone, (key, sent, self._channel), {}
        try:
            job = self._backend.submit(BatchedCalls([call], SequentialBackend()), self._receive)
        except BrokenExecutor as error:
            self._fail(error)
            return
        if self._is_dask:  # its backend calls nobody back when Dask itself fails a task
            job.add_done_callback(self._receive_failure)

    def wait(self, seconds: float) -> Done | None:
        """The next task to end, if one does within so many seconds. Raises `WorkerError`."""
        try:
            message = self._inbox.get(timeout=max(seconds, 0))
        except Empty:
            return None
        if isinstance(message, BaseException):
            raise message
        self._n_busy -= 1
        return message

    def _open(self, shared: Any) -> AbstractContextManager[Channel]:
        if not self.is_spread:
            self._thread = ThreadPoolExecutor(1, thread_name_prefix=self._name)
            self._exits.callback(self._thread.shutdown, wait=False)
            return direct_channel(shared)
        # A backend holds the state of one call, and the active one may be serving another.
        active = self._backend
        if self._is_dask:
            self._backend = backend = type(active)(client=active.client, **active.submit_kwargs)
        else:
            self._backend = backend = copy.copy(active)
        self._exits.enter_context(Parallel(self.count, backend=backend))
        backend.start_call()
        self._exits.callback(backend.stop_call)
        self._exits.enter_context(backend.retrieval_context())
        if self._is_dask:
            from feedfwd.workers.cluster import cluster_channel

            return cluster_channel(shared, backend.client, self._inbox.put)
        return file_channel(shared) if isinstance(backend, LokyBackend) else direct_channel(shared)

    def _receive(self, outcome: Any) -> None:
        try:
            self._inbox.put(self._backend.retrieve_result_callback(outcome)[0])
        except BaseException as error:
            self._fail(error)

    def _receive_failure(self, job: Future[Any]) -> None:
        if error := job.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        """For what befell a worker, as opposed to what a task raised."""
        if type(error).__name__ in ("TerminatedWorkerError", "KilledWorker"):
            failure = WorkerError("a worker died, perhaps for lack of memory")
        elif isinstance(error, CancelledError):
            failure = WorkerError(
                f"the cluster dropped a task: {getattr(error, 'reason', 'cancelled')}"
            )
        else:
            reason = traceback.format_exception_only(error)[0].splitlines()[0]
            failure = WorkerError(f"a worker could not run its task: {reason}")
        failure.__cause__ = error
        self._inbox.put(error if isinstance(error, KeyboardInterrupt) else failure)


def _run(key: int, task: Work, channel: Channel) -> Done:
    shared = channel.shared()
    try:
        return Done(key, task(shared, channel.is_closed))
    except Exception as error:
        return Done(key, error=error)


def _run_alone(key: int, task: Work | bytes, channel: Channel) -> Done:
    """A task that spread its own work would wait for workers that are busy with its like."""
    with parallel_config(backend="sequential"):
        return _run(key, pickle.loads(task) if isinstance(task, bytes) else task, channel)
