"""The search: rounds of independent tasks, in epochs that each draw fresh rows and a fresh library.

A task is a function of its arguments and its own generator, so the result does not depend on
where or in what order the tasks of a round run.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from feedfwd.solvers import Monitor, Progress, Solution, StopReason
from feedfwd.symbolic import growth, linear
from feedfwd.symbolic.expression import ONE, columns_of, count_fitted, total
from feedfwd.symbolic.fitting import DEAD_END, Candidate, Sample, constant, refit, reweighted
from feedfwd.symbolic.growth import Ground
from feedfwd.symbolic.moves import pick
from feedfwd.symbolic.pool import MAX_BITS, SHORT_BITS, Pool

Task = Callable[[np.random.Generator], list[Candidate]]

# Structure shows on a few rows. Only telling it from noise takes more.
_FEW_ROWS, _MANY_ROWS = 200, 2000
# Below this loss, noise hides nothing that more rows would show.
_FAINT_LOSS = 1e-7
# Laws that are still being pieced together soon get below this one.
_ROUGH_LOSS = 0.02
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
    def _is_rough(self) -> bool:
        """Whether the errors stay large, as on field data, where small terms are worth adding."""
        return len(self._history) > 10 and self.best.loss > _ROUGH_LOSS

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

    def _run_epoch(self, epoch: int, rounds: int) -> StopReason | None:
        # Starting afresh now and then frees the search from a structure that only nearly fits.
        is_afresh = epoch % (6 if self._is_rough else 3) == 2
        is_noisy = self._is_rough or (self._is_quiet and self.best.loss > _FAINT_LOSS)
        is_close = is_noisy and not is_afresh
        rows = self._rng.permutation(len(self.data))[: _MANY_ROWS if is_close else _FEW_ROWS]
        size = 2000 if is_close and len(rows) > _FEW_ROWS else 7000 if epoch else 3000
        ground = Ground(self.data[rows], self._columns(epoch), size, int(self._rng.integers(2**62)))
        pool = self._inherited_pool(ground.sample, is_afresh)
        for step in range(min(4 if is_close else 7 if epoch else 5, rounds - len(self._history))):
            if step == 0:
                pool.add(_attempt(partial(linear.plain_fits, ground), self._rng))
            else:
                tasks = self._tasks(pool, ground) if epoch + step > 1 else _opening(ground)
                pool.add(self._run(tasks))
            loss = pool.best(len(rows)).loss
            self._history.append(Progress(len(self._history) + 1, rounds, loss))
            self._monitor.report(self._history[-1])
            if self._is_solved(pool, ground, shortens=step > 0):
                return StopReason.CONVERGED
            if self._monitor.stop_reason:
                break

        self._adopt(pool.leaders(len(rows), 3))
        if self._monitor.stop_reason or len(self._history) >= rounds:
            return self._monitor.stop_reason or StopReason.MAX_STEPS
        was_quiet, best = self._is_quiet, self.best
        self._is_quiet = growth.leaves_noise(best.formula, ground, self._rng)
        # The longer a formula, the likelier that a shorter one fits as well.
        patience = best.bits // 24 + 4 * (best.loss > _LOUD_LOSS) + (best.loss > _FAINT_LOSS)
        is_done = was_quiet and self._is_quiet and not is_afresh and self._stale >= patience
        return StopReason.NO_IMPROVEMENT if is_done else None

    def _columns(self, epoch: int) -> list[int]:
        """Now all of them, now those of the best formula and a few of the others."""
        everything = range(len(self.data.columns))
        if epoch % 4 == 0:
            return list(everything)
        used = columns_of(self.best.formula)
        idle = self._rng.permutation([i for i in everything if i not in used]).tolist()
        return sorted([*used, *idle[: 1 if self.best.loss < 0.01 else 4]])

    def _inherited_pool(self, sample: Sample, is_afresh: bool) -> Pool:
        for key in self._visits:
            self._visits[key] //= 2
        pool = Pool(visits=self._visits)
        heirs = [] if is_afresh else self.found.leaders(len(self.data), 4)
        pool.add([constant(sample), *(refit(heir.formula, sample, 4) for heir in heirs)])
        return pool

    def _tasks(self, pool: Pool, ground: Ground) -> list[Task]:
        rng = self._rng
        longest = pick((70, 100, 140, MAX_BITS), rng) + len(self._history)
        parents = pool.parents(4, longest, 3 * growth.SCEPTICAL_ROWS, rng)
        if self._is_rough:
            parents[2:] = pool.parents(2, MAX_BITS, 20 * len(ground.sample), rng)
        accurate = pick(pool.front()[1:] or pool.front(), rng).formula
        transform = pick(linear.TRANSFORMS[:4] * 3 + linear.TRANSFORMS, rng)
        hint, is_ratio = pick([accurate, *parents], rng), rng.random() < 0.35
        solvers = [partial(linear.sparse_product, ground)] if rng.random() < 0.2 else []
        return [
            *solvers,
            partial(linear.sparse_sum, transform, is_ratio, hint, ground),
            *(partial(growth.grow, parent, ground) for parent in parents),
            partial(growth.condense, accurate, ground),
            partial(growth.rewrite, pick([accurate, *parents], rng), ground.sample),
        ]

    def _run(self, tasks: Sequence[Task]) -> Iterator[Candidate]:
        """Run the tasks that there is time to start, where `joblib.parallel_config` says."""
        jobs = map(delayed(_attempt), tasks, self._rng.spawn(len(tasks)))
        timely = itertools.takewhile(lambda _: not self._monitor.stop_reason, jobs)
        return itertools.chain(*Parallel(pre_dispatch="n_jobs")(timely))

    def _is_solved(self, pool: Pool, ground: Ground, *, shortens: bool) -> bool:
        """Whether a formula is exact on all the rows. If so, it is adopted."""
        sample = ground.sample
        best = pool.best(len(sample))
        if not (best.is_exact and refit(best.formula, self.data, 5).is_exact):
            return False
        misses = 0
        while shortens and not self._monitor.stop_reason:
            # Many constants can mimic a law to the last digit, so they earn a longer look.
            if misses >= best.bits // 36 + 3 * max(count_fitted(best.formula) - 4, 0):
                break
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
    ratio = partial(linear.sparse_sum, linear.TRANSFORMS[0], True, total(ONE), ground)
    return [*sums, ratio, partial(linear.sparse_product, ground)]
