"""How what all tasks share reaches the workers, and how a running task learns to stop."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol


class WorkerError(OSError):
    """A worker died or could not be reached, so the work is incomplete."""


class Channel(Protocol):
    """A worker's end. It goes with every task."""

    def shared(self) -> Any: ...

    def is_closed(self) -> bool: ...


@dataclass
class _Direct:
    value: Any
    closed: bool = False

    def shared(self) -> Any:
        return self.value

    def is_closed(self) -> bool:
        return self.closed


@contextmanager
def direct_channel(shared: Any) -> Iterator[Channel]:
    """For threads. Any other worker gets a copy with each task, and never sees it close."""
    channel = _Direct(shared)
    try:
        yield channel
    finally:
        channel.closed = True


@dataclass(frozen=True)
class _File:
    path: Path

    @lru_cache(maxsize=1)  # noqa: B019 (a worker is meant to keep the latest)
    def shared(self) -> Any:
        return pickle.loads(self.path.read_bytes())

    def is_closed(self) -> bool:
        return not self.path.exists()


@contextmanager
def file_channel(shared: Any) -> Iterator[Channel]:
    """For processes on this machine: a file in a private folder, which each reads once."""
    with TemporaryDirectory(prefix="feedfwd-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "shared")
        with path.open("wb") as file:
            pickle.dump(shared, file, pickle.HIGHEST_PROTOCOL)
        yield _File(path)
