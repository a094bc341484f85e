"""The loop of mini-batch training: the schedule, the best weights, and when to stop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from feedfwd.solvers._cuda_graph import GraphedStep
from feedfwd.solvers._monitor import Monitor, Progress, Solution, StopReason
from feedfwd.solvers.optimizer import Optimizer

_WARM_UP = 0.03
# What is judged is a moving average over about this share of the steps so far. It is free of the
# noise of a high learning rate, which would pass for overfitting.
_AVERAGED_SHARE = 0.12
_JUDGEMENTS = 16
_MOST_STEPS_BETWEEN_REPORTS = 50


@dataclass
class _Run:
    """All that the loop must remember in order to go on, besides the optimizer's own state.

    Attributes:
        done: The share of the schedule that has passed; `next_judged` is when to judge again.
        was_hurried: Whether the clock has moved the schedule on faster than the steps.
    """

    average: Tensor
    best_weights: Tensor
    best_loss: float
    best_step: int = 0
    last_loss: float = math.nan
    step: int = 0
    done: float = 0.0
    next_judged: float = 0.0
    was_hurried: bool = False
    history: list[Progress] = field(default_factory=list)

    def ending(self, stops_early: bool) -> StopReason | None:
        """Why no step should follow the latest judgement, whatever the clock says."""
        if not self.history:
            return None
        if not math.isfinite(self.last_loss):
            return StopReason.DIVERGED
        if self.done < 1 and not (stops_early and self._has_overfitted()):
            return None
        if self.was_hurried:  # the clock changed the rates, so a seed will not repeat
            return StopReason.TIME_LIMIT
        return StopReason.MAX_STEPS if self.done >= 1 else StopReason.NO_IMPROVEMENT

    def _has_overfitted(self) -> bool:
        """Whether the loss is clearly above its best at three judgements, well after that best."""
        latest = self.history[-1]
        waited = latest.step > 1.5 * self.best_step + 0.1 * latest.max_steps
        return waited and min(p.validation_loss for p in self.history[-3:]) > 1.01 * self.best_loss


def descend(
    optimizer: Optimizer,
    batch_loss: Callable[[Tensor], Tensor],
    batches: Iterator[Tensor],
    judge: Callable[[], float],
    *,
    steps: int,
    stops_early: bool,
    monitor: Monitor,
    capture: bool = False,
    training_loss: Callable[[], float] | None = None,
) -> Solution:
    """Take up to `steps` steps, and leave the weights that `judge` gave the lowest loss.

    The learning rate warms up and then falls to zero along a line, sooner if time runs short.
    `optimizer` takes no steps afterwards. If the monitor holds a checkpoint, the run goes on from
    there. If it has several workers, the gradients of their losses are added up.

    Args:
        stops_early: Whether `judge` uses held-out rows, so that a rising loss ends the run.
        capture: Whether the step may be replayed as a CUDA graph; see `GraphedStep`.
        training_loss: What to report in place of the last batch's loss, if `judge` has other units.
    """
    weights, replicas = optimizer.weights, monitor.replicas
    rate = weights.new_zeros(())
    run = _resumed(optimizer, monitor) or _Run(weights.clone(), weights.clone(), judge())
    batches = islice(batches, run.step, None)

    def eager_step(batch: Tensor) -> Tensor:
        loss = batch_loss(batch)
        optimizer.step(loss, rate, combine=replicas.sum_)
        run.average.lerp_(weights, 1 / (1 + _AVERAGED_SHARE * optimizer.count))
        return loss.detach()

    def judge_average() -> None:
        latest = weights.clone()
        weights.copy_(run.average)
        loss = judge()
        weights.copy_(latest)
        (run.last_loss,) = replicas.highest(math.inf if math.isnan(loss) else loss)
        if run.last_loss < run.best_loss:
            run.best_loss, run.best_step = run.last_loss, run.step
            run.best_weights.copy_(run.average)

    def progress(last_loss: Tensor, judged: float = math.nan) -> Progress:
        loss = last_loss.item() if training_loss is None else training_loss()
        return Progress(run.step, steps, loss, judged if stops_early else math.nan)

    def state() -> dict[str, Any]:
        return {"run": vars(run), "optimizer": optimizer.state}

    take_step: Callable[[Tensor], Tensor] = eager_step
    if capture and rate.is_cuda and replicas.size == 1:
        take_step = GraphedStep(eager_step, rate.device)

    seconds = monitor.seconds_left
    reason = run.ending(stops_early)
    while reason is None:
        run.step += 1
        rate.fill_(min(1, (run.done + 1 / steps) / _WARM_UP) * (1 - run.done))
        loss = take_step(next(batches))
        (due,) = replicas.highest(_share_of_schedule_due(monitor, seconds))
        run.done = max(run.done, run.step / steps, due)
        run.was_hurried |= run.done > run.step / steps
        if run.done >= run.next_judged:
            # Judgements are closer together at first, where a noisy table has its best one.
            run.next_judged = min(1.0, (math.sqrt(run.done) + 1 / _JUDGEMENTS) ** 2)
            judge_average()
            run.history.append(progress(loss, run.last_loss))
            monitor.report(run.history[-1])
            reason = run.ending(stops_early)
        elif run.step % _MOST_STEPS_BETWEEN_REPORTS == 0:
            monitor.report(progress(loss))
        cut_short = monitor.agreed_stop_reason()
        monitor.offer_checkpoint(run.step, state, is_last=bool(reason or cut_short))
        if cut_short and reason != StopReason.DIVERGED:
            reason = cut_short
    if run.history[-1].step < run.step:  # only now, so that a resumed run judges the same steps
        judge_average()
        run.history.append(progress(loss, run.last_loss))
    only_got_worse = run.best_step == 0 and run.last_loss > 100 * run.best_loss
    if only_got_worse or not math.isfinite(run.last_loss):
        reason = StopReason.DIVERGED
    weights.copy_(run.best_weights)
    optimizer.release()
    return Solution(reason, run.step, run.best_loss, tuple(run.history))


def shuffled_batches(
    n_rows: int, batch_size: int, generator: torch.Generator, device: torch.device
) -> Iterator[Tensor]:
    """Endless batches of one size, which go through all the rows in a new order each time."""
    batch_size = min(batch_size, n_rows)
    left = torch.empty(0, dtype=torch.int64, device=device)
    while True:
        order = torch.cat([left, torch.randperm(n_rows, generator=generator).to(device)])
        whole = len(order) - len(order) % batch_size
        yield from order[:whole].split(batch_size)
        left = order[whole:]


def _resumed(optimizer: Optimizer, monitor: Monitor) -> _Run | None:
    if (saved := monitor.load_checkpoint()) is None:
        return None
    for tensor, values in zip(optimizer.state, saved["optimizer"], strict=True):
        tensor.copy_(values)
    run = _Run(**saved["run"])
    run.average = run.average.to(optimizer.weights)
    run.best_weights = run.best_weights.to(optimizer.weights)
    run.history = [Progress(*point) for point in run.history]
    return run


def _share_of_schedule_due(monitor: Monitor, seconds: float) -> float:
    """Zero until half of the time has gone, then rising to one at the limit."""
    if math.isinf(seconds):
        return 0.0
    return min(1.0, 1 - 2 * monitor.seconds_left / seconds) if seconds > 0 else 1.0
