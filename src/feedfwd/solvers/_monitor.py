"""What every solver reports, and how it is told to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from feedfwd.solvers.replicas import Replicas


class StopReason(StrEnum):
    """Why a fit ended. A seed repeats exactly unless it is `TIME_LIMIT` or `INTERRUPTED`."""

    CONVERGED = "converged"
    NO_IMPROVEMENT = "no_improvement"
    MAX_STEPS = "max_steps"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"
    DIVERGED = "diverged"


class Progress(NamedTuple):
    """One point of a learning curve. A loss that was not measured is NaN."""

    step: int
    max_steps: int
    loss: float
    validation_loss: float = math.nan


Callback = Callable[[Progress], bool | None]
"""Called as a fit goes on. Returning True ends the fit with the best weights so far."""


@dataclass(frozen=True)
class Solution:
    """The outcome of a solver, whose weights are left in the module.

    `loss` belongs to those weights: on validation rows if there were any, else on training rows.
    """

    stop_reason: StopReason
    steps: int
    loss: float
    history: tuple[Progress, ...] = ()


class Saver(Protocol):
    """Keeps a solver's state, so that a fit that was killed can go on."""

    def load(self) -> dict[str, Any] | None:
        """The state that an earlier run of the same fit left, if any."""

    def offer(self, step: int, state: Callable[[], dict[str, Any]], *, is_last: bool) -> None:
        """Save `state()`, if it is time to."""


class Monitor:
    """The clock and the callback of one fit, shared by every solver that the fit runs.

    A fit that runs only one solver, gradient descent or the perceptron rule, may also have a
    `saver`, and gradient descent several `replicas`.
    """

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        callback: Callback | None = None,
        saver: Saver | None = None,
        replicas: Replicas | None = None,
    ) -> None:
        self._deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        self._callback = callback
        self._interrupted = False
        self.replicas = replicas or Replicas()
        self._saver = saver if self.replicas.leads else None

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the fit must end now, or None while it may go on."""
        if self._interrupted:
            return StopReason.INTERRUPTED
        return StopReason.TIME_LIMIT if self.seconds_left <= 0 else None

    def report(self, progress: Progress) -> StopReason | None:
        """Pass `progress` to the callback, and return `stop_reason`."""
        if self._callback is not None and self._callback(progress):
            self._interrupted = True
        return self.stop_reason

    def agreed_stop_reason(self) -> StopReason | None:
        """The `stop_reason` of any worker. All must ask at the same step."""
        interrupted, is_late = self.replicas.highest(self._interrupted, self.seconds_left <= 0)
        return StopReason.INTERRUPTED if interrupted else StopReason.TIME_LIMIT if is_late else None

    def load_checkpoint(self) -> dict[str, Any] | None:
        return self.replicas.from_leader(self._saver.load() if self._saver else None)

    def offer_checkpoint(
        self, step: int, state: Callable[[], dict[str, Any]], *, is_last: bool
    ) -> None:
        if self._saver:
            self._saver.offer(step, state, is_last=is_last)
