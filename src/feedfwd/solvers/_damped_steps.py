"""The Levenberg-Marquardt loop, for any loss that has a Gauss-Newton model.

Around the weights w, the loss is modelled as `loss + 2 gᵀd + dᵀHd`, where g = Jᵀr and H = JᵀJ
for residuals r with Jacobian J. A step solves `(H + damping I) d = -g`. Large damping makes it a
short gradient step and small damping a Gauss-Newton step; the damping follows how well the model
predicted the last step (Nielsen's rule). In a curved valley a straight step soon climbs the side,
so an objective that can say how its residuals left the model gets the step bent to match.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from feedfwd.solvers._monitor import Monitor, Progress, Solution, StopReason

# H takes 8 bytes for each pair of parameters (0.5 GB here), and a step holds three such matrices.
MAX_PARAMETERS = 8_000
# Entries of the Jacobian held at once: 32 MB.
CHUNK_ENTRIES = 2**22
# Steps over which progress is judged, because a single step may gain little while damping adapts.
_WINDOW = 5
# Each refusal multiplies the damping by twice the last factor: 2**55 after ten.
_MAX_REFUSALS = 10
# Corrections of one step for the curve of the valley; each costs one evaluation of the loss.
_MAX_BENDS = 2
# JᵀJ is symmetric, so it is built in bands of this many rows, each only up to the diagonal.
_BAND = 96


class NormalEquations:
    """Running sums of JᵀJ and Jᵀr over chunks of residuals."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._lower = torch.zeros(size, size, dtype=torch.float64, device=device)
        self.gradient = self._lower.new_zeros(size)
        self._later_bands = range(_BAND, size if device.type == "cpu" else 0, _BAND)

    def add(self, jacobian: Tensor, residuals: Tensor) -> None:
        """Add a chunk: `jacobian` is (parameters, rows) and `residuals` is (rows,)."""
        self.gradient.addmv_(jacobian, residuals)
        if not self._later_bands:
            self._lower.addmm_(jacobian, jacobian.T)
            return
        for start in (0, *self._later_bands):
            stop = start + _BAND
            self._lower[start:stop, :stop].addmm_(jacobian[start:stop], jacobian[:stop].T)

    def add_sums(self, curvature: Tensor, gradient: Tensor) -> None:
        """Add JᵀJ and Jᵀr that were computed elsewhere."""
        self._lower += curvature
        self.gradient += gradient

    @property
    def curvature(self) -> Tensor:
        """JᵀJ, in the memory that holds the sums."""
        for start in self._later_bands:
            band = slice(start, start + _BAND)
            self._lower[:start, band] = self._lower[band, :start].T
        return self._lower


class Objective(Protocol):
    """A loss of the module's present weights."""

    def loss(self) -> float: ...

    def add_to(self, equations: NormalEquations) -> None:
        """Model the loss. Unless it is `Bending`, `loss` was last called at these same weights."""


@runtime_checkable
class Bending(Objective, Protocol):
    def unforeseen(self, step: Tensor) -> Tensor | None:
        """Jᵀ(r(w + step) - r(w) - J step), right after `loss` at w + step; None if J is gone."""


Penalty = Tensor | Callable[[Tensor, float], Tensor]
"""A symmetric matrix Q that adds wᵀQw to the loss, or a function from H and the loss to Q."""


class Weights:
    """A module's trainable parameters as one float64 vector."""

    def __init__(self, module: nn.Module) -> None:
        self._parameters = [p for p in module.parameters() if p.requires_grad]
        self._sizes = [p.numel() for p in self._parameters]
        self.size = sum(self._sizes)
        if not 0 < self.size <= MAX_PARAMETERS:
            raise ValueError(
                f"Levenberg-Marquardt needs 1 to {MAX_PARAMETERS:,} trainable parameters, got "
                f"{self.size:,}; gradient_descent has no such limit"
            )
        self._stored_as = self._parameters[0].dtype

    def get(self) -> Tensor:
        return torch.cat([p.detach().flatten() for p in self._parameters])

    @torch.no_grad()
    def set(self, vector: Tensor) -> Tensor:
        """Store and return `vector`, rounded so that a reported loss is that of the result."""
        rounded = vector.to(self._stored_as)
        parts = rounded.split_with_sizes(self._sizes)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))
        return rounded.double()


@contextmanager
def exact(module: nn.Module) -> Iterator[None]:
    """Run `module` in float64 without dropout.

    Normal equations square the condition number, which float32 cannot afford; and float64
    products are never lowered to TF32 or bfloat16, whatever the global settings say.
    """
    tensors = [t for t in chain(module.parameters(), module.buffers()) if t.is_floating_point()]
    dtypes = [tensor.dtype for tensor in tensors]
    modes = [(part, part.training) for part in module.modules()]
    try:
        for tensor in tensors:
            tensor.data = tensor.data.double()
        module.eval()
        yield
    finally:
        for tensor, dtype in zip(tensors, dtypes, strict=True):
            tensor.data = tensor.data.to(dtype)
        for part, training in modes:
            part.training = training


