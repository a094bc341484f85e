"""The channel to a Dask cluster.

joblib waits for ever on a cluster that has lost its scheduler or its last worker, and Dask reruns
a dead worker's task with a time allowance that is already spent. So a thread keeps watch.
"""

import contextlib
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from distributed import Client, Event

from feedfwd.workers.channel import WorkerError

_POLL_SECONDS = 0.25
# As long as Dask itself waits for a connection.
_ANSWER_SECONDS = 30


@dataclass
class _Scattered:
    pickled: bytes  # or the sender would wait while each worker imports what it holds
    event: str
    next_look: float = 0.0
    closed: bool = False

    @cached_property
    def _value(self) -> Any:
        return pickle.loads(self.pickled)

    def shared(self) -> Any:
        return self._value

    def is_closed(self) -> bool:
        if time.monotonic() >= self.next_look:
            self.next_look = time.monotonic() + _POLL_SECONDS
            self.closed = not Event(self.event).is_set()
        return self.closed


@contextlib.contextmanager
def cluster_channel(
    shared: Any, client: Client, fail: Callable[[BaseException], None]
) -> Iterator[Any]:
    """A Dask future, which a task receives as a `Channel`. `fail` is told of any loss."""
    # Set while open, because the scheduler forgets an event that is clear.
    is_open, closing = Event(client=client), threading.Event()
    scattered = _Scattered(pickle.dumps(shared, pickle.HIGHEST_PROTOCOL), is_open.name)
    try:
        workers = set(client.nthreads())
        [channel] = client.scatter([scattered], broadcast=True, hash=False)
        is_open.set()
    except Exception as error:
        raise WorkerError(f"could not send the table to the Dask workers: {error!r}") from error

    def watch() -> None:
        try:
            while not closing.wait(_POLL_SECONDS):
                _check(client, workers)
        except WorkerError as error:
            fail(error)
        except Exception as error:
            fail(WorkerError(f"lost the connection to the Dask scheduler ({type(error).__name__})"))
            return
        closing.wait()
        with contextlib.suppress(Exception):  # a cluster that has gone needs no tidying
            is_open.clear()
            channel.cancel()

    watcher = threading.Thread(target=watch, name="feedfwd-watch", daemon=True)
    watcher.start()
    try:
        yield channel
    finally:
        closing.set()
        watcher.join(_POLL_SECONDS)


def _check(client: Client, workers: set[str]) -> None:
    """Bring `workers` up to date. One that was retired, as a cluster shrinks, is no loss."""
    present = set(client.nthreads(callback_timeout=_ANSWER_SECONDS))
    for address in workers - present:
        if not any(event.get("expected") for _, event in client.get_events(address)):
            raise WorkerError(f"the Dask worker at {address} died, perhaps for lack of memory")
    if not present:
        raise WorkerError("the Dask cluster has no workers left")
    workers.clear()
    workers.update(present)
