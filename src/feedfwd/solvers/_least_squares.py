"""Linear least squares, a chunk of rows at a time and in float64."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from feedfwd.solvers._damped_steps import CHUNK_ENTRIES, NormalEquations, exact
from feedfwd.solvers._monitor import Solution, StopReason
from feedfwd.solvers._rows import Rows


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
    step = max(CHUNK_ENTRIES // size, size)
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


class NestedRidge:
    """Ridge regressions on the first 1, 2, 3... features, with each one's marginal likelihood.

    With Z the features, the Cholesky factor R of `ZᵀZ + ridge I` holds that of every leading
    block. With `c = R⁻¹Zᵀy`, the first m features leave a penalised sum of squares of
    `yᵀy - sum(c[:m]²)`, and their log determinant is `2 sum(log diag R[:m])`. One factor therefore
    scores every number of features.

    Args:
        chunks: Each is (features + targets, rows), times the roots of the rows' weights.
        n_features: How many of a chunk's leading rows are features.
        n_free: How many leading features have no penalty.
        pooled: Whether the targets share one noise level.
    """

    def __init__(
        self, chunks: Iterable[Tensor], *, n_features: int, n_free: int, pooled: bool
    ) -> None:
        self.n_rows, self.n_free, self._pooled = 0, n_free, pooled
        equations = None
        for chunk in chunks:
            equations = equations or NormalEquations(len(chunk), chunk.device)
            equations.add(chunk, chunk[-1])
            self.n_rows += chunk.shape[1]
        assert equations is not None
        products = equations.curvature
        self._gram = products[:n_features, :n_features]
        self._moments = products[:n_features, n_features:]
        self._squares = products.diagonal()[n_features:]

    def factor(self, ridge: float, count: int | None = None) -> Tensor:
        """R, lower triangular, for the first `count` features."""
        penalised = self._gram[:count, :count].clone()
        penalised.diagonal()[self.n_free :] += ridge
        penalised.diagonal()[: self.n_free] += 1e-14  # a free feature may be zero on every row
        return cholesky_in_place(penalised)

    def coefficients(self, factor: Tensor) -> Tensor:
        """(features, targets): the solution for the features that `factor` covers."""
        return solve_factored(factor, self._moments[: len(factor)])

    def costs(self, ridge: float) -> Tensor:
        """Minus the log marginal likelihood, up to a constant, with each number of features."""
        factor = self.factor(ridge)
        explained = torch.linalg.solve_triangular(factor, self._moments, upper=False).square()
        # The subtraction is good only to a few roundings of the total.
        squares = (self._squares - explained.cumsum(0)).maximum(1e-14 * self._squares)
        half_log_dets = (factor.diagonal() / math.sqrt(ridge)).log()
        half_log_dets[: self.n_free] = 0
        degrees = max(self.n_rows - self.n_free, 1)
        return marginal_cost(squares, half_log_dets.cumsum(0), degrees, pooled=self._pooled)


def marginal_cost(squares: Tensor, half_log_det: Tensor, degrees: int, *, pooled: bool) -> Tensor:
    """Minus the log likelihood of Gaussian targets, at their most likely amplitude.

    Args:
        squares: (..., targets): `yᵀC⁻¹y` for each target y, whose covariance is a multiple of C.
        half_log_det: (...): half the log determinant of C.
        degrees: The number of rows, less the unpenalised terms.
        pooled: Whether the targets share that multiple, and count as one.
    """
    squares = squares.sum(-1, keepdim=True) if pooled else squares
    return (degrees / 2 * (squares + 1e-100).log() + half_log_det[..., None]).sum(-1)


def cholesky_in_place(matrix: Tensor) -> Tensor:
    """The lower factor of a symmetric matrix, which it overwrites. May raise `LinAlgError`."""
    by_columns = matrix.mT  # LAPACK's layout, in which torch makes no copy
    return torch.linalg.cholesky(by_columns, out=by_columns)


def solve_factored(factor: Tensor, right: Tensor) -> Tensor:
    """`torch.cholesky_solve`, without its copy of the factor."""
    halfway = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