def damped_steps(
    weights: Weights,
    objective: Objective,
    *,
    steps: int,
    target_loss: float,
    tolerance: float,
    damping: float,
    weight_decay: float,
    penalty: Penalty | None,
    validation: Objective | None,
    patience: int,
    monitor: Monitor | None,
) -> Solution:
    """Lower `objective`, and leave the best weights in the module."""
    monitor = monitor or Monitor()
    search = _Search(weights, objective, damping, weight_decay, penalty)
    best, best_step = search.point, 0
    best_loss = search.loss if validation is None else validation.loss()
    if not math.isfinite(search.loss):
        return Solution(StopReason.DIVERGED, 0, best_loss)

    history: list[Progress] = []
    gains: list[float] = []
    reason = monitor.stop_reason
    try:
        while reason is None:
            if search.loss <= target_loss or (
                len(gains) >= _WINDOW and sum(gains[-_WINDOW:]) < _WINDOW * tolerance
            ):
                reason = StopReason.CONVERGED
            elif len(history) - best_step >= patience:
                reason = StopReason.NO_IMPROVEMENT
            elif len(history) >= steps:
                reason = StopReason.MAX_STEPS
            elif (gain := search.step()) is None:
                reason = StopReason.CONVERGED
            else:
                gains.append(gain)
                held_loss = math.nan if validation is None else validation.loss()
                history.append(Progress(len(gains), steps, search.loss, held_loss))
                if validation is None or held_loss < best_loss:
                    best, best_step = search.point, len(history)
                    best_loss = search.loss if validation is None else held_loss
                reason = monitor.report(history[-1])
    finally:
        weights.set(best)
    return Solution(reason, len(history), best_loss, tuple(history))


class _Search:
    """The present weights and damping."""

    def __init__(
        self,
        weights: Weights,
        objective: Objective,
        damping: float,
        weight_decay: float,
        penalty: Penalty | None,
    ) -> None:
        self._weights, self._objective = weights, objective
        self._damping, self._weight_decay, self._penalty = damping, weight_decay, penalty
        self._bending = objective if isinstance(objective, Bending) else None
        self.point = weights.get()
        self.loss = objective.loss()

    def step(self) -> float | None:
        """Take one step. Returns the share of the penalised loss gained, or None at a minimum."""
        equations = NormalEquations(self._weights.size, self.point.device)
        self._objective.add_to(equations)
        curvature, gradient, total = equations.curvature, equations.gradient, self.loss
        scale = float(curvature.diagonal().mean())
        penalty = self._penalty_matrix(curvature)
        if penalty is not None:
            pull = penalty @ self.point
            curvature, gradient = curvature.add_(penalty), gradient + pull
            total += float(pull @ self.point)

        diagonal, downhill = curvature.diagonal().clone(), -gradient.unsqueeze(1)
        for refusals in range(_MAX_REFUSALS):
            shift = self._damping * (scale or 1.0)
            torch.add(diagonal, shift, out=curvature.diagonal())
            factor, failed = torch.linalg.cholesky_ex(curvature)
            if not failed:
                straight = torch.cholesky_solve(downhill, factor).squeeze(1)
                promised = -float(straight @ gradient.sub(straight, alpha=shift))
                point, loss, gain = self._best_bend(straight, factor, penalty, promised)
                if gain > 0 and promised > 0:
                    self._damping *= max(1 / 3, 1 - (2 * min(gain / promised, 1) - 1) ** 3)
                    self._damping = max(self._damping, 1e-16)
                    self.point, self.loss = point, loss
                    return gain / total
            self._damping *= 2 ** (refusals + 1)
        return None

    def _best_bend(
        self, straight: Tensor, factor: Tensor, penalty: Tensor | None, promised: float
    ) -> tuple[Tensor, float, float]:
        """Move by the step or a correction of it: the point, its loss and its penalised gain."""
        step, best = straight, (self.point, math.inf, -math.inf)
        for _ in range(_MAX_BENDS + 1):
            point = self._weights.set(self.point + step)
            loss = self._objective.loss()
            gain = self.loss - loss
            if penalty is not None:
                gain -= float(step.add(self.point, alpha=2) @ (penalty @ step))
            if not gain > best[2]:
                self._weights.set(best[0])
                break
            best = point, loss, gain
            if self._bending is None or gain > 0.9 * promised:
                break
            if (unforeseen := self._bending.unforeseen(step)) is None:
                break
            step = straight - torch.cholesky_solve(unforeseen[:, None], factor)[:, 0]
        return best

    def _penalty_matrix(self, curvature: Tensor) -> Tensor | None:
        matrix = self._penalty(curvature, self.loss) if callable(self._penalty) else self._penalty
        if matrix is not None and matrix.shape != (self._weights.size,) * 2:
            raise ValueError(
                f"penalty must have a row and a column for each of the {self._weights.size} "
                f"trainable parameters, got shape {tuple(matrix.shape)}"
            )
        if self._weight_decay:
            decay = torch.full_like(self.point, self._weight_decay).diag()
            matrix = decay if matrix is None else decay + matrix
        return None if matrix is None else matrix.detach().to(self.point)
