"""Ridge regression through Cholesky factors, with its marginal likelihood."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from feedfwd.solvers._damped_steps import NormalEquations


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
