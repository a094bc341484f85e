"""The search: planning epochs from the best formulas so far, and merging their outcomes.

An epoch is planned without the outcomes of the few before it, so those can run beside it. How few
depends on its number alone, and outcomes are merged in order. A seed thus gives the same result on
any number of workers.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator

import numpy as np

from feedfwd.solvers import Monitor, Progress, Solution, StopReason
from feedfwd.symbolic.epoch import Epoch, Outcome
from feedfwd.symbolic.expression import columns_of
from feedfwd.symbolic.fitting import Candidate, Sample, constant, refit
from feedfwd.symbolic.noise import reweighted
from feedfwd.symbolic.pool import SHORT_BITS, Pool
from feedfwd.symbolic.relay import Relay

# Structure shows on a few rows. Only telling it from noise takes more.
_FEW_ROWS, _MANY_ROWS = 200, 2000
# Below this loss, noise hides nothing that more rows would show.
_FAINT_LOSS = 1e-7
# Laws that are still being pieced together soon get below this one.
_ROUGH_LOSS = 0.02
# Above this one, errors that look like noise may well be a fast wave.
_LOUD_LOSS = 0.25
# A description shorter by fewer bits than this is no better.
_CLEAR_BITS = 2


def overlap(number: int) -> int:
    """Of how many of the epochs before it this one knows nothing.

    Early on, each epoch learns much from the last. Later ones seldom do, and are many.

    Examples:
        >>> [overlap(number) for number in (0, 1, 2, 7, 8, 18, 50, 150)]
        [0, 0, 1, 1, 2, 3, 5, 8]
    """
    return math.isqrt(number // 2)


class Search:
    """Looks for formulas for `data`, in at most so many `rounds`.

    Attributes:
        data: The rows, weighted by the present model of the errors.
        found: The best formulas so far, fitted to all those rows.
    """

    def __init__(
        self, data: Sample, rounds: int, rng: np.random.Generator, relay: Relay, monitor: Monitor
    ) -> None:
        self._given, self._rounds, self._rng = data, rounds, rng
        self._relay, self._monitor = relay, monitor
        self._unmerged = deque[Epoch]()
        self._n_epochs = self._n_rounds = 0  # as planned
        self._visits: Counter[str] = Counter()
        self._history: list[Progress] = []
        self._reason: StopReason | None = None
        self._is_quiet = False  # whether the best formula's errors look like noise
        self._stale = 0  # epochs that knew it and found none better
        # Until there are errors to go by, the largest values must not drown the others.
        sizes = np.abs(data.target)
        self.data = data.weighted(data.weights / np.hypot(sizes, np.quantile(sizes, 0.7) or 1))
        self.found = Pool()
        self.found.add([constant(self.data)])

    @property
    def best(self) -> Candidate:
        return self.found.best(len(self.data))

    @property
    def is_settled(self) -> bool:
        """Whether a short formula leaves nothing for any other model to explain."""
        best = self.best
        return best.is_exact or (self._is_quiet and best.bits < SHORT_BITS / 2 and best.loss < 0.01)

    @property
    def solution(self) -> Solution:
        assert self._reason is not None
        return Solution(self._reason, len(self._history), self.best.loss, tuple(self._history))

    def epochs(self) -> Iterator[bool]:
        """Run the search. After each epoch, yield whether it was the last."""
        self._plan_ahead()
        while self._reason is None:
            if outcome := self._relay.get():
                self._reason = self._merge(self._unmerged.popleft(), outcome)
            if self._reason is None and self._monitor.stop_reason:
                self._reason = self._monitor.stop_reason
                for leftover in self._relay.leftovers():
                    self._adopt(leftover)
            if self._reason is None:
                self._plan_ahead()
            yield self._reason is not None
            if self.best.is_exact:
                self._reason = StopReason.CONVERGED

    def _plan_ahead(self) -> None:
        while len(self._unmerged) <= overlap(self._n_epochs) and self._n_rounds < self._rounds:
            epoch = self._plan(self._n_epochs)
            self._n_epochs, self._n_rounds = self._n_epochs + 1, epoch.rounds.stop
            self._unmerged.append(epoch)
            self._relay.put(epoch)

    def _plan(self, number: int) -> Epoch:
        best, start = self.best, self._n_rounds
        # On field data the errors stay large.
        is_rough = start > 10 and best.loss > _ROUGH_LOSS
        # Starting afresh now and then frees the search from a structure that only nearly fits.
        is_afresh = number % (6 if is_rough else 3) == 2
        is_close = not is_afresh and (is_rough or (self._is_quiet and best.loss > _FAINT_LOSS))
        rows = self._rng.permutation(len(self.data))[: _MANY_ROWS if is_close else _FEW_ROWS]
        length = 4 if is_close else 7 if number else 5
        self._visits = +Counter({outline: count // 2 for outline, count in self._visits.items()})
        return Epoch(
            rounds=range(start, min(start + length, self._rounds)),
            max_rounds=self._rounds,
            weights=self.data.weights,
            rows=rows,
            columns=self._columns(number),
            library_size=2000 if len(rows) > _FEW_ROWS else 7000 if number else 3000,
            incumbent=best.formula,
            heirs=[] if is_afresh else [c.formula for c in self.found.leaders(len(self.data), 4)],
            visits=self._visits.copy(),
            is_rough=is_rough,
            seed=int(self._rng.integers(2**62)),
        )

    def _columns(self, number: int) -> list[int]:
        """Now all of them, now those of the best formula and a few of the others."""
        everything = range(len(self.data.columns))
        if number % 4 == 0:
            return list(everything)
        used = columns_of(self.best.formula)
        idle = self._rng.permutation([i for i in everything if i not in used]).tolist()
        return sorted([*used, *idle[: 1 if self.best.loss < 0.01 else 4]])

    def _merge(self, epoch: Epoch, outcome: Outcome) -> StopReason | None:
        """Take in an outcome, revise the model of the errors, and say whether to stop."""
        rows = len(self.data)
        before = self.best.description_length(rows)
        gain = before - _shortest(self._adopt(outcome), rows)
        if self.best.is_exact:
            return StopReason.CONVERGED
        self.data = reweighted(self._given, self.best.formula)
        kept, self.found = self.found.leaders(rows, 6), Pool()
        self.found.add([constant(self.data), *(refit(c.formula, self.data, 2) for c in kept)])
        if len(self._history) >= self._rounds:
            return StopReason.MAX_STEPS
        if gain < -_CLEAR_BITS:  # it never saw the best formula, so it says nothing about that
            return None
        was_quiet, self._is_quiet, best = self._is_quiet, outcome.is_quiet, self.best
        self._stale = self._stale + 1 if gain < _CLEAR_BITS else 0
        # The longer a formula, the likelier that a shorter one fits as well.
        patience = best.bits // 24 + 4 * (best.loss > _LOUD_LOSS) + (best.loss > _FAINT_LOSS)
        is_done = was_quiet and self._is_quiet and epoch.heirs and self._stale >= patience
        return StopReason.NO_IMPROVEMENT if is_done else None

    def _adopt(self, outcome: Outcome) -> list[Candidate]:
        candidates = [refit(formula, self.data, 2) for formula in outcome.formulas]
        self.found.add(candidates)
        self._history += outcome.history
        self._visits += outcome.visits
        return candidates


def _shortest(candidates: Iterable[Candidate], rows: int) -> float:
    return min(candidate.description_length(rows) for candidate in candidates)
