"""Levenberg-Marquardt on rows of data."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import class_logits, row_losses
from feedfwd.solvers._damped_steps import (
    CHUNK_ENTRIES,
    NormalEquations,
    Penalty,
    Weights,
    damped_steps,
    exact,
)
from feedfwd.solvers._jacobian import Jacobian
from feedfwd.solvers._monitor import Monitor, Solution
from feedfwd.solvers._rows import Rows
from feedfwd.solvers._spline_jacobian import SplineJacobian, is_spline_kan


def levenberg_marquardt(
    module: nn.Module,
    train: Rows,
    *,
    validation: Rows | None = None,
    steps: int = 100,
    weight_decay: float = 0.0,
    penalty: Penalty | None = None,
    target_loss: float = 0.0,
    tolerance: float = 1e-4,
    patience: int = 10,
    damping: float = 1e-2,
    monitor: Monitor | None = None,
) -> Solution:
    """Fit a small module by damped Gauss-Newton steps, on all rows at once.

    Float targets are fitted by mean squared error and class indices by cross-entropy. A step costs
    about `rows * outputs * parameters**2` operations, so this suits up to a few thousand
    parameters; there it reaches errors that gradient descent does not. The arithmetic is float64
    whatever the module's dtype, dropout is off, and frozen parameters stay as they are.

    Args:
        module: Maps (rows, features) to (rows, outputs), each row by itself.
        train: The rows to fit, on the module's device.
        validation: If given, the weights that do best on these rows are kept.
        steps: The most steps to take.
        weight_decay: Adds this times the sum of squared parameters to the loss.
        penalty: A symmetric matrix Q that adds wᵀQw to the loss, where w is the trainable
            parameters, flattened and joined. Or a function that gives Q before each step, from
            the loss's curvature (half its Gauss-Newton Hessian) and the loss.
        target_loss: Stop at a training loss this low.
        tolerance: Stop once steps gain less than this share of the loss.
        patience: Stop after this many steps without a better validation loss.
        damping: The first step's damping, relative to the mean curvature. Lower it for a module
            that is nearly fitted already.
        monitor: The time limit and the callback.

    Examples:
        >>> from feedfwd.nn import MLP
        >>> generator = torch.Generator().manual_seed(0)
        >>> mlp = MLP(1, [8], 1, activation="tanh", norm=None, generator=generator)
        >>> x = torch.linspace(-3, 3, 100)[:, None]
        >>> levenberg_marquardt(mlp, Rows(x, x.sin())).loss < 1e-6
        True
    """
    weights = Weights(module)
    with exact(module):
        return damped_steps(
            weights,
            RowLoss(module, train, weights.size),
            validation=None if validation is None else RowLoss(module, validation, weights.size),
            steps=steps,
            weight_decay=weight_decay,
            penalty=penalty,
            target_loss=target_loss,
            tolerance=tolerance,
            patience=patience,
            damping=damping,
            monitor=monitor,
        )


class RowLoss:
    """A module's weighted mean loss on some rows."""

    def __init__(self, module: nn.Module, rows: Rows, n_parameters: int) -> None:
        if not 0 < len(rows) == len(rows.targets):
            raise ValueError(
                "rows need one target for each input, and at least one of each, got "
                f"{len(rows)} inputs and {len(rows.targets)} targets"
            )
        inputs = rows.inputs.detach().double()
        targets = rows.targets if rows.has_classes else rows.targets.detach().double()
        weights = inputs.new_ones(len(rows)) if rows.weights is None else rows.weights.double()
        shares = Rows(inputs, targets, weights / weights.sum())
        size = max(CHUNK_ENTRIES // n_parameters, 1)
        self._chunks = [shares[start : start + size] for start in range(0, len(rows), size)]
        self._module = module
        self._splines = (
            SplineJacobian(module) if is_spline_kan(module) and inputs.ndim == 2 else None
        )

    @cached_property
    def _jacobian(self) -> Jacobian | SplineJacobian:
        return self._splines or Jacobian(self._module, self._chunks[0].inputs[:8])

    @torch.no_grad()
    def loss(self) -> float:
        total = 0.0
        for chunk in self._chunks:
            assert chunk.weights is not None
            outputs = (self._splines.outputs if self._splines else self._module)(chunk.inputs)
            if outputs.ndim != 2 or not (chunk.has_classes or outputs.shape == chunk.targets.shape):
                raise ValueError(
                    "outputs and float targets must both have shape (rows, outputs), got "
                    f"{tuple(outputs.shape)} and {tuple(chunk.targets.shape)}"
                )
            total += float(row_losses(outputs, chunk.targets) @ chunk.weights)
        return total

    def add_to(self, equations: NormalEquations) -> None:
        for chunk in self._chunks:
            assert chunk.weights is not None
            outputs, along = self._jacobian(chunk.inputs)
            roots = chunk.weights.sqrt()
            terms = _cross_entropy_terms if chunk.has_classes else _squared_error_terms
            for directions, residuals in terms(outputs, chunk.targets):
                equations.add(along(directions * roots[:, None]), residuals * roots)


def _squared_error_terms(outputs: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each residual of a row's loss, with its derivative with respect to the outputs."""
    count = outputs.shape[1]
    if count == 1:  # spares the usual case four calls
        yield outputs.new_ones(1), (outputs - targets).view(-1)
        return
    axes = torch.eye(count, dtype=outputs.dtype, device=outputs.device) / math.sqrt(count)
    yield from zip(axes, (outputs - targets).T / math.sqrt(count), strict=True)


def _cross_entropy_terms(outputs: Tensor, classes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Residuals whose squares have the gradient and the curvature of the cross-entropy.

    For probabilities p and a one-hot y, the Hessian in the logits is `diag(p) - ppᵀ`, which is the
    sum of `p[k] (e[k] - p)(e[k] - p)ᵀ`. Residuals `(p[k] - y[k]) / sqrt(p[k])` along the
    directions `sqrt(p[k]) (e[k] - p)` give that, and the gradient `p - y`. Each is over sqrt(2),
    since a square's derivatives carry a factor 2. Two classes need only one residual.
    """
    p = class_logits(outputs).softmax(-1).clamp_min(1e-100)
    axes = torch.eye(p.shape[1], dtype=p.dtype, device=p.device)
    errors = p - axes[classes]
    if p.shape[1] == 2:
        root = (2 * p[:, 0] * p[:, 1]).sqrt()
        yield root[:, None] / 2 * (axes[1] - axes[0])[-outputs.shape[1] :], errors[:, 1] / root
        return
    for axis, root, error in zip(axes, (2 * p.T).sqrt(), errors.T, strict=True):
        yield root[:, None] / 2 * (axis - p), error / root
