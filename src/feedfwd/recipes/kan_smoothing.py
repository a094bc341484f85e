"""A smoothness penalty for each edge of a KAN, whose strength the data sets.

The penalty is read as a Gaussian prior on an edge's coefficients c, with precision `strength * S`.
MacKay's evidence rule then gives `strength = noise * freedom / cᵀSc`, where `freedom` is the number
of the edge's coefficients that the data determines. On clean data the noise, and with it the
penalty, falls as the fit improves; on noisy data it holds the curves smooth; and an idle edge is
drawn to zero, ready to be pruned.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feedfwd.functional.bases import differences
from feedfwd.nn import KAN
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
    """The `penalty` for `levenberg_marquardt` on a KAN with one grid size and frozen SiLU weights.

    Each edge has a strength, and S is held as its modes and their stiffness.
    """

    def __init__(self, kan: KAN, rows: Rows, prior: Prior) -> None:
        first = kan.layers[0]
        self._weights = [w.detach().view(-1) for w in kan.parameters() if w.requires_grad]
        size = sum(map(len, self._weights))
        places = torch.arange(size, device=first.bias.device)
        by_layer = places.split([len(weights) for weights in self._weights])[::2]  # not the biases
        self._places = torch.cat(  # (edges, basis)
            [
                part.view_as(layer.coefficients).transpose(1, 2).flatten(0, 1)
                for part, layer in zip(by_layer, kan.layers, strict=True)
            ]
        )
        self._blocks = self._places[:, :, None] * size + self._places[:, None]
        self._modes, self._stiffness = (
            places.new_tensor(part, dtype=torch.float64)
            for part in _modes(first.grid, first.order, prior)
        )
        self._count, self._has_classes = rows.targets.numel(), rows.has_classes
        self._matrix = self._modes.new_zeros(size, size)
        self._held_stiffness = self._stiffness  # less, where a precision has reached its cap
        self._freedom, self._is_first = 0.0, True

    def __call__(self, curvature: Tensor, loss: float) -> Tensor:
        amplitudes = torch.cat(self._weights).take(self._places) @ self._modes.T
        squares = amplitudes.square_()
        if self._is_first:  # as if the data determined one coefficient of each edge
            self._set(self._noise(loss), self._stiffness * squares)
            self._is_first = False
        posterior = curvature + self._matrix
        posterior.diagonal().add_(1e-14 * float(curvature.trace()) / len(curvature))
        factor, failed = torch.linalg.cholesky_ex(posterior)
        if not failed:
            # The inverse comes by columns, and is symmetric.
            determined = torch.cholesky_inverse(factor).T.mul_(curvature).sum(1)
            self._freedom = float(determined.sum())
            freedom = determined.take(self._places).sum(1, keepdim=True).clamp_min_(1e-6)
            self._set(freedom.mul_(self._noise(loss)), self._held_stiffness * squares)
        return self._matrix

    def _noise(self, loss: float) -> float:
        """The variance of the noise, over the number of values that the loss averages."""
        if self._has_classes:
            return 0.5 / self._count
        return loss / max(self._count - self._freedom, 1)

    def _set(self, wanted: Tensor | float, energies: Tensor) -> None:
        """Give each edge the strength at which its modes' `energies` sum to `wanted`."""
        totals = energies.sum(1, keepdim=True).clamp_min_(1e-100)
        strengths = (wanted / totals).clamp_(1e-100, _MAX_PRECISION)
        precisions = (strengths * self._stiffness).clamp_max_(_MAX_PRECISION)
        self._held_stiffness = precisions / strengths
        self._matrix.put_(self._blocks, (self._modes.T * precisions.unsqueeze(1)) @ self._modes)


@lru_cache(maxsize=32)
def _modes(grid: int, order: int, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors of S, by rows, and its eigenvalues."""
    identity = torch.eye(grid + order, dtype=torch.float64, device="cpu")
    terms = [
        math.comb(prior.derivative, k) ** 0.5 * prior.reach**k * differences(identity, grid, k)
        for k in range(prior.derivative + 1)
    ]
    # S itself spans too many orders of magnitude to be decomposed accurately.
    _, roots, modes = torch.linalg.svd(torch.cat(terms), full_matrices=False)
    return modes.numpy(), roots.square().numpy()
