"""Levenberg-Marquardt on residuals that the user writes, such as a differential equation's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev, vmap

from feedfwd.solvers._damped_steps import (
    CHUNK_ENTRIES,
    NormalEquations,
    Penalty,
    Weights,
    damped_steps,
    exact,
)
from feedfwd.solvers._monitor import Monitor, Solution

# A Jacobian of up to 256 MB is kept through a step, so that the step can be bent.
_KEPT_ENTRIES = 2**25

Function = Callable[[Tensor], Tensor]
Residual = Callable[[Function, Tensor], Tensor]
"""From the module, as a function of one point, and one point to what should be zero there."""


class Derivatives(NamedTuple):
    """A function at one point. Each derivative adds an axis for the point's coordinates."""

    value: Tensor
    gradient: Tensor
    hessian: Tensor

    @property
    def laplacian(self) -> Tensor:
        return self.hessian.diagonal(dim1=-2, dim2=-1).sum(-1)


def derivatives(function: Function, point: Tensor) -> Derivatives:
    """The value and the first two derivatives of `function` at `point`, from one evaluation.

    Examples:
        >>> found = derivatives(lambda p: p[0] ** 2 * p[1], torch.tensor([3.0, 2.0]))
        >>> found.value, found.gradient, found.laplacian
        (tensor(18.), tensor([12.,  9.]), tensor(4.))
    """

    def value_twice(point: Tensor) -> tuple[Tensor, Tensor]:
        value = function(point)
        return value, value

    def gradient_and_rest(point: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        gradient, value = jacrev(value_twice, has_aux=True)(point)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jacrev(gradient_and_rest, has_aux=True)(point)
    return Derivatives(value, gradient, hessian)


def minimize_residuals(
    module: nn.Module,
    terms: Sequence[tuple[Residual, Tensor]],
    *,
    steps: int = 100,
    weight_decay: float = 0.0,
    penalty: Penalty | None = None,
    target_loss: float = 0.0,
    tolerance: float = 1e-4,
    damping: float = 1e-2,
    monitor: Monitor | None = None,
) -> Solution:
    """Make residuals vanish: the loss is the sum over `terms` of each one's mean square.

    A term is a function and the points at which it should be zero, (points, ...). It is written
    for one point, as `residual(u, x)`: `u` is the module as a function of one point, giving a
    scalar if it has one output. The function returns a scalar or a vector, and may use
    `derivatives` and all of `torch.func`. It runs under `torch.vmap` in float64, so it branches
    with `torch.where` and not with `if`. To weigh a term, multiply its residual. Measurements can
    travel as further columns of the points. The other options are those of `levenberg_marquardt`.

    Examples:
        u'' = -u, with u(0) = 0 and u(1) = sin(1):

        >>> from feedfwd.nn import KAN
        >>> kan = KAN([1, 1], order=5, grid_range=(0, 1)).double()
        >>> def equation(u, x):
        ...     found = derivatives(u, x)
        ...     return found.laplacian + found.value
        >>> def ends(u, x):
        ...     return u(x) - x[0].sin()
        >>> x = torch.linspace(0, 1, 30, dtype=torch.float64)[:, None]
        >>> _ = minimize_residuals(kan, [(equation, x), (ends, x[[0, -1]])], steps=25)
        >>> bool((kan(x) - x.sin()).abs().max() < 1e-5)
        True
    """
    weights = Weights(module)
    with exact(module):
        return damped_steps(
            weights,
            _ResidualLoss(module, terms, weights.size),
            validation=None,
            patience=steps + 1,
            steps=steps,
            weight_decay=weight_decay,
            penalty=penalty,
            target_loss=target_loss,
            tolerance=tolerance,
            damping=damping,
            monitor=monitor,
        )


class _ResidualLoss:
    def __init__(
        self, module: nn.Module, terms: Sequence[tuple[Residual, Tensor]], n_parameters: int
    ) -> None:
        if not terms or any(points.ndim == 0 or len(points) == 0 for _, points in terms):
            shapes = [tuple(points.shape) for _, points in terms]
            raise ValueError(f"terms must each have at least one point, got shapes {shapes}")
        self._module = module
        self._latest: list[Tensor] = []
        self._kept: list[tuple[Tensor, Tensor]] = []
        self._values = {n: p.detach() for n, p in module.named_parameters() if p.requires_grad}
        self._chunks = [
            (partial(self._at_point, residual, len(points)), chunk)
            for residual, points in terms
            for chunk in points.detach().double().split(max(CHUNK_ENTRIES // n_parameters, 1))
        ]

    @torch.no_grad()
    def loss(self) -> float:
        self._latest = [
            vmap(at_point, (None, 0))(self._values, points)[0].flatten()
            for at_point, points in self._chunks
        ]
        return sum(float(residuals @ residuals) for residuals in self._latest)

    @torch.no_grad()
    def add_to(self, equations: NormalEquations) -> None:
        self._kept = []
        keeps = sum(map(len, self._latest)) * len(equations.gradient) <= _KEPT_ENTRIES
        for at_point, points in self._chunks:
            differentiate = vmap(jacrev(at_point, has_aux=True), (None, 0))
            blocks, residuals = differentiate(self._values, points)
            jacobian = torch.cat([b.reshape(residuals.numel(), -1) for b in blocks.values()], 1)
            equations.add(jacobian.T, residuals.flatten())
            if keeps:
                self._kept.append((jacobian, residuals.flatten()))

    def unforeseen(self, step: Tensor) -> Tensor | None:
        if not self._kept:
            return None
        pairs = zip(self._kept, self._latest, strict=True)
        parts = [
            (after - before - jacobian @ step) @ jacobian for (jacobian, before), after in pairs
        ]
        return torch.stack(parts).sum(0)

    def _at_point(
        self, residual: Residual, n_points: int, values: dict[str, Tensor], point: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One point's share of a term's residuals; twice, so that `jacrev` hands back a copy."""

        def function(point: Tensor) -> Tensor:
            return functional_call(self._module, values, point).squeeze(-1)

        found = residual(function, point)
        if not isinstance(found, Tensor):
            raise TypeError(f"a residual must return one tensor, got {type(found).__name__}")
        share = found / (n_points * found.numel()) ** 0.5
        return share, share
