"""The perceptron rule, over epochs.

For two classes y = ±1, a row with `y (w·x + b) <= 0` is a mistake, and then `w += y x, b += y`.
The rule has converged when its weights make no mistake.

With more classes each has its own weights, and an update adds the row to those of its own class
and takes it from those of the best rival. Updates follow mistakes, and also leads narrower than the
mean amount by which an update moves a score. Without that, held-out accuracy was 2 to 6 points
lower on text and tables for the last weights, and up to 3 for the averaged ones.

If a unit vector u separates the rows with margin g, each update adds at least g to `w·u`. After M
updates, therefore, `g <= |w| / M`. That bound tells rows that need more epochs from rows that no
fair margin separates, which a plateau in the count of mistakes does not.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from feedfwd.solvers._monitor import Monitor, Progress, Solution, StopReason
from feedfwd.solvers.perceptron_examples import Examples, is_mistake
from feedfwd.solvers.perceptron_state import PerceptronState


class Epochs(NamedTuple):
    """How a run ended, and the number of mistakes in each of its epochs."""

    solution: Solution
    mistakes: list[int]


def run_epochs(
    state: PerceptronState,
    train: Sequence[Examples],
    *,
    validation: Examples | None = None,
    epochs: int,
    pocket: bool,
    least_margin: float = 0.0,
    patience: int = 10,
    generator: torch.Generator | None,
    monitor: Monitor | None,
) -> Epochs:
    """Apply the rule to the parts of `train` again and again, and leave the outcome in `state`.

    With `validation`, the epoch that does best on it is kept. With `least_margin`, a share of a
    row's length, the run gives up once no such margin is possible or `validation` stops improving,
    which it considers every `patience` epochs. The pocket needs all rows in one part.
    """
    monitor = monitor or Monitor()
    total_weight = 0.0
    for part in train:
        state.observe(part)
        total_weight += part.total_weight
    best = _Pocket(validation or part) if pocket or validation else None
    floor = least_margin and least_margin * state.scale.radius(part)
    del part
    history, mistakes, reason = _resumed(state, generator, monitor)

    def separates(weights: np.ndarray) -> bool:
        return not any(part.error_rate(weights) for part in train)

    def saved() -> dict[str, Any]:
        random = None if generator is None else generator.get_state()
        return {"rule": state.to_plain(), "random": random, "epochs": (history, mistakes, ending)}

    while reason is None:
        count, weight = _epoch(state, train, generator, best if pocket else None)
        mistakes.append(count)
        epoch = len(mistakes)
        # If only mistakes update, an epoch without one changed nothing and so checked every row.
        converged = count == 0 and (not state.least_lead or separates(state.weights))
        if converged:
            _average_until_separating(state, train)
        takes_stock = floor > 0 and epoch % patience == 0
        if takes_stock and state.averages and not converged:  # the average often gets there first
            converged = separates(state.result())
        judged = math.nan if best is None else best.offer(state.result(), epoch)
        held_loss = judged if validation else math.nan
        history.append(Progress(epoch, epochs, weight / total_weight, held_loss))
        cut_short = monitor.report(history[-1])
        stale = validation and best and epoch - best.epoch >= patience
        ending = None
        if converged:
            ending = StopReason.CONVERGED
        elif epoch >= epochs:
            ending = StopReason.MAX_STEPS
        elif takes_stock and (stale or state.largest_margin < floor):
            ending = StopReason.NO_IMPROVEMENT
        reason = ending if converged else cut_short or ending
        if best is None:
            monitor.offer_checkpoint(epoch, saved, is_last=reason is not None)
    if best is not None:
        state.settle(best.weights)
    loss = history[-1].loss if best is None else best.error_rate
    return Epochs(Solution(reason, len(mistakes), loss, tuple(history)), mistakes)


def _resumed(
    state: PerceptronState, generator: torch.Generator | None, monitor: Monitor
) -> tuple[list[Progress], list[int], StopReason | None]:
    """Put back what a checkpoint holds, and give its history, its mistakes and any ending."""
    if (saved := monitor.load_checkpoint()) is None:
        return [], [], None
    rule = PerceptronState.from_plain(saved["rule"])
    state.weights[:], state.lags[:], state.counters[:] = rule.weights, rule.lags, rule.counters
    if generator is not None:
        generator.set_state(saved["random"])
    history, mistakes, ending = saved["epochs"]
    return [Progress(*point) for point in history], mistakes, ending and StopReason(ending)


def _epoch(
    state: PerceptronState,
    train: Sequence[Examples],
    generator: torch.Generator | None,
    pocket: "_Pocket | None",
) -> tuple[int, float]:
    """The number and the weight of the mistakes in one pass."""
    mistakes, weight = 0, 0.0
    for part in train:
        order = None if generator is None else shuffled(len(part), generator)
        if pocket is not None:
            return _sweep_with_pocket(state, part, order, pocket)
        sweep = state.learn(part, order)
        mistakes, weight = mistakes + sweep.mistakes, weight + sweep.mistaken_weight
    return mistakes, weight


def shuffled(size: int, generator: torch.Generator) -> np.ndarray:
    return torch.randperm(size, generator=generator, device="cpu").numpy()


class _Pocket:
    """The weights that have done best on some rows; of equals, the latest."""

    weights: np.ndarray

    def __init__(self, judge: Examples) -> None:
        self._judge = judge
        self.error_rate, self.epoch = math.inf, 0

    def offer(self, weights: np.ndarray, epoch: int | None = None) -> float:
        error_rate = self._judge.error_rate(weights)
        if error_rate < self.error_rate:
            self.epoch = self.epoch if epoch is None else epoch
        if error_rate <= self.error_rate:
            self.weights, self.error_rate = weights.copy(order="K"), error_rate
        return error_rate


def _sweep_with_pocket(
    state: PerceptronState, train: Examples, order: np.ndarray | None, pocket: _Pocket
) -> tuple[int, float]:
    """One epoch of Gallant's pocket rule: weights are judged when they set a record run."""
    order = np.arange(len(train)) if order is None else order
    mistakes, weight, record = 0, 0.0, 0
    while len(order):
        sweep = state.learn(train, order, record)
        pocket.offer(state.weights)
        mistakes, weight = mistakes + sweep.mistakes, weight + sweep.mistaken_weight
        order, record = order[sweep.rows :], sweep.run
    return mistakes, weight


def _average_until_separating(state: PerceptronState, train: Sequence[Examples]) -> None:
    """After convergence, let the average run on until it too makes no mistake.

    Further epochs would change no weight, and only draw the average towards the last weights, so
    it is enough to put the clock forward.
    """
    for part in train if state.averages else ():
        averaged = part.leads(state.result())
        wrong = is_mistake(averaged)
        if wrong.any():
            last, deficit = part.leads(state.weights)[wrong], -averaged[wrong].clip(max=0)
            # The average may keep this share of its distance from the last weights, less a tenth.
            state.clock /= 0.9 * float((last / (last + deficit)).min())
