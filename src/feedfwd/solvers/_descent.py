"""The loop of mini-batch training: the schedule, checkpoints, and when to stop."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from feedfwd.solvers._cuda_graph import GraphedStep
from feedfwd.solvers._monitor import Monitor, Progress, Solution, StopReason
from feedfwd.solvers._optimizer import Optimizer

_WARM_UP = 0.03
# What is judged is a moving average over about this share of the steps so far. It is free of the
# noise of a high learning rate, which would pass for overfitting.
_AVERAGED_SHARE = 0.12
_CHECKPOINTS = 16
_MOST_STEPS_BETWEEN_REPORTS = 50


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
    `optimizer` takes no steps afterwards.

    Args:
        stops_early: Whether `judge` uses held-out rows, so that a rising loss ends the run.
        capture: Whether the step may be replayed as a CUDA graph; see `GraphedStep`.
        training_loss: What to report in place of the last batch's loss, if `judge` has other units.
    """
    weights = optimizer.weights
    rate, average = weights.new_zeros(()), weights.clone()

    def eager_step(batch: Tensor) -> Tensor:
        loss = batch_loss(batch)
        optimizer.step(loss, rate)
        average.lerp_(weights, 1 / (1 + _AVERAGED_SHARE * optimizer.count))
        return loss.detach()

    def judge_average() -> float:
        latest = weights.clone()
        weights.copy_(average)
        loss = judge()
        weights.copy_(latest)
        return loss

    def progress(step: int, last_loss: Tensor, judged: float = math.nan) -> Progress:
        loss = last_loss.item() if training_loss is None else training_loss()
        return Progress(step, steps, loss, judged if stops_early else math.nan)

    take_step: Callable[[Tensor], Tensor] = eager_step
    if capture and rate.is_cuda:
        take_step = GraphedStep(eager_step, rate.device)

    best_loss, best_step, best_weights = judge(), 0, weights.clone()
    seconds = monitor.seconds_left
    history: list[Progress] = []
    step, done, checkpoint, reason = 0, 0.0, 0.0, None
    was_hurried = False
    while reason is None:
        step += 1
        rate.fill_(min(1, (done + 1 / steps) / _WARM_UP) * (1 - done))
        loss = take_step(next(batches))
        done = max(step / steps, _share_of_schedule_due(monitor, seconds))
        was_hurried |= done > step / steps
        if step % _MOST_STEPS_BETWEEN_REPORTS == 0 and done < checkpoint:
            monitor.report(progress(step, loss))
        if done < checkpoint and monitor.stop_reason is None:
            continue

        checkpoint = _next_checkpoint(done)
        judged = judge_average()
        if judged < best_loss:
            best_loss, best_step = judged, step
            best_weights.copy_(average)
        history.append(progress(step, loss, judged))
        reason = monitor.report(history[-1])
        if not math.isfinite(judged):
            reason = StopReason.DIVERGED
        elif reason is None and done >= 1:
            reason = StopReason.MAX_STEPS
        elif reason is None and stops_early and _has_overfitted(history, best_step, best_loss):
            reason = StopReason.NO_IMPROVEMENT
    if was_hurried and reason in (StopReason.MAX_STEPS, StopReason.NO_IMPROVEMENT):
        reason = StopReason.TIME_LIMIT  # the clock changed the rates, so a seed will not repeat
    if best_step == 0 and judged > 100 * best_loss:
        reason = StopReason.DIVERGED
    weights.copy_(best_weights)
    optimizer.release()
    return Solution(reason, step, best_loss, tuple(history))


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


def _share_of_schedule_due(monitor: Monitor, seconds: float) -> float:
    """Zero until half of the time has gone, then rising to one at the limit."""
    if math.isinf(seconds):
        return 0.0
    return min(1.0, 1 - 2 * monitor.seconds_left / seconds) if seconds > 0 else 1.0


def _next_checkpoint(done: float) -> float:
    """Checkpoints are closer together at first, where a noisy table has its best one."""
    return min(1.0, (math.sqrt(done) + 1 / _CHECKPOINTS) ** 2)


def _has_overfitted(history: list[Progress], best_step: int, best_loss: float) -> bool:
    """Whether the loss is clearly above its best at three checkpoints, well after that best."""
    latest = history[-1]
    waited = latest.step > 1.5 * best_step + 0.1 * latest.max_steps
    return waited and min(point.validation_loss for point in history[-3:]) > 1.01 * best_loss
