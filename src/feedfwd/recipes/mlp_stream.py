"""Training an MLP on a stream, one batch after another."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import batch_mean_loss
from feedfwd.nn import MLPEnsemble
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Progress, Solution, StopReason
from feedfwd.solvers.optimizer import Optimizer

Moments = tuple[Tensor, Tensor, Tensor]
"""Adam's running means and its count of steps, which carry over from batch to batch."""

_BATCH_SIZE = 32
_WARM_UP_STEPS = 20
# The rate falls as the root of the steps taken, to a floor at which it can still follow a drift.
_HALVING_STEPS, _LEAST_SHARE = 300, 0.03


def continue_mlp(
    ensemble: MLPEnsemble,
    problem: Problem,
    moments: Moments | None,
    *,
    learning_rate: float,
    steps_before: int,
) -> tuple[Fitted, Moments]:
    """A copy of `ensemble` after one pass of Adam over the rows. Its curves stay as they are."""
    train = problem.train
    ensemble = copy.deepcopy(ensemble).to(train.inputs.device)
    optimizer = Optimizer(dict.fromkeys([*ensemble.weights, *ensemble.biases], learning_rate))
    _, *state = optimizer.state
    for tensor, saved in zip(state, moments or state, strict=True):
        tensor.copy_(saved)

    batches = torch.randperm(len(train), generator=problem.generator).split(_BATCH_SIZE)
    total = 0.0
    for step, indices in enumerate(batches, steps_before):
        batch = train[indices]
        loss = batch_mean_loss(ensemble(batch.inputs), batch.targets, batch.weights)
        share = max(_LEAST_SHARE, (1 + 3 * step / _HALVING_STEPS) ** -0.5)
        warmth = min(1.0, (float(optimizer.count) + 1) / _WARM_UP_STEPS)
        # A few rows give a noisier gradient, and take a shorter step.
        optimizer.step(loss, share * warmth * (len(batch) / _BATCH_SIZE) ** 0.5)
        total += loss.item() / len(batches)
    if not (math.isfinite(total) and optimizer.weights.isfinite().all()):
        raise ValueError("training diverged on this batch, which was undone; lower learning_rate")
    steps = steps_before + len(batches)
    solution = Solution(StopReason.MAX_STEPS, steps, total, (Progress(steps, steps, total),))
    momentum, mean_square, count = (tensor.cpu() for tensor in state)
    return Fitted(ensemble, solution), (momentum, mean_square, count)


def widened(ensemble: MLPEnsemble, inputs: Sequence[int], outputs: Sequence[int]) -> MLPEnsemble:
    """A copy with new inputs and outputs, whose weights start at zero.

    `inputs` and `outputs` give each one's position in `ensemble`, or -1 if it is new.
    """
    wider = copy.deepcopy(ensemble)
    curves = range(ensemble.config()["in_features"], ensemble.weights[0].shape[1])
    wider.weights[0] = _taken(wider.weights[0], 1, [*inputs, *curves])
    last = len(wider.weights) - 1
    wider.weights[last] = _taken(wider.weights[last], 2, outputs)
    wider.biases[last] = _taken(wider.biases[last], 2, outputs)
    return wider


def _taken(tensor: Tensor, axis: int, positions: Sequence[int]) -> nn.Parameter:
    slices = tensor.detach().movedim(axis, 0)
    padded = torch.cat([slices, torch.zeros_like(slices[:1])])
    return nn.Parameter(padded[list(positions)].movedim(0, axis).contiguous())
