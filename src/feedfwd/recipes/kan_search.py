"""The search over shapes, starts and grids for a KAN small enough for Levenberg-Marquardt."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import torch

from feedfwd._kernels.kan import without_numba
from feedfwd.nn import KAN
from feedfwd.recipes.kan_settings import Candidate, Hidden, Ledger, Settings
from feedfwd.recipes.kan_trial import random_start, train_round
from feedfwd.solvers import Rows

# Starts are compared on this grid and this many rows, in rounds of these lengths: hidden values
# move most at first, and the grids follow them between rounds.
_COARSE_GRID = 5
_COARSE_ROWS = 500
_COARSE_ROUNDS = (5, 10, 15)
_ROUND_STEPS = 20
# Once this many starts have reached a shape's lowest loss, a lower one is unlikely.
_AGREEING_STARTS = 5
_MAX_GRID = 160
_CHEAP_PARAMETERS, _MAX_PARAMETERS = 500, 1500
# Losses on standardised targets: a root mean square error of 3e-7 needs no refining, and one of 3%
# shows data clean enough for a longer search to pay.
_EXACT_LOSS = 1e-13
CLEAN_LOSS = 1e-3
# What a few validation rows beyond the training rows can make of an exact fit's loss.
_NEARLY_EXACT_LOSS = 1e-8
# A start with this many times the lowest loss of any start is not refined.
_HOPELESS = 3
# Floating-point operations for the search, about 2e10 to a second of one core: in all, and for
# each row, since few rows cannot tell many networks apart. On 150 rows, five times the work gave
# noisy tables no lower error, and exact laws a quarter less.
_WORK_ON_NOISY_DATA, _WORK_ON_NOISY_ROW = 5e10, 6.5e7
_WORK_ON_CLEAN_DATA, _WORK_ON_CLEAN_ROW = 1.5e11, 1.15e8
_FEWEST_ROWS = 120
# Calls take as long as this at any size: those of a round, of a step, and of each output in it.
_ROUND_CALLS, _STEP_CALLS, _OUTPUT_CALLS = 1.2e8, 1.7e7, 5e6
# Up to here, moving the grids in plain torch takes little time and memory.
_MOST_PLAIN_ROWS = 20_000
# The rest is kept for refining the best start.
_SHARE_FOR_RETRIES = 0.7


class Search:
    """Tries starts of given shapes, refines the promising ones and keeps the best.

    Args:
        train: Float64 rows to fit, in random order.
        held: Rows to choose by.
        settings: Without `hidden`, idle edges and nodes are pruned on the way. Without `grid`,
            the grid doubles while that helps.
    """

    def __init__(
        self,
        train: Rows,
        held: Rows,
        settings: Settings,
        *,
        n_outputs: int,
        generator: torch.Generator,
        ledger: Ledger,
    ) -> None:
        self._train, self._held, self._settings = train, held, settings
        self._n_outputs, self._generator, self._ledger = n_outputs, generator, ledger
        self._work = 0.0
        self.best: Candidate | None = None

    @without_numba()
    def run(self, shapes: Iterable[Hidden]) -> Candidate | None:
        """Try up to one start for each of `shapes`, until one is exact. None if all are too big."""
        lowest = math.inf
        for start in self._promising_starts(shapes):
            lowest = min(lowest, start.loss)
            if self.best is None or start.loss < _HOPELESS * lowest:
                found = self._refine(start)
                if found.beats(self.best) and (found := self._pruned(found)).beats(self.best):
                    self.best = found
            if _is_exact(self.best or start) or self._ledger.stop_reason:
                break
        if self.best is not None and self._settings.hidden is None:
            self.best = self._simplified(self.best)
        return self.best

    def finish(self, kan: KAN, rows: Rows) -> None:
        """Fit `kan` to all of `rows`, or to as many as the budget for clean data affords."""
        grid, steps = kan.layers[0].grid, _ROUND_STEPS // 2
        share = _WORK_ON_CLEAN_DATA / (steps * self._step_work(_widths(kan), grid, len(rows)))
        rows = rows[: max(int(len(rows) * share), len(self._train))]
        if not self._ledger.stop_reason:
            with without_numba(len(rows) <= _MOST_PLAIN_ROWS):
                self._round(kan, rows, grid, steps)

    def _promising_starts(self, shapes: Iterable[Hidden]) -> Iterator[Candidate]:
        """Of each run of equal shapes: a clean start at once, and otherwise only the best one."""
        for hidden, repeats in groupby(shapes):
            starts: list[Candidate] = []
            to_beat = math.inf
            for _ in repeats:
                if (start := self._start(hidden)) is None:
                    break
                starts = sorted([*starts, start], key=lambda start: start.loss)
                if start.loss < min(to_beat, CLEAN_LOSS):
                    to_beat = 0.8 * start.loss
                    yield start
                agreeing = sum(other.loss <= 1.03 * starts[0].loss for other in starts)
                spent = self._work > _SHARE_FOR_RETRIES * self._budget()
                if agreeing >= _AGREEING_STARTS or spent or self._ledger.stop_reason:
                    break
            if starts and to_beat == math.inf:
                yield starts[0]

    def _start(self, hidden: Hidden) -> Candidate | None:
        settings = self._settings
        widths = [self._train.inputs.shape[1], *hidden, self._n_outputs]
        if (grid := self._starting_grid(widths)) is None:
            return None
        rows = self._train[: max(_COARSE_ROWS, 3 * settings.size(widths, grid))]
        kan = random_start(
            widths,
            rows.inputs,
            grid=grid,
            order=settings.order,
            basis=settings.basis,
            generator=self._generator,
        )
        loss = math.inf
        for steps in _COARSE_ROUNDS:
            before, loss = loss, self._round(kan, rows, grid, steps, fresh=True)
            if loss > 0.9 * before:  # settled
                break
        return Candidate.judged(kan, loss, self._held)

    def _starting_grid(self, widths: Hidden) -> int | None:
        """None if the network is too costly."""
        if (fixed := self._settings.grid) is not None:
            affords = self._affords(widths, fixed, 2 * _ROUND_STEPS)
            return min(fixed, _COARSE_GRID) if affords else None
        if len(widths) > 2 or len(self._train) >= _COARSE_ROWS:
            return _COARSE_GRID if self._affords(widths, _COARSE_GRID, 2 * _ROUND_STEPS) else None
        # A sum of curves needs few steps, and is how a short, wide table sheds its idle columns.
        grids = (grid for grid in (_COARSE_GRID, 2, 1) if self._affords(widths, grid, _ROUND_STEPS))
        return next(grids, None)

    def _refine(self, start: Candidate) -> Candidate:
        """Train on all rows, then on ever finer grids while that helps."""
        fixed = self._settings.grid
        loss = self._round(start.kan, self._train, start.kan.layers[0].grid, _ROUND_STEPS)
        best = Candidate.judged(start.kan, loss, self._held)
        while (grid := best.kan.layers[0].grid) < (fixed or _MAX_GRID):
            finer = min(2 * grid, fixed or _MAX_GRID)
            # A small effect may show only on a finer grid, so edges stay while they cost little.
            if self._settings.size(_widths(best.kan), finer) > _CHEAP_PARAMETERS:
                best = self._pruned(best)
            if fixed:
                best = self._retrained(best, finer)
                continue
            if not self._may_gain(best, finer):
                break
            coarse, fine = best, self._retrained(best, finer)
            if not self._train.has_classes and _gains_as_if_exact(coarse, fine):
                best = fine
                continue
            best = fine if fine.beats(coarse) else coarse
            outgrown = self._settings.size(_widths(best.kan), finer) > len(self._train)
            if outgrown or best.loss > 0.8 * coarse.loss or not best.beats(self.best):
                break
        return best

    def _may_gain(self, candidate: Candidate, grid: int) -> bool:
        """Whether to try `candidate` on this finer grid. On noisy data, only the leader is."""
        return (
            candidate.train_loss >= _EXACT_LOSS
            and (candidate.loss < CLEAN_LOSS or candidate.beats(self.best))
            and self._affords(_widths(candidate.kan), grid, _ROUND_STEPS // 2, candidate.loss)
            and not self._ledger.stop_reason
        )

    def _retrained(self, candidate: Candidate, grid: int) -> Candidate:
        kan = copy.deepcopy(candidate.kan)
        loss = self._round(kan, self._train, grid, _ROUND_STEPS)
        return Candidate.judged(kan, loss, self._held)

    def _pruned(self, candidate: Candidate) -> Candidate:
        """Without the edges no larger than the fit of a few coefficients to the errors would be."""
        if self._settings.hidden is not None:
            return candidate
        chance = (8 * min(candidate.train_loss, 1) / max(len(self._train), 100)) ** 0.5
        kan = candidate.kan.prune(self._train.inputs, chance)
        return Candidate.judged(kan, candidate.train_loss, self._held)

    def _simplified(self, candidate: Candidate) -> Candidate:
        """Without the edges smaller than the errors, unless validation misses them."""
        kan = candidate.kan.prune(self._train.inputs, min(candidate.train_loss**0.5, 0.1))
        if _edges(kan) == _edges(candidate.kan) or self._ledger.stop_reason:
            return candidate
        simpler = self._retrained(replace(candidate, kan=kan), kan.layers[0].grid)
        return candidate if candidate.beats(simpler) and not _is_exact(simpler) else simpler

    def _round(self, kan: KAN, rows: Rows, grid: int, steps: int, *, fresh: bool = False) -> float:
        ledger, before = self._ledger, self._ledger.steps
        loss = train_round(kan, rows, grid=grid, steps=steps, fresh=fresh, monitor=ledger.new_run())
        step_work = self._step_work(_widths(kan), grid, len(rows))
        self._work += _ROUND_CALLS + (ledger.steps - before) * step_work
        return loss

    def _step_work(self, widths: Hidden, grid: int, rows: int) -> float:
        """The Jacobian and its square, the solves, and the calls that cost the same at any size."""
        size = self._settings.size(widths, grid)
        each_output = rows * size * (size + 200) + _OUTPUT_CALLS
        return self._n_outputs * each_output + 2 * size**3 + _STEP_CALLS

    def _budget(self, loss: float = math.inf, *, by_rows: bool = True) -> float:
        loss = min(loss, math.inf if self.best is None else self.best.loss)
        rows = max(len(self._train), _FEWEST_ROWS) if by_rows else math.inf
        retries = 0 if self._settings.hidden is None else _WORK_ON_NOISY_DATA
        if loss < CLEAN_LOSS and not self._train.has_classes:
            return min(retries + _WORK_ON_CLEAN_DATA, rows * _WORK_ON_CLEAN_ROW)
        return min(retries + _WORK_ON_NOISY_DATA, rows * _WORK_ON_NOISY_ROW)

    def _affords(self, widths: Hidden, grid: int, steps: int, loss: float = math.inf) -> bool:
        settings, work = self._settings, steps * self._step_work(widths, grid, len(self._train))
        # However few the rows, a grid that the user asked for is tried, and one start of a shape.
        is_asked = settings.grid is not None or (settings.hidden is not None and self._work == 0)
        return (
            settings.allows(widths, grid)
            and settings.size(widths, grid) <= _MAX_PARAMETERS
            and self._work + work < self._budget(loss, by_rows=not is_asked)
        )


def _gains_as_if_exact(coarse: Candidate, fine: Candidate) -> bool:
    """A cubic spline's loss falls 256-fold on a doubled grid, until it meets the noise.

    The median tells, since one row beyond the training rows can then set the mean.
    """
    typical_gain = bool(fine.parts.median() < coarse.parts.median() / 4)
    return typical_gain and fine.loss < max(2 * coarse.loss, _NEARLY_EXACT_LOSS)


def _is_exact(found: Candidate) -> bool:
    return found.loss < 1e2 * _EXACT_LOSS or (
        found.train_loss < _EXACT_LOSS and found.loss < _NEARLY_EXACT_LOSS
    )


def _widths(kan: KAN) -> Hidden:
    return [kan.layers[0].in_features, *kan.nodes]


def _edges(pruned: KAN) -> int:
    return sum(int(layer.mask.sum()) for layer in pruned.layers)
