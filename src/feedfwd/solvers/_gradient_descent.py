"""Mini-batch gradient descent for any module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import batch_mean_loss, mean_loss
from feedfwd.solvers._descent import descend, shuffled_batches
from feedfwd.solvers._monitor import Monitor, Solution
from feedfwd.solvers._optimizer import Optimizer
from feedfwd.solvers._rows import Rows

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
    else on `train`.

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
    judged = validation or train
    if len(judged) > _MOST_JUDGED_ROWS:
        judged = judged[torch.randperm(len(judged), generator=generator)[:_MOST_JUDGED_ROWS]]

    def batch_loss(indices: Tensor) -> Tensor:
        batch = train[indices]
        loss = batch_mean_loss(module(batch.inputs), batch.targets, batch.weights)
        return loss if penalty is None else loss + penalty()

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
    )
    module.eval()
    return solution
