"""A smoothness penalty for each edge of a KAN, whose strength the data sets.

The penalty is read as a Gaussian prior on an edge's coefficients c, with precision `strength * S`.
MacKay's evidence rule then gives `strength = noise * freedom / cᵀSc`, where `freedom` is the number
of the edge's coefficients that the data determines. On clean data the noise, and with it the
penalty, falls as the fit improves; on noisy data it holds the curves smooth; and an idle edge is
drawn to zero, ready to be pruned.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from feedfwd.nn import KAN, KANLayer
from feedfwd.nn._kan import differences
from feedfwd.solvers import Rows

# The loss has a curvature near 1, so this precision already pins a coefficient. Stopping here keeps
# the normal equations well conditioned, and lets an idle edge return if the noise falls.
_MAX_PRECISION = 1e2


class Prior(NamedTuple):
    """S sums the squared derivatives up to `derivative`, as a Matérn prior does.

    From four up, a cubic spline crosses a gap in the data without bending. `reach` is how far, on
    a grid from -1 to 1, a curve is expected to run before it turns.
    """

    derivative: int
    reach: float


class Smoothing:
    """The `penalty` for `levenberg_marquardt` on a KAN whose SiLU weights are frozen."""

    def __init__(self, kan: KAN, rows: Rows, prior: Prior) -> None:
        self._layers: list[_LayerPrior] = []
        self._size = 0
        for layer in kan.layers:
            self._layers.append(_LayerPrior(layer, self._size, prior))
            self._size += layer.coefficients.numel() + layer.bias.numel()
        self._rows = rows
        self._matrix: Tensor | None = None
        self._freedom = 0.0

    def __call__(self, curvature: Tensor, loss: float) -> Tensor:
        if self._matrix is None:
            for layer in self._layers:
                layer.guess(self._noise(loss))
            self._matrix = self._assemble(curvature)
        posterior = curvature + self._matrix
        posterior.diagonal().add_(1e-14 * curvature.diagonal().mean())
        factor, failed = torch.linalg.cholesky_ex(posterior)
        if not failed:
            determined = (torch.cholesky_inverse(factor) * curvature).sum(1)
            self._freedom = float(determined.sum())
            for layer in self._layers:
                layer.update(self._noise(loss), determined)
            self._matrix = self._assemble(curvature)
        return self._matrix

    def _noise(self, loss: float) -> float:
        """The variance of the noise, over the number of values that the loss averages."""
        count = self._rows.targets.numel()
        return 0.5 / count if self._rows.has_classes else loss / max(count - self._freedom, 1)

    def _assemble(self, like: Tensor) -> Tensor:
        matrix = torch.zeros_like(like)
        for layer in self._layers:
            blocks = layer.modes.T @ (layer.precisions[..., None] * layer.modes)
            matrix[layer.places[..., None], layer.places[..., None, :]] = blocks
        return matrix


class _LayerPrior:
    """The strengths of one layer's edges, with S as its `modes` and their stiffness."""

    def __init__(self, layer: KANLayer, offset: int, prior: Prior) -> None:
        self._coefficients = layer.coefficients.detach().transpose(1, 2)  # (in, out, basis)
        places = torch.arange(layer.coefficients.numel(), device=layer.coefficients.device)
        self.places = offset + places.view_as(layer.coefficients).transpose(1, 2)
        terms = [
            math.comb(prior.derivative, k) ** 0.5 * prior.reach**k * differences(layer, k)
            for k in range(prior.derivative + 1)
        ]
        # S itself spans too many orders of magnitude to be decomposed accurately.
        _, roots, self.modes = torch.linalg.svd(torch.cat(terms), full_matrices=False)
        self._stiffness = roots.square()
        self._strengths = torch.ones_like(self._coefficients[..., :1])

    @property
    def precisions(self) -> Tensor:
        return (self._strengths * self._stiffness).clamp_max(_MAX_PRECISION)

    def guess(self, noise: float) -> None:
        """Start as if the data determined one coefficient of each edge."""
        self._set(noise / self._energy(self._stiffness))

    def update(self, noise: float, determined: Tensor) -> None:
        freedom = determined[self.places].sum(-1, keepdim=True).clamp_min(1e-6)
        self._set(noise * freedom / self._energy(self.precisions / self._strengths))

    def _energy(self, stiffness: Tensor) -> Tensor:
        amplitudes = self._coefficients @ self.modes.T
        return (stiffness * amplitudes.square()).sum(-1, keepdim=True).clamp_min(1e-100)

    def _set(self, strengths: Tensor) -> None:
        self._strengths = strengths.clamp(1e-100, _MAX_PRECISION)
