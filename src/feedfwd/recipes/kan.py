"""A KAN with nothing to tune: its shape, grid and smoothing are chosen by validation.

Small networks come first, fitted by Levenberg-Marquardt from several starts. On clean smooth data
one of them is nearly exact and the fit ends there. Otherwise a wide network, trained by gradient
descent, competes with the best of them.
"""

import torch

from feedfwd.recipes.kan_descent import fit_by_descent
from feedfwd.recipes.kan_search import CLEAN_LOSS, Search
from feedfwd.recipes.kan_settings import Hidden, Ledger, Settings
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Rows, Solution, StopReason

# One start for each entry, from simple to rich; a pair is (sums, products). A narrow network
# is exact when it matches the function, but often starts badly, so it is listed again.
SHAPES: tuple[Hidden, ...]
SHAPES = ((), (1,), (1,), (1,), (2,), ((0, 1),), (5,), (4, 2), ((2, 2),), (10,))
# About one start in four finds a narrow deep network's best fit; all of 30 fail once in 5,000.
_STARTS = 30
# More rows than these hardly change which network is chosen.
_SEARCH_ROWS = 4000
_HELD_ROWS = 10_000
_MAX_STEPS = 20_000


def fit_kan(problem: Problem, settings: Settings) -> Fitted:
    """Fit a float64 `KAN`."""
    train, held = problem.hold_out()
    train = _shuffled(train, problem.generator)
    spared_rows = len(train) < len(problem.train)
    if spared_rows or problem.validation is not None:
        held = _shuffled(held, problem.generator)[:_HELD_ROWS]
    else:
        held = train
    ledger = Ledger(problem.monitor, settings.max_iter or _MAX_STEPS)
    search = Search(
        train[:_SEARCH_ROWS],
        held,
        settings,
        n_outputs=problem.n_outputs,
        generator=problem.generator,
        ledger=ledger,
    )
    best = search.run(SHAPES if settings.hidden is None else [settings.hidden] * _STARTS)
    reason = StopReason.CONVERGED

    if best is None or (best.loss > CLEAN_LOSS and not ledger.stop_reason):
        wide, wide_reason = fit_by_descent(
            train,
            held,
            settings,
            n_outputs=problem.n_outputs,
            generator=problem.generator,
            ledger=ledger,
            rival=best,
        )
        if wide.beats(best):
            best, reason = wide, wide_reason
    assert best is not None
    if best is search.best and (spared_rows or len(train) > _SEARCH_ROWS):
        search.finish(best.kan, _shuffled(problem.train, problem.generator))
    reason = reason if reason == StopReason.DIVERGED else ledger.stop_reason or reason
    return Fitted(best.kan, Solution(reason, ledger.steps, best.loss, tuple(ledger.history)))


def _shuffled(rows: Rows, generator: torch.Generator) -> Rows:
    return rows[torch.randperm(len(rows), generator=generator).to(rows.inputs.device)]
