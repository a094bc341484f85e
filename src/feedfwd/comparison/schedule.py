"""Sharing one time limit among the trials."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event
from typing import Any, Self

import numpy as np

from feedfwd.comparison.trial import Result, Trial
from feedfwd.estimators._sample import Sample
from feedfwd.solvers import Callback, Progress

Split = tuple[np.ndarray, np.ndarray]

# Each family's claim on a split's time, in the order of running. Time that one leaves goes to
# those after it, so the quick ones are first. Last are those that may run late, which must not
# cost the others their turn: three compile kernels on first use, and an RBF must end its solve.
CLAIMS = {
    "linear": 1.0,
    "trees": 2.0,
    "shallow": 1.0,
    "mlp": 3.0,
    "perceptron": 0.2,
    "kan": 1.5,
    "formula": 1.5,
    "rbf": 1.5,
}
# Plans end at this share of the limit, so that a late trial still counts.
_PLANNED_SHARE = 0.95
_POLL_SECONDS = 0.2


class OutOfTime(Exception):
    """The limit passed, or the callback asked to stop, before a trial had ended."""


class Schedule:
    """Runs trials one after another, and stops waiting when the limit has passed.

    A fit cannot look at the clock while numba compiles. Trials therefore run on a second thread,
    and one that is left behind ends there by itself, at its next step.

    Attributes:
        results: Each family's result on each split that all of them finished.
        failures: The error of each family that has none.
    """

    def __init__(self, time_limit: float | None, callback: Callback | None) -> None:
        self._start, self._limit = time.monotonic(), time_limit or math.inf
        self._callback = callback
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="feedfwd-compare")
        self._ended = Event()
        self._n_run = self._n_planned = 0
        self._took: dict[str, float] = {}
        self._late: dict[str, float] = {}
        self.results: dict[str, list[Result]] = {}
        self.failures: dict[str, Exception] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def seconds_left(self, share: float = _PLANNED_SHARE) -> float:
        """Until this share of the limit has passed."""
        return self._start + share * self._limit - time.monotonic()

    def run_splits(
        self,
        estimators: Mapping[str, Any],
        sample: Sample,
        splits: Sequence[Split],
        *,
        n_wanted: int,
        reserve: float,
    ) -> None:
        """Divide the time among `n_wanted` splits, and go on to more while it lasts.

        `reserve` is the share of the limit to leave unused.
        """
        share = _PLANNED_SHARE - reserve
        usual, last = self.seconds_left(share) / n_wanted, 0.0
        for number, split in enumerate(splits):
            running = {name: e for name, e in estimators.items() if name not in self.failures}
            if not running:
                return
            seconds = self.seconds_left(share)
            if 0 < seconds < math.inf:
                seconds /= max(min(n_wanted - number, round(seconds / usual)), 1)
            # A hurried split would spoil the scores that it is pooled with.
            if number and seconds < min(1.15 * last, 0.75 * usual):
                return
            self._n_planned = self._n_run + len(running) * max(n_wanted - number, 1)
            start = time.monotonic()
            results = self._run_split(running, sample, split, seconds)
            last = time.monotonic() - start
            if number == 0 or not self._ended.is_set():
                self.results = {n: [*self.results.get(n, ()), r] for n, r in results.items()}
            if self._ended.is_set():
                self.results = {n: r for n, r in self.results.items() if n not in self.failures}
                return

    def run(self, name: str, trial: Trial) -> Result:
        self._check()
        start = time.monotonic()
        trial = replace(trial, seconds=max(trial.seconds - self.lateness(name), trial.seconds / 2))
        future = self._worker.submit(trial.run, lambda _: self._ended.is_set())
        while not wait([future], min(_POLL_SECONDS, self.seconds_left(1.0))).done:
            self._check()
        self._n_run += 1
        self._took[name] = time.monotonic() - start
        self._late[name] = max(self._took[name] - max(trial.seconds, 0), 0)
        return future.result()

    def lateness(self, name: str) -> float:
        """The seconds by which this family's last trial overran. It is told of so many fewer."""
        return self._late.get(name, 0.0)

    def _run_split(
        self, estimators: Mapping[str, Any], sample: Sample, split: Split, seconds: float
    ) -> dict[str, Result]:
        names, results, deadline = list(estimators), {}, time.monotonic() + seconds
        unit = seconds / sum(map(_claim, names))
        for position, name in enumerate(names):
            start, waiting = time.monotonic(), names[position:]
            # If an earlier family ran late, the refit and the later splits pay first.
            fair = min(_claim(name) * unit, self._allowance(waiting, self.seconds_left()))
            allowed = max(self._allowance(waiting, deadline - start), fair)
            try:
                results[name] = self.run(name, Trial(estimators[name], sample, *split, allowed))
            except OutOfTime:
                break
            except Exception as error:  # the others' scores are still worth having
                self.failures[name] = error
        return results

    def _allowance(self, names: Sequence[str], seconds: float) -> float:
        """The first family's part of `seconds`: all that the others neither claim nor need."""
        if seconds == math.inf:
            return seconds
        unit = max(seconds, 0) / sum(map(_claim, names))
        needs = [min(_claim(n) * unit, 1.5 * self._took.get(n, math.inf)) for n in names[1:]]
        return seconds - sum(needs)

    def _check(self) -> None:
        progress = Progress(self._n_run, max(self._n_planned, self._n_run + 1), math.nan)
        if self.seconds_left(1.0) <= 0 or (self._callback and self._callback(progress)):
            self._ended.set()
        if self._ended.is_set():
            raise OutOfTime


def _claim(name: str) -> float:
    return CLAIMS.get(name, 1.0)
