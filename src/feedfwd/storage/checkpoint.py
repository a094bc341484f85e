"""The file from which a long fit resumes: a model file whose kind is "checkpoint"."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from feedfwd.storage.model_file import ModelFileError, read_model, write_model

_KIND = "checkpoint"


class Checkpoint:
    """Where a fit keeps its state, and how often. A fit shorter than that writes nothing.

    Args:
        every: Seconds between two writes.
        notify: Given a sentence when a fit resumes, or finds that it cannot.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        every: float = 10.0,
        notify: Callable[[str], object] = lambda sentence: None,
    ) -> None:
        if not 0 <= every <= math.inf:
            raise ValueError(f"the seconds between checkpoints must not be negative, got {every}")
        self.path, self.every, self.notify = Path(path), every, notify

    def read(self) -> dict[str, Any] | None:
        """What the file holds, or None if there is none. Any other file is left alone."""
        if not self.path.exists():
            return None
        try:
            return read_model(self.path, {_KIND: dict}.__getitem__)
        except ModelFileError as error:
            raise ValueError(f"{self.path} must be a checkpoint; move or delete it") from error


class Saver:
    """One fit's use of a `Checkpoint`.

    Args:
        fingerprint: Gives a digest of the data and the options. It is called only when needed.
    """

    def __init__(self, checkpoint: Checkpoint, fingerprint: Callable[[], str]) -> None:
        self._checkpoint, self._fingerprint = checkpoint, fingerprint
        self._last_write = time.monotonic()
        self._is_in_use = False

    def load(self) -> dict[str, Any] | None:
        path, saved = self._checkpoint.path, self._checkpoint.read()
        if saved is not None and saved["fingerprint"] != self._fingerprint():
            self._checkpoint.notify(f"Starting afresh: {path} is of other data or options")
            saved = None
        elif saved is not None:
            self._checkpoint.notify(f"Resuming from {path}, after step {saved['step']:,}")
        self._last_write, self._is_in_use = time.monotonic(), saved is not None
        return saved and saved["state"]

    def offer(self, step: int, state: Callable[[], dict[str, Any]], *, is_last: bool) -> None:
        is_due = time.monotonic() - self._last_write >= self._checkpoint.every
        if is_due or (is_last and self._is_in_use):
            content = {"fingerprint": self._fingerprint(), "step": step, "state": state()}
            write_model(self._checkpoint.path, _KIND, content)
            self._last_write, self._is_in_use = time.monotonic(), True
