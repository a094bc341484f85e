"""Linear least squares, a chunk of rows at a time and in float64."""

import math
from typing import Any

import torch

from feedfwd.solvers._damped_steps import CHUNK_ENTRIES, exact
from feedfwd.solvers._monitor import Solution, StopReason
from feedfwd.solvers._rows import Rows

# QR is twice as fast on blocks that stay in the cache.
_BLOCK_ROWS = 4096


@torch.no_grad()
def least_squares(module: Any, train: Rows, *, ridge: float = 0.0) -> Solution:
    """Solve for the last layer of a module that computes `module.linear(module.features(x))`.

    It minimises the weighted sum of squared errors plus `ridge` times the sum of squared weights;
    the bias is free. Rows are folded into a QR factor, so memory does not grow with them.
    Directions that the module's dtype cannot tell from zero get no weight.

    Examples:
        >>> from feedfwd.nn import RBF
        >>> rbf = RBF(1, 20, 1, generator=torch.Generator().manual_seed(0))
        >>> x = torch.linspace(-2, 2, 100)[:, None]
        >>> least_squares(rbf, Rows(x, x.sin())).loss < 1e-6
        True
    """
    linear = module.linear
    if train.has_classes or train.targets.shape != (len(train), linear.out_features):
        raise ValueError(
            f"targets must be floats of shape {(len(train), linear.out_features)}, got "
            f"{train.targets.dtype} of shape {tuple(train.targets.shape)}"
        )
    if not 0 <= ridge < math.inf:
        raise ValueError(f"ridge must be finite and not negative, got {ridge}")
    size = linear.in_features + 1
    weights = train.inputs.new_ones(len(train)) if train.weights is None else train.weights
    factor = torch.eye(
        size, size + linear.out_features, dtype=torch.float64, device=weights.device
    )[:-1] * math.sqrt(ridge)
    step = max(min(CHUNK_ENTRIES // size, _BLOCK_ROWS), size)
    columns = (train.inputs, train.targets, weights)
    with exact(module):
        for start in range(0, len(train), step):
            x, y, w = (values[start : start + step].double() for values in columns)
            block = (
                torch.cat([module.features(x), torch.ones_like(y[:, :1]), y], 1) * w.sqrt()[:, None]
            )
            factor = torch.linalg.qr(torch.cat([factor, block]), mode="r").R
    design, targets = factor[:, :size], factor[:, size:]
    solution = (
        torch.linalg.pinv(design, rtol=torch.finfo(linear.weight.dtype).eps ** 0.75) @ targets
    )
    linear.weight.copy_(solution[:-1].T)
    linear.bias.copy_(solution[-1])
    squares = (design @ solution - targets).square().sum() - ridge * solution[:-1].square().sum()
    loss = float(squares.clamp(min=0) / weights.sum()) / linear.out_features
    return Solution(StopReason.CONVERGED, 1, loss)
