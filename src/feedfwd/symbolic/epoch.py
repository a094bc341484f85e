"""One epoch of the search: a few rounds of proposals, on rows and a library of its own."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from feedfwd._kernels.expressions import Floats, Indices
from feedfwd.solvers import Monitor, Progress
from feedfwd.symbolic import growth, linear
from feedfwd.symbolic.expression import ONE, Group, count_fitted, total
from feedfwd.symbolic.fitting import DEAD_END, Candidate, Sample, constant, refit
from feedfwd.symbolic.growth import Ground
from feedfwd.symbolic.moves import pick
from feedfwd.symbolic.noise import leaves_noise
from feedfwd.symbolic.pool import MAX_BITS, Pool

Proposer = Callable[[np.random.Generator], list[Candidate]]


class Outcome(NamedTuple):
    """What an epoch found.

    Attributes:
        formulas: Its leaders and the incumbent, fitted to all the rows.
        history: One point for each round.
        visits: How often it made each outline a parent.
        is_cut_short: Whether the clock or the callback ended it.
        is_quiet: Whether the errors of the best of `formulas` look like noise.
    """

    formulas: list[Group]
    history: list[Progress]
    visits: Counter[str]
    is_cut_short: bool = False
    is_quiet: bool = False


@dataclass(frozen=True)
class Epoch:
    """All that decides an epoch's outcome besides the data, so that it can run anywhere.

    Attributes:
        rounds: The numbers of its rounds, from 0, among the search's `max_rounds`.
        weights: Of every row of the data, under the present model of the errors.
        rows: Those on which to propose formulas.
        incumbent: The best formula so far.
        heirs: The formulas to start from. With none, it starts afresh.
        is_rough: Whether the errors stay large, so that small terms are worth adding.
    """

    rounds: range
    max_rounds: int
    weights: Floats
    rows: Indices
    columns: Sequence[int]
    library_size: int
    incumbent: Group
    heirs: Sequence[Group]
    visits: Counter[str]
    is_rough: bool
    seed: int

    @np.errstate(all="ignore")
    def run(self, data: Sample, monitor: Monitor) -> Outcome:
        data, rng = replace(data, weights=self.weights), np.random.default_rng(self.seed)
        sample, visits, history = data[self.rows], self.visits.copy(), []
        ground = Ground(sample, self.columns, self.library_size, int(rng.integers(2**62)))
        pool = Pool(visits=visits)
        pool.add([constant(sample), *(refit(heir, sample, 4) for heir in self.heirs)])
        for number in self.rounds:
            pool.add(_propose(self._proposers(number, pool, ground, rng), rng, monitor))
            best = pool.best(len(sample))
            history.append(Progress(number + 1, self.max_rounds, best.loss))
            monitor.report(history[-1])
            if best.is_exact and refit(best.formula, data, 5).is_exact:
                if number > self.rounds.start:  # a power law or a line is as short as can be
                    _shorten(pool, ground, rng, monitor)
                front = [refit(member.formula, data, 5).formula for member in pool.front()]
                return Outcome(front, history, Counter())
            if monitor.stop_reason:
                break

        leaders = [self.incumbent, *(member.formula for member in pool.leaders(len(sample), 3))]
        found, is_quiet = Pool(), False
        found.add([constant(data), *(refit(leader, data, 6) for leader in leaders)])
        if not (is_cut_short := monitor.stop_reason is not None):
            found.add(growth.snap_all([found.best(len(data)).formula], data))
            is_quiet = leaves_noise(found.best(len(data)).formula, sample, ground.library, rng)
        formulas = [member.formula for member in found.leaders(len(data), 6)]
        return Outcome(formulas, history, visits - self.visits, is_cut_short, is_quiet)

    def _proposers(
        self, number: int, pool: Pool, ground: Ground, rng: np.random.Generator
    ) -> list[Proposer]:
        if number == self.rounds.start:
            return [partial(linear.plain_fits, ground)]
        if number == 1:
            return _opening(ground)
        longest = pick((70, 100, 140, MAX_BITS), rng) + number
        parents = pool.parents(4, longest, 3 * growth.SCEPTICAL_ROWS, rng)
        if self.is_rough:
            parents[2:] = pool.parents(2, MAX_BITS, 20 * len(ground.sample), rng)
        accurate = pick(pool.front()[1:] or pool.front(), rng).formula
        transform = pick(linear.TRANSFORMS[:4] * 3 + linear.TRANSFORMS, rng)
        hint, is_ratio = pick([accurate, *parents], rng), rng.random() < 0.35
        products = [partial(linear.sparse_product, ground)] if rng.random() < 0.2 else []
        return [
            *products,
            partial(linear.sparse_sum, transform, is_ratio, hint, ground),
            *(partial(growth.grow, parent, ground) for parent in parents),
            partial(growth.condense, accurate, ground),
            partial(growth.rewrite, pick([accurate, *parents], rng), ground.sample),
        ]


def _opening(ground: Ground) -> list[Proposer]:
    """The linear proposers, which need no parent."""
    sums = [partial(linear.sparse_sum, t, False, None, ground) for t in linear.TRANSFORMS[:4]]
    ratio = partial(linear.sparse_sum, linear.TRANSFORMS[0], True, total(ONE), ground)
    return [*sums, ratio, partial(linear.sparse_product, ground)]


def _propose(
    proposers: Sequence[Proposer], rng: np.random.Generator, monitor: Monitor
) -> Iterator[Candidate]:
    """What the first proposer offers, and those after it that there is time to start."""
    for proposer in proposers:
        with contextlib.suppress(*DEAD_END):
            yield from proposer(rng)
        if monitor.stop_reason:
            return


def _shorten(pool: Pool, ground: Ground, rng: np.random.Generator, monitor: Monitor) -> None:
    """Add shorter ways to write the pool's best formula, which is exact."""
    sample, misses = ground.sample, 0
    best = pool.best(len(sample))
    while not monitor.stop_reason:
        # Many constants can mimic a law to the last digit, so they earn a longer look.
        if misses >= best.bits // 36 + 3 * max(count_fitted(best.formula) - 4, 0):
            return
        rewrite = partial(growth.rewrite, best.formula, sample)
        condense = partial(growth.condense, best.formula, ground)
        pool.add(_propose([rewrite, rewrite, condense], rng, monitor))
        best, before = pool.best(len(sample)), best
        misses = misses + 1 if best is before else 0
