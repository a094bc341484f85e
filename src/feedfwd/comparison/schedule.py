"""Sharing one time limit among the trials."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from feedfwd.comparison.trial import Result, Trial
from feedfwd.solvers import Callback, Progress
from feedfwd.workers.dispatch import POLL_SECONDS, Done, Workers

Lane = list[tuple[int, str]]
"""Trials that wait for one worker, each as a split's number and a family's name."""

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


class OutOfTime(Exception):
    """The limit passed, or the callback asked to stop, before a trial had ended."""


class _Running(NamedTuple):
    name: str
    trial: Trial
    start: float


class Schedule:
    """Hands trials to the workers, and stops waiting when the limit has passed.

    A fit cannot look at the clock while numba compiles. No trial therefore runs on the calling
    thread, and one that is left behind ends by itself, at its next step.

    Attributes:
        failures: The error of each family that had one.
    """

    def __init__(
        self, workers: Workers, time_limit: float | None, callback: Callback | None
    ) -> None:
        self._workers, self._callback = workers, callback
        self._start, self._limit = time.monotonic(), time_limit or math.inf
        self._has_ended = False
        self._n_run = self._n_planned = 0
        self._running: dict[int, _Running] = {}
        self._took: dict[str, float] = {}
        self._late: dict[str, float] = {}
        self.failures: dict[str, Exception] = {}

    def seconds_left(self, share: float = _PLANNED_SHARE) -> float:
        """Until this share of the limit has passed."""
        return self._start + share * self._limit - time.monotonic()

    def lateness(self, name: str) -> float:
        """The seconds by which this family's last trial overran. It is told of so many fewer."""
        return self._late.get(name, 0.0)

    def run_splits(
        self, estimators: Mapping[str, Any], n_splits: int, *, n_wanted: int, reserve: float
    ) -> dict[str, list[Result]]:
        """Divide the time among `n_wanted` splits, and go on to more while it lasts.

        `reserve` is the share of the limit to leave unused. The splits run in stages, of one for
        each worker.

        Returns:
            Each family's result on the first split, and on those after it that all finished.
        """
        size = n_splits if self._limit == math.inf else min(self._workers.count, n_wanted)
        n_stages, share = math.ceil(n_wanted / size), _PLANNED_SHARE - reserve
        usual, last = self.seconds_left(share) / n_stages, 0.0
        by_split: list[dict[str, Result]] = []
        for number, first in enumerate(range(0, n_splits, size)):
            seconds = self.seconds_left(share)
            if 0 < seconds < math.inf:
                seconds /= max(min(n_stages - number, round(seconds / usual)), 1)
            # A hurried split would spoil the scores that it is pooled with.
            if self._has_ended or (number and seconds < min(1.15 * last, 0.75 * usual)):
                break
            splits = range(first, min(first + size, n_splits))
            working = {name: e for name, e in estimators.items() if name not in self.failures}
            self._n_planned = self._n_run + len(working) * max(n_wanted - first, len(splits))
            start = time.monotonic()
            by_split += self._run_stage(working, splits, seconds)
            last = time.monotonic() - start

        results = {name: [by_split[0][name]] for name in by_split[0] if name not in self.failures}
        for later in by_split[1:]:
            if later.keys() | self.failures.keys() != estimators.keys():
                break
            for name, own in results.items():
                own.append(later[name])
        return results

    def run(self, name: str, trial: Trial) -> Result:
        self._submit(0, name, trial)
        _, done = self._next_done()
        if done.error is not None:
            raise done.error
        return done.value

    def _run_stage(
        self, estimators: Mapping[str, Any], splits: range, seconds: float
    ) -> list[dict[str, Result]]:
        """Each worker has a lane of trials, which share its `seconds`."""
        lanes = _deal(
            [(split, name) for split in splits for name in estimators], self._workers.count
        )
        results: dict[int | None, dict[str, Result]] = {split: {} for split in splits}
        deadline, unit = time.monotonic() + seconds, seconds / (max(map(_load, lanes)) or 1)
        with contextlib.suppress(OutOfTime):
            while any(lanes) or self._running:
                for number, lane in enumerate(lanes):
                    if number in self._running or not any(lanes):
                        continue
                    if not lane:  # it has time to spare for another's next trial
                        lane.append(max(lanes, key=_load).pop(0))
                    names, (split, name) = [name for _, name in lane], lane.pop(0)
                    # If an earlier family ran late, the refit and the later splits pay first.
                    fair = min(_claim(name) * unit, self._allowance(names, self.seconds_left()))
                    allowed = max(self._allowance(names, deadline - time.monotonic()), fair)
                    self._submit(number, name, Trial(estimators[name], split, allowed))
                (name, trial, _), done = self._next_done()
                if done.error is None:
                    results[trial.split][name] = done.value
                else:  # the others' scores are still worth having
                    self.failures[name] = done.error
                    lanes = [[entry for entry in lane if entry[1] != name] for lane in lanes]
        return list(results.values())

    def _allowance(self, names: Sequence[str], seconds: float) -> float:
        """The first family's part of `seconds`: all that the others neither claim nor need."""
        if seconds == math.inf:
            return seconds
        unit = max(seconds, 0) / sum(map(_claim, names))
        needs = [min(_claim(n) * unit, 1.5 * self._took.get(n, math.inf)) for n in names[1:]]
        return seconds - sum(needs)

    def _submit(self, lane: int, name: str, trial: Trial) -> None:
        self._check()
        trial = replace(trial, seconds=max(trial.seconds - self.lateness(name), trial.seconds / 2))
        self._running[lane] = _Running(name, trial, time.monotonic())
        self._workers.submit(lane, trial.run)

    def _next_done(self) -> tuple[_Running, Done]:
        while not (done := self._workers.wait(min(POLL_SECONDS, self.seconds_left(1.0)))):
            self._check()
        name, trial, start = ended = self._running.pop(done.key)
        self._n_run += 1
        self._took[name] = time.monotonic() - start
        self._late[name] = max(self._took[name] - max(trial.seconds, 0), 0)
        return ended, done

    def _check(self) -> None:
        progress = Progress(self._n_run, max(self._n_planned, self._n_run + 1), math.nan)
        if self.seconds_left(1.0) <= 0 or (self._callback and self._callback(progress)):
            self._has_ended = True
        if self._has_ended:
            raise OutOfTime


def _claim(name: str) -> float:
    return CLAIMS.get(name, 1.0)


def _load(lane: Lane) -> float:
    return sum(_claim(name) for _, name in lane)


def _deal(trials: Lane, count: int) -> list[Lane]:
    """Lanes with about equal claims, each in the order given.

    Examples:
        >>> _deal([(0, "linear"), (0, "trees"), (0, "mlp")], 2)
        [[(0, 'mlp')], [(0, 'linear'), (0, 'trees')]]
    """
    lanes: list[Lane] = [[] for _ in range(count)]
    for trial in sorted(trials, key=lambda trial: -_claim(trial[1])):
        min(lanes, key=_load).append(trial)
    return [sorted(lane, key=trials.index) for lane in lanes]
