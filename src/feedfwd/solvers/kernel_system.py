"""The linear algebra of kernel matrices."""

import torch
from torch import Tensor

from feedfwd.solvers.ridge import cholesky_in_place, solve_factored

# Columns of a pivoted factor found between updates of the whole matrix.
_PANEL = 128


class KernelSystem:
    """Solves `A w + P t = y` with `Pᵀw = b`, for a kernel matrix A and a polynomial tail P.

    A need be positive definite only on vectors orthogonal to P. With Q an orthonormal basis of
    P's columns and `Π = I - QQᵀ`, the matrix `ΠAΠ + QQᵀ` is then positive definite, and its
    Cholesky factor takes half the work of an LU factor of the whole system. Columns of P that
    depend on others, as with points on a line or one-hot inputs, are allowed.

    Args:
        matrix: (..., rows, rows), with any ridge already on its diagonal. It is overwritten.
        tail: (..., rows, terms).

    Raises:
        torch.linalg.LinAlgError: If rounding has left the matrix indefinite.
    """

    def __init__(self, matrix: Tensor, tail: Tensor) -> None:
        left, values, right = torch.linalg.svd(tail, full_matrices=False)
        independent = values > 1e-9 * values[..., :1]
        self.degrees = matrix[..., 0].numel() - int(independent.sum())
        self._basis = basis = left * independent[..., None, :]
        self._to_terms = right.mT * values.reciprocal().where(independent, 0)[..., None, :]
        self._image = matrix @ basis
        update = self._image - basis @ (basis.mT @ self._image) / 2 - basis / 2
        add_product = matrix.addmm_ if matrix.ndim == 2 else matrix.baddbmm_
        add_product(torch.cat([basis, update], -1), torch.cat([update, basis], -1).mT, alpha=-1)
        self._factor = cholesky_in_place(matrix)

    @property
    def half_log_det(self) -> Tensor:
        """Of A on the vectors orthogonal to the tail, summed over a batch."""
        return self._factor.diagonal(dim1=-2, dim2=-1).log().sum()

    def solve(self, y: Tensor, b: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """w and t, with a column for each column of `y` and of `b`, which is zero by default."""
        basis, image = self._basis, self._image
        along_tail = torch.zeros_like(basis.mT @ y) if b is None else self._to_terms.mT @ b
        rest = y - image @ along_tail
        w = solve_factored(self._factor, rest - basis @ (basis.mT @ rest))
        w += basis @ (along_tail - basis.mT @ w)
        return w, self._to_terms @ (basis.mT @ y - image.mT @ w)

    def precision(self) -> Tensor:
        """The matrix that takes y to w. Row i's leave-one-out error is w[i] over its (i, i)."""
        return torch.cholesky_inverse(self._factor).mT.sub_(self._basis @ self._basis.mT)


def pivoted_cholesky(
    matrix: Tensor, *, tolerance: float, rank: int | None = None, moments: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Choose rows of a positive semi-definite matrix one by one, and factor the chosen block.

    Each choice is the row that those before it explain least. Given `moments`, the matrix and
    the moments are normal equations, and each choice is instead the one that lowers the squared
    error most: orthogonal least squares. It ends after `rank` rows, or when no row has more than
    `tolerance` left on the diagonal.

    Returns:
        The chosen rows in order, and the lower Cholesky factor of `matrix[rows][:, rows]`.

    Examples:
        >>> matrix = torch.tensor([[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [0.0, 0.0, 9.0]])
        >>> pivoted_cholesky(matrix, tolerance=1e-6)[0]
        tensor([2, 1])
    """
    columns = matrix.new_empty(min(rank or len(matrix), len(matrix)), len(matrix))
    unexplained = matrix.diagonal().clone()
    chosen: list[int] = []
    for step, column in enumerate(columns):
        start = step - step % _PANEL
        if step and step == start:
            panel = columns[step - _PANEL : step]
            # The first update copies, which leaves the caller's matrix as it was.
            subtract = matrix.addmm if step == _PANEL else matrix.addmm_
            matrix = subtract(panel.T, panel, alpha=-1)
        gains = unexplained
        if moments is not None:
            gains = (moments.square().sum(1) / unexplained).where(unexplained > tolerance, -1)
        pivot = int(gains.argmax())
        size = float(unexplained[pivot])
        if not size > tolerance:
            break
        panel, scale = columns[start:step], size**-0.5
        torch.addmv(matrix[pivot], panel.T, panel[:, pivot], beta=scale, alpha=-scale, out=column)
        column[pivot] = size**0.5
        if moments is not None:
            moments = moments.addr(column, moments[pivot], alpha=-scale)
        unexplained.addcmul_(column, column, value=-1)
        unexplained[pivot] = 0
        chosen.append(pivot)
    rows = torch.tensor(chosen, dtype=torch.int64, device=matrix.device)
    return rows, columns[: len(chosen)].index_select(1, rows).triu_().T
