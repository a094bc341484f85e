"""The search: rounds of independent tasks, in epochs that each draw fresh rows and a fresh library.

A task is a function of its arguments and its own generator, so the result does not depend on
where or in what order the tasks of a round run.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from feedfwd.solvers import Monitor, Progress, Solution, StopReason
from feedfwd.symbolic import growth, linear
from feedfwd.symbolic.expression import columns_of
from feedfwd.symbolic.fitting import DEAD_END, Candidate, Sample, constant, refit, reweighted
from feedfwd.symbolic.growth import Ground
from feedfwd.symbolic.library import build_library
from feedfwd.symbolic.moves import pick
from feedfwd.symbolic.pool import MAX_BITS, SHORT_BITS, Pool

Task = Callable[[np.random.Generator], list[Candidate]]

# Structure shows on a few rows. Only telling it from noise takes more.
_FEW_ROWS, _MANY_ROWS = 200, 2000
# Below this loss, noise hides nothing that more rows would show.
_FAINT_LOSS = 1e-7
# Above this one, errors that look like noise may well be a fast wave.
_LOUD_LOSS = 0.25


def _attempt(task: Task, rng: np.random.Generator) -> list[Candidate]:
    with np.errstate(all="ignore"), contextlib.suppress(*DEAD_END):
        return task(rng)
    return []


class Search:
    """Looks for formulas for `data`.

    Attributes:
        data: The rows, weighted by the present model of the errors.
        found: The best formulas so far, fitted to all those rows.
    """

    def __init__(self, data: Sample, rng: np.random.Generator, monitor: Monitor) -> None:
        self._given, self._rng, self._monitor = data, rng, monitor
        self._visits: Counter[str] = Counter()
        self._history: list[Progress] = []
        self._reason: StopReason | None = None
        self._is_quiet = False  # whether the best formula's errors look like noise
        self._stale = 0  # epochs since it last improved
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

    def epochs(self, rounds: int) -> Iterator[bool]:
        """Run for at most so many rounds. After each epoch, yield whether it was the last."""
        for epoch in itertools.count():
            self._reason = self._run_epoch(epoch, rounds)
            yield self._reason is not None
            if self.best.is_exact:
                self._reason = StopReason.CONVERGED
            if self._reason is not None:
                return

    def offer(self, candidates: Iterable[Candidate]) -> None:
        """Take formulas from elsewhere, fitted to `data`."""
        self.found.add(candidates)

    def _run_epoch(self, epoch: int, rounds: int) -> StopReason | None:
        # Starting afresh now and then frees the search from a structure that only nearly fits.
        is_afresh = epoch % 3 == 2
        is_close = self._is_quiet and not is_afresh and self.best.loss > _FAINT_LOSS
        sample = self.data[
            self._rng.permutation(len(self.data))[: _MANY_ROWS if is_close else _FEW_ROWS]
        ]
        columns = self._columns(epoch)
        pool = self._seeded_pool(sample, columns, inherits=not is_afresh)
        if self._is_solved(pool, sample, None):
            return StopReason.CONVERGED

        size = 2000 if len(sample) > _FEW_ROWS else 7000 if epoch else 3000
        ground = Ground(sample, columns, build_library(sample, columns, size, self._rng))
        for _ in range(min(3 if is_close else 6 if epoch else 4, rounds - len(self._history))):
            if self._monitor.stop_reason:
                break
            pool.add(self._run(self._tasks(pool, ground) if self._history else _opening(ground)))
            self._history.append(
                Progress(len(self._history) + 1, rounds, pool.best(len(sample)).loss)
            )
            self._monitor.report(self._history[-1])
            if self._is_solved(pool, sample, ground):
                return StopReason.CONVERGED

        self._adopt(pool.leaders(len(sample), 3))
        if self._monitor.stop_reason:
            return self._monitor.stop_reason
        was_quiet, best = self._is_quiet, self.best
        self._is_quiet = growth.leaves_noise(best.formula, ground, self._rng)
        # The longer a formula, the likelier that a shorter one fits as well.
        patience = best.bits // 24 + 4 * (best.loss > _LOUD_LOSS) + (best.loss > _FAINT_LOSS)
        if was_quiet and self._is_quiet and not is_afresh and self._stale >= patience:
            return StopReason.NO_IMPROVEMENT
        return StopReason.MAX_STEPS if len(self._history) >= rounds else None

    def _columns(self, epoch: int) -> list[int]:
        """Now all of them, now those of the best formula and a few of the others."""
        everything = range(len(self.data.columns))
        if epoch % 4 == 0:
            return list(everything)
        used = columns_of(self.best.formula)
        idle = self._rng.permutation([i for i in everything if i not in used]).tolist()
        return sorted([*used, *idle[: 1 if self.best.loss < 0.01 else 4]])

    def _seeded_pool(self, sample: Sample, columns: Sequence[int], *, inherits: bool) -> Pool:
        for key in self._visits:
            self._visits[key] //= 2
        pool = Pool(visits=self._visits)
        pool.add([constant(sample)])
        if inherits:
            pool.add(refit(c.formula, sample, 4) for c in self.found.leaders(len(self.data), 4))
        pool.add(_attempt(lambda _: linear.plain_fits(sample, columns), self._rng))
        return pool

    def _tasks(self, pool: Pool, ground: Ground) -> list[Task]:
        rng = self._rng
        longest = pick((70, 100, 140, MAX_BITS), rng) + len(self._history)
        parents = pool.parents(4, longest, rng)
        accurate = pick(pool.front()[1:] or pool.front(), rng).formula
        transform = pick(linear.TRANSFORMS[:4] * 3 + linear.TRANSFORMS, rng)
        hint, is_ratio = pick(parents, rng), rng.random() < 0.35
        return [
            partial(linear.sparse_product, ground)
            if rng.random() < 0.15
            else partial(linear.sparse_sum, transform, is_ratio, hint, ground),
            *(partial(growth.grow, parent, ground) for parent in parents),
            partial(growth.condense, accurate, ground),
            partial(growth.rewrite, pick([accurate, *parents], rng), ground.sample),
        ]

    def _run(self, tasks: Sequence[Task]) -> Iterator[Candidate]:
        for task, rng in zip(tasks, self._rng.spawn(len(tasks)), strict=True):
            if self._monitor.stop_reason:
                return
            yield from _attempt(task, rng)

    def _is_solved(self, pool: Pool, sample: Sample, ground: Ground | None) -> bool:
        """Whether a formula is exact on all the rows. If so, it is shortened and adopted."""
        best = pool.best(len(sample))
        if not (best.is_exact and refit(best.formula, self.data, 5).is_exact):
            return False
        misses = 0
        while ground is not None and misses < best.bits // 36 and not self._monitor.stop_reason:
            tasks = [partial(growth.rewrite, best.formula, sample)] * 2
            pool.add(self._run([*tasks, partial(growth.condense, best.formula, ground)]))
            best, before = pool.best(len(sample)), best
            misses = misses + 1 if best is before else 0
        self.found.add(refit(candidate.formula, self.data, 5) for candidate in pool.front())
        return True

    def _adopt(self, candidates: Sequence[Candidate]) -> None:
        """Fit an epoch's leaders to all the rows, then revise the model of the errors."""
        rows = len(self.data)
        before = self.best.description_length(rows)
        self.found.add(refit(candidate.formula, self.data, 6) for candidate in candidates)
        if self._monitor.stop_reason:
            return
        self.found.add(growth.snap_all([self.best.formula], self.data))
        self._stale = self._stale + 1 if before - self.best.description_length(rows) < 2 else 0
        self.data = reweighted(self._given, self.best.formula)
        kept, self.found = self.found.leaders(rows, 6), Pool()
        self.found.add([constant(self.data), *(refit(c.formula, self.data, 2) for c in kept)])


def _opening(ground: Ground) -> list[Task]:
    """The linear proposers, which need no parent."""
    sums = [partial(linear.sparse_sum, t, False, None, ground) for t in linear.TRANSFORMS[:4]]
    ratio = partial(linear.sparse_sum, linear.TRANSFORMS[0], True, None, ground)
    return [*sums, ratio, partial(linear.sparse_product, ground)]
