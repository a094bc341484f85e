"""Running the fits of `feedfwd fit`: with a progress bar, a checkpoint and any other workers."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from feedfwd.cli._progress import progress_bar
from feedfwd.cli._reading import say
from feedfwd.cli._training import TrainingRows


class Trainer:
    """What the command's two fits share.

    Args:
        interrupted: Ends a fit once it is set.
        group: The process group of all workers, or None for this process alone.
        output: The file beside which checkpoints go, or None if there is no such place.

    Attributes:
        leads: Whether this is the worker that prints and writes files.
    """

    def __init__(
        self, interrupted: Event, group: Any, output: Path | None, checkpoint_every: float
    ) -> None:
        self.interrupted, self._group = interrupted, group
        self._output, self._checkpoint_every = output, checkpoint_every
        self._used_checkpoints: list[Path] = []
        self.leads = group is None or group.rank() == 0

    def fit(self, estimator: Any, parts: Sequence[TrainingRows], label: str, suffix: str) -> Any:
        """`label` names the progress bar, and `suffix` follows the output in the checkpoint's."""
        with progress_bar(label, self.interrupted, shown=self.leads) as callback:
            if hasattr(estimator, "fit_parts"):
                self._fit_parts(estimator, parts, suffix, {"callback": callback})
            else:
                estimator.fit(*parts[0].arguments, callback=callback)
        if estimator.stop_reason_ == "interrupted":  # perhaps on another worker
            self.interrupted.set()
        return estimator

    def delete_checkpoints(self) -> None:
        for path in self._used_checkpoints if self.leads else ():
            path.unlink(missing_ok=True)

    def _fit_parts(
        self, estimator: Any, parts: Sequence[TrainingRows], suffix: str, options: dict[str, Any]
    ) -> None:
        from feedfwd.storage.checkpoint import Checkpoint
        from feedfwd.tables.parts import mapped

        path = self._output and Path(f"{self._output}{suffix}")
        if path is not None:
            notify = partial(say, file=sys.stdout)
            options["checkpoint"] = Checkpoint(path, every=self._checkpoint_every, notify=notify)
        if self._group is not None:
            options["process_group"] = self._group
        try:
            estimator.fit_parts(mapped(lambda part: part.arguments, parts), **options)
        except ConnectionError as error:
            advice = "run the same command again to go on from the last checkpoint"
            raise ConnectionError(f"{error}; {advice}") from error
        if path is not None:  # only now is it sure that any file there is a checkpoint
            self._used_checkpoints.append(path)
