"""Mini-batch gradient descent."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import mean_loss
from feedfwd.solvers._monitor import Monitor, Progress, Solution, StopReason
from feedfwd.solvers._rows import Rows


def gradient_descent(
    module: nn.Module,
    train: Rows,
    *,
    validation: Rows | None = None,
    steps: int,
    batch_size: int,
    learning_rate: float,
    weight_decay: float = 0.0,
    penalty: Callable[[], Tensor] | None = None,
    generator: torch.Generator,
    monitor: Monitor | None = None,
) -> Solution:
    """Fit `module` with Adam, and leave it with the best weights seen."""
    monitor = monitor or Monitor()
    judged = validation or train
    optimizer = torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=weight_decay)

    def judge() -> float:
        with torch.no_grad():
            return mean_loss(module(judged.inputs), judged.targets, judged.weights).item()

    best, best_state, history = judge(), copy.deepcopy(module.state_dict()), []
    reason, step = None, 0
    while reason is None and step < steps:
        step += 1
        optimizer.param_groups[0]["lr"] = learning_rate * min(1, 2 * (steps + 1 - step) / steps)
        batch = train
        if batch_size < len(train):
            batch = train[torch.randint(len(train), (batch_size,), generator=generator)]
        loss = mean_loss(module(batch.inputs), batch.targets, batch.weights)
        optimizer.zero_grad()
        (loss if penalty is None else loss + penalty()).backward()
        optimizer.step()
        if step % max(1, steps // 30) == 0 or step == steps:
            score = judge()
            if score < best:
                best, best_state = score, copy.deepcopy(module.state_dict())
            history.append(Progress(step, steps, loss.item(), score if validation else math.nan))
            reason = monitor.report(history[-1]) if math.isfinite(score) else StopReason.DIVERGED
    module.load_state_dict(best_state)
    return Solution(reason or StopReason.MAX_STEPS, step, best, tuple(history))
