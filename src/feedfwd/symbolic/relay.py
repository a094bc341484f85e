"""Where the epochs run. That decides how soon their outcomes come, and nothing about them."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

from feedfwd.solvers import Monitor, Progress, StopReason
from feedfwd.symbolic.epoch import Epoch, Outcome
from feedfwd.symbolic.fitting import Sample, constant
from feedfwd.workers.dispatch import POLL_SECONDS, Workers

# A worker stops this long before the limit, so that its outcome arrives in time.
_RETURN_SECONDS = 0.3
_WARM_UP = -1


class Relay:
    """Takes epochs, and gives their outcomes in the same order.

    A new worker needs seconds to import torch, by when most laws are found. The workers therefore
    start only with the second epoch, and the calling thread runs each that none is ready for.
    """

    def __init__(self, data: Sample, workers: Workers, monitor: Monitor) -> None:
        self._data, self._workers, self._monitor = data, workers, monitor
        self._waiting = deque[tuple[int, Epoch]]()
        self._outcomes: dict[int, Outcome] = {}
        self._n_put = self._n_given = 0
        self._latest = Progress(0, 0, math.nan)

    def put(self, epoch: Epoch) -> None:
        self._waiting.append((self._n_put, epoch))
        self._n_put += 1
        if self._n_put == 2 and self._workers.is_spread:
            self._workers.start(self._data)
            for _ in range(self._workers.count):
                self._workers.submit(_WARM_UP, _warm_up)
        self._tend(0)

    def get(self) -> Outcome | None:
        """The next outcome, or None if the monitor ends the search before that is complete."""
        number, monitor = self._n_given, self._monitor
        self._tend(0)
        is_here = bool(self._waiting) and self._waiting[0][0] == number
        if is_here and not (number and monitor.stop_reason):  # the first runs at any rate
            own = Monitor(time_limit=monitor.seconds_left, callback=self.report)
            self._outcomes[number] = self._waiting.popleft()[1].run(self._data, own)
        while number not in self._outcomes or self._outcomes[number].is_cut_short:
            if not self._await_news():
                return None
        self._n_given += 1
        outcome = self._outcomes.pop(number)
        for progress in () if is_here else outcome.history:
            self.report(progress)
        return outcome

    def drain(self) -> None:
        """Wait until the workers have no epoch. Torch's threads crawl on cores that are busy."""
        while len(self._waiting) + len(self._outcomes) < self._n_put - self._n_given:
            if not self._await_news():
                return

    def leftovers(self) -> list[Outcome]:
        """The outcomes, whole or not, that have come and were not given."""
        return [outcome for _, outcome in sorted(self._outcomes.items())]

    def report(self, progress: Progress | None = None) -> bool:
        """Tell the callback of a new round, or of the last again. True if it wants an end."""
        self._latest = progress or self._latest
        self._tend(0)
        return self._monitor.report(self._latest) is StopReason.INTERRUPTED

    def _await_news(self) -> bool:
        """Wait a little for a task to end. False if the search must end instead."""
        if self._monitor.stop_reason:
            return False
        if not self._tend(min(POLL_SECONDS, self._monitor.seconds_left)):
            self.report()
        return True

    def _tend(self, seconds: float) -> bool:
        """Wait so long for a task to end, and hand out epochs. True if any had ended."""
        if self._n_put < 2 or not self._workers.is_spread:
            return False
        has_news = False
        while done := self._workers.wait(0 if has_news else seconds):
            if done.error is not None:
                raise done.error
            if done.key != _WARM_UP:
                self._outcomes[done.key] = done.value
            has_news = True
        allowed = self._monitor.seconds_left - _RETURN_SECONDS
        while self._waiting and self._workers.n_free and allowed > 0:
            number, epoch = self._waiting.popleft()
            self._workers.submit(number, partial(_run, epoch, allowed))
        return has_news


def _warm_up(data: Sample, is_abandoned: Callable[[], bool]) -> None:
    """Import the search, and load or compile its kernels."""
    constant(data)


def _run(epoch: Epoch, seconds: float, data: Sample, is_abandoned: Callable[[], bool]) -> Outcome:
    return epoch.run(data, Monitor(time_limit=seconds, callback=lambda _: is_abandoned()))
