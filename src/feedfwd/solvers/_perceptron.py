"""The perceptron rule for a module. `perceptron_epochs.py` explains it."""

import torch

from feedfwd.nn import Perceptron
from feedfwd.solvers._monitor import Monitor, Solution
from feedfwd.solvers._rows import Rows
from feedfwd.solvers.perceptron_epochs import run_epochs
from feedfwd.solvers.perceptron_examples import Examples
from feedfwd.solvers.perceptron_state import PerceptronState


def perceptron_rule(
    module: Perceptron,
    train: Rows,
    *,
    epochs: int = 100,
    average: bool = True,
    pocket: bool = False,
    generator: torch.Generator | None = None,
    monitor: Monitor | None = None,
) -> Solution:
    """Fit `module` from its present weights, until an epoch has no mistake.

    Losses are the share of rows that are mistakes. The arithmetic is float64, on the CPU.

    Args:
        module: Has one output for two classes, else one for each.
        train: Finite inputs, with class indices as targets.
        epochs: The most passes over the rows.
        average: End with the average of the weights after every row, not with the last.
        pocket: End with whichever weights made the fewest mistakes on all rows.
        generator: Shuffles the rows for each epoch. Without one they go in order.
        monitor: The time limit and the callback.
    """
    n_classes = max(module.out_features, 2)
    examples = _checked(train, module.in_features, n_classes)
    state = PerceptronState.zeros(module.in_features, n_classes, average=average, n_scaled=0)
    start = torch.column_stack([module.weight, module.bias]).detach().cpu().double()
    state.weights = start.numpy()
    solution, _ = run_epochs(
        state, [examples], epochs=epochs, pocket=pocket, generator=generator, monitor=monitor
    )
    module.load_state_dict(state.module().state_dict())
    return solution


def _checked(rows: Rows, n_features: int, n_classes: int) -> Examples:
    """`rows` for kernels that check no bounds."""
    inputs, targets = rows.inputs.detach().cpu(), rows.targets.cpu()
    if len(rows) == 0 or inputs.shape[1:] != (n_features,) or targets.shape != (len(rows),):
        raise ValueError(
            f"inputs must have shape (rows, {n_features}) and targets (rows,), "
            f"got {tuple(inputs.shape)} and {tuple(targets.shape)}"
        )
    if not rows.has_classes or targets.min() < 0 or targets.max() >= n_classes:
        raise ValueError(
            f"targets must be class indices from 0 to {n_classes - 1}, got {targets.unique()}"
        )
    if not inputs.isfinite().all():
        raise ValueError("inputs must be finite, got NaN or infinity")
    inputs = inputs if inputs.dtype == torch.float32 else inputs.double()
    weights = None if rows.weights is None else rows.weights.detach().cpu().double()
    if weights is not None and weights.shape != targets.shape:
        raise ValueError(f"weights must have shape ({len(rows)},), got {tuple(weights.shape)}")
    return Examples(
        inputs.contiguous().numpy(),
        targets.long().contiguous().numpy(),
        None if weights is None else weights.contiguous().numpy(),
    )
