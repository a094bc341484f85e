"""A well-conditioned basis for the functions that some centres can express."""

import torch
from torch import Tensor

from feedfwd.functional.radial import KERNELS
from feedfwd.nn import RBF
from feedfwd.recipes.rbf_rows import Shape, responses, tail_of
from feedfwd.solvers.kernel_system import pivoted_cholesky

# The triangular change of basis goes in bands of this many functions, to skip its zeros.
_BAND = 128


class NewtonBasis:
    """The tail's functions, then combinations of units whose roughness is a plain sum of squares.

    Centres are put in order of how much each adds to those before it, and the first m functions
    use only the first centres. However wide the units, the functions stay independent: a centre
    that adds only rounding gets none.

    Attributes:
        centers: In that order, with those that add nothing last.
        n_free: How many functions belong to the tail, and so have no penalty.
        size: How many functions there are.
    """

    def __init__(self, centers: Tensor, shape: Shape, inputs: Tensor) -> None:
        order, self._to_units = _orthonormal_units(shape.network(centers, 1))
        self._n_anchors = len(order) - len(self._to_units)
        spare = torch.ones_like(centers[:, 0], dtype=torch.bool).index_fill_(0, order, False)
        self.centers = torch.cat([centers[order], centers[spare]])
        self.rbf = shape.network(centers[order], 1)
        self._to_tail = _independent_terms(tail_of(self.rbf, inputs))
        self.n_free = len(self._to_tail)
        self.size = self.n_free + len(self._to_units)

    def n_centers(self, count: int) -> int:
        """How many centres the first `count` functions use."""
        return count - self.n_free + self._n_anchors

    def evaluate(self, x: Tensor, out: Tensor) -> Tensor:
        """Fill `out`, (count, rows), with the first functions' values."""
        units = responses(self.rbf, x).T
        out[: self.n_free] = self._to_tail @ tail_of(self.rbf, x).T
        body = out[self.n_free :]
        band = _BAND if units.is_cpu else max(len(body), 1)
        for start in range(0, len(body), band):
            stop = min(start + band, len(body))
            used = stop + self._n_anchors
            torch.mm(self._to_units[start:stop, :used], units[:used], out=body[start:stop])
        return out

    def weights(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of the units and of the tail's terms that give this sum of functions."""
        of_tail, of_units = coefficients.tensor_split([self.n_free])
        to_units = self._to_units[: len(of_units), : self.n_centers(len(coefficients))]
        return to_units.T @ of_units, self._to_tail.T @ of_tail

    def correlations(
        self, coefficients: Tensor, x: Tensor, targets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For the errors e of this sum of functions Z: `Zᵀ(weights e)` and `sum(weights e²)`.

        It takes rows * centres operations, since Z itself is never formed.
        """
        of_units, of_tail = self.weights(coefficients)
        tail = tail_of(self.rbf, x)
        errors = targets - tail @ of_tail
        by_units, n_centers = torch.zeros_like(of_units), len(of_units)
        for block, units in self.rbf.response_blocks(x, n_centers):
            errors[block].addmm_(units, of_units, alpha=-1)
            by_units.addmm_(units.T, errors[block] * weights[block, None])
        weighted = errors * weights[:, None]
        to_units = self._to_units[: len(coefficients) - self.n_free, :n_centers]
        sums = torch.cat([self._to_tail @ (tail.T @ weighted), to_units @ by_units])
        return sums, (errors * weighted).sum(0)


def _orthonormal_units(rbf: RBF) -> tuple[Tensor, Tensor]:
    """The centres that count, in order, and the (functions, centres) weights of a basis.

    A kernel that grows with distance needs weights orthogonal to its tail. A few centres, the
    anchors, then come first, and cancel the tail's part of every later one.
    """
    matrix = responses(rbf, rbf.centers)
    extent = 1 + rbf.coordinates(rbf.centers).square().mean(1).median()
    rounding = 1e-14 * float(matrix.abs().max() * extent)
    if KERNELS[rbf.kernel].decays:
        order, factor = pivoted_cholesky(matrix, tolerance=rounding)
        return order, _inverse(factor)
    tail = tail_of(rbf, rbf.centers)
    anchors, _ = pivoted_cholesky(tail @ tail.T, tolerance=1e-12 * float(tail.square().max()))
    shares = tail @ torch.linalg.pinv(tail[anchors])
    matrix -= shares @ matrix[anchors]
    matrix -= matrix[:, anchors] @ shares.T
    matrix.diagonal()[anchors] = 0
    order, factor = pivoted_cholesky(matrix, tolerance=10 * rounding)
    inverse = _inverse(factor)
    return torch.cat([anchors, order]), torch.cat([-inverse @ shares[order], inverse], 1)


def _inverse(lower: Tensor) -> Tensor:
    identity = torch.eye(len(lower), dtype=lower.dtype, device=lower.device)
    return torch.linalg.solve_triangular(lower, identity, upper=False)


def _independent_terms(tail: Tensor) -> Tensor:
    """(functions, terms): combinations of the tail's columns that are orthonormal."""
    values, vectors = torch.linalg.eigh(tail.T @ tail)
    kept = values > 1e-12 * values[-1]
    return (vectors[:, kept] / values[kept].sqrt()).T
