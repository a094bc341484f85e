"""Mini-batch gradient descent for any module."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import batch_mean_loss, mean_loss
from feedfwd.solvers._monitor import Monitor, Solution
from feedfwd.solvers._rows import Rows
from feedfwd.solvers.descent import descend, shuffled_batches
from feedfwd.solvers.optimizer import Optimizer

_MOST_JUDGED_ROWS = 20_000
_CHUNK_ROWS = 4096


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
    capture: bool = False,
) -> Solution:
    """Fit `module` with Adam, and leave it in evaluation mode with the best weights seen.

    The best are those with the lowest loss on `validation`, whose rise also ends the run, or
    else on `train`. The history's training loss is the mean over the batches since the last report.

    Args:
        learning_rate: The peak of a short warm-up, from which the rate falls to zero.
        penalty: Gives a term to add to each batch's loss.
        generator: Orders the rows.
        capture: On a GPU, replay the step as a CUDA graph. The module and the penalty must then
            never read a value back to the CPU.

    Examples:
        >>> line, x = torch.nn.Linear(1, 1), torch.linspace(-1, 1, 50)[:, None]
        >>> options = {"steps": 300, "batch_size": 16, "learning_rate": 0.1}
        >>> _ = gradient_descent(line, Rows(x, 3 * x), generator=torch.Generator(), **options)
        >>> round(line.weight.item(), 1)
        3.0
    """
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = Optimizer(dict.fromkeys(trained, learning_rate), weight_decay=weight_decay)
    judged = (validation or train).sample(_MOST_JUDGED_ROWS, generator)

    recent = _RecentMean(train.inputs.device)

    def batch_loss(indices: Tensor) -> Tensor:
        batch = train[indices]
        loss = batch_mean_loss(module(batch.inputs), batch.targets, batch.weights)
        loss = loss if penalty is None else loss + penalty()
        recent.add(loss)
        return loss

    @torch.no_grad()
    def judge() -> float:
        module.eval()
        outputs = torch.cat([module(inputs) for inputs in judged.inputs.split(_CHUNK_ROWS)])
        module.train()
        loss = mean_loss(outputs, judged.targets, judged.weights)
        # Without validation rows, the best weights are those that minimise what is minimised.
        return float(loss if penalty is None or validation else loss + penalty())

    solution = descend(
        optimizer,
        batch_loss,
        shuffled_batches(len(train), batch_size, generator, train.inputs.device),
        judge,
        steps=steps,
        stops_early=validation is not None and validation is not train,
        monitor=monitor or Monitor(),
        capture=capture,
        training_loss=recent.take,
    )
    module.eval()
    return solution


class _RecentMean:
    """The mean of some losses, summed on their device so that a CUDA graph can replay it."""

    def __init__(self, device: torch.device) -> None:
        self._total, self._count = torch.zeros((), device=device), torch.zeros((), device=device)
        self._mean = math.nan

    def add(self, loss: Tensor) -> None:
        self._total += loss.detach()
        self._count += 1

    def take(self) -> float:
        """The mean since the last call; if nothing came since, the last mean again."""
        if self._count:
            self._mean = float(self._total / self._count)
            self._total.zero_()
            self._count.zero_()
        return self._mean
