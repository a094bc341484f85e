"""The output weights of an RBF network whose centres and widths are settled.

Both solves minimise `sum(weight * error**2) + ridge * wᵀKw`, where K holds the units' responses
at the centres. That penalty measures the function's roughness rather than the size of its weights.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from feedfwd.functional.radial import KERNELS, rows_per_block
from feedfwd.nn import RBF
from feedfwd.recipes.rbf_rows import Points, Shape, responses, tail_of
from feedfwd.recipes.rbf_widths import ridge_prior
from feedfwd.solvers import Monitor
from feedfwd.solvers._kernel_system import KernelSystem, pivoted_cholesky
from feedfwd.solvers._least_squares import NestedRidge

Result = TypeVar("Result")

_LEAST_RIDGE = 1e-13
# The most rounding allowed in an output, for targets of unit variance.
_ROUNDING = 1e-6
# What a centre must add to the log likelihood to be kept, beyond the first few.
_WORTH_A_CENTER, _FEWEST_CENTERS = 0.01, 16
# The triangular change of basis goes in bands of this many features, to skip its zeros.
_BAND = 128


class Solved(NamedTuple):
    """A fitted network, its ridge, and the leave-one-out outputs at some training rows."""

    rbf: RBF
    ridge: float
    left_out: Callable[[Points], Tensor]


def kernel_system(rbf: RBF, noise: Tensor) -> KernelSystem:
    """The system that fits values at the centres of `rbf`, each with its own noise."""
    matrix = responses(rbf, rbf.centers)
    matrix.diagonal().add_(noise)
    return KernelSystem(matrix, tail_of(rbf, rbf.centers))


def stably(solve: Callable[[float], Result], ridge: float) -> tuple[Result, float]:
    """`solve(ridge)` and the ridge, which is raised for as long as rounding spoils the solve."""
    for _ in range(40):
        with suppress(torch.linalg.LinAlgError):
            return solve(ridge), ridge
        ridge = max(30 * ridge, _LEAST_RIDGE)
    raise ValueError("the distances between rows, in widths, must be below 1e100")


def solve_on_every_row(points: Points, shape: Shape) -> tuple[RBF, float, KernelSystem]:
    """A network with a centre on each of the distinct `points`, its ridge, and its system."""
    rbf = shape.network(points.inputs, points.targets.shape[1])

    def solve(ridge: float) -> KernelSystem:
        system = kernel_system(rbf, ridge / points.weights)
        _set_weights(rbf, *system.solve(points.targets))
        return system

    system, ridge = stably(solve, shape.ridge)
    return rbf, ridge, system


class SparseFit:
    """Regressions on the first 1, 2, 3... of some centres, after one pass over the rows.

    Centres are put in order of how much each adds to those before it, and the responses are
    changed to a basis in which the penalty is a plain sum of squares (the Newton basis). That
    basis is well conditioned however wide the units are, and its first m functions use only the
    first m centres.

    Attributes:
        shape: With the ridge given, or else the most likely one.
        cost: Minus the log marginal likelihood, of `n_rows` rows.
    """

    def __init__(
        self,
        points: Points,
        centers: Tensor,
        shape: Shape,
        ridges: tuple[float, float],
        monitor: Monitor,
    ) -> None:
        self._n_outputs = points.targets.shape[1]
        candidates = shape.network(centers, 1)
        order, self._to_units = _newton_basis(candidates)
        self._n_anchors = len(order) - len(self._to_units)
        spare = torch.ones_like(centers[:, 0], dtype=torch.bool).index_fill_(0, order, False)
        self._centers = torch.cat([centers[order], centers[spare]])
        self._rbf = shape.network(centers[order], 1)
        self._rbf.origin.copy_(candidates.origin)
        self._to_tail = _tail_basis(self._rbf, points.inputs)
        self._n_free = len(self._to_tail)
        self._regression = NestedRidge(
            self._chunks(points, monitor),
            n_features=self._n_free + len(self._to_units),
            n_free=self._n_free,
            pooled=points.pooled,
        )
        self.n_rows = self._regression.n_rows
        ridge, self._costs = self._most_likely(*ridges)
        self.shape, self.cost = shape._replace(ridge=ridge), float(self._costs[-1])

    def solve(self, *, prune: bool) -> Solved:
        """The network on all the centres or, with `prune`, on as many as earn their place."""
        count, centers = len(self._costs), self._centers
        if prune:
            fewest = min(self._n_free + _FEWEST_CENTERS, count)
            sizes = torch.arange(count, device=centers.device)
            count = fewest + int((self._costs + _WORTH_A_CENTER * sizes)[fewest - 1 :].argmin())
        n_units = count - self._n_free
        n_used = n_units + self._n_anchors
        rbf = self.shape.network(centers[:n_used] if prune else centers, self._n_outputs)
        rbf.origin.copy_(self._rbf.origin)
        unit_weights = centers.new_zeros(rbf.n_centers, self._n_outputs)

        def solve(ridge: float) -> tuple[Tensor, Tensor]:
            factor = self._regression.factor(ridge, count)
            coefficients = self._regression.coefficients(factor)
            of_tail, of_units = coefficients.tensor_split([self._n_free])
            unit_weights[:n_used] = self._to_units[:n_units, :n_used].T @ of_units
            _set_weights(rbf, unit_weights, self._to_tail.T @ of_tail)
            return factor, coefficients

        (factor, coefficients), ridge = stably(solve, self.shape.ridge)

        def left_out(rows: Points) -> Tensor:
            features = self._features(rows, count)[:count]
            errors = rows.targets - features.T @ coefficients
            whitened = torch.linalg.solve_triangular(factor, features, upper=False)
            leverage = whitened.square_().sum(0) * rows.weights
            return rows.targets - errors / (1 - leverage).clamp(min=1e-9)[:, None]

        return Solved(rbf, ridge, left_out)

    def _features(self, rows: Points, count: int) -> Tensor:
        """(count + targets, rows): the first `count` basis functions, then the targets."""
        units = responses(self._rbf, rows.inputs).T
        result = units.new_empty(count + self._n_outputs, len(rows))
        result[: self._n_free] = self._to_tail @ tail_of(self._rbf, rows.inputs).T
        result[count:] = rows.targets.T
        body = result[self._n_free : count]
        band = _BAND if units.is_cpu else max(len(body), 1)
        for start in range(0, len(body), band):
            stop = min(start + band, len(body))
            reach = stop + self._n_anchors
            torch.mm(self._to_units[start:stop, :reach], units[:reach], out=body[start:stop])
        return result

    def _chunks(self, points: Points, monitor: Monitor) -> Iterator[Tensor]:
        """Every nth row at a time, so that a pass cut short has still seen a fair sample."""
        size = max(rows_per_block(self._rbf.n_centers, points.inputs.device), 512)
        n_chunks = math.ceil(len(points) / size)
        for index in range(n_chunks):
            if index * size > 4 * self._rbf.n_centers and monitor.stop_reason is not None:
                return
            rows = points[index::n_chunks]
            features = self._features(rows, self._n_free + len(self._to_units))
            yield features.mul_(rows.weights.sqrt())

    def _most_likely(self, least: float, most: float) -> tuple[float, Tensor]:
        """The best ridge within these bounds, and its cost with each number of features."""
        tried: dict[float, Tensor] = {}

        def cost(log_ridge: float) -> float:
            costs, _ = stably(self._regression.costs, math.exp(log_ridge))
            tried[log_ridge] = costs + ridge_prior(log_ridge)
            return float(tried[log_ridge][-1])

        bounds = [math.log(max(ridge, _LEAST_RIDGE)) for ridge in (least, most)]
        best = minimize_scalar(cost, bounds=bounds, options={"xatol": 0.5}).x
        return least if least == most else math.exp(best), tried[best]


def _newton_basis(rbf: RBF) -> tuple[Tensor, Tensor]:
    """The centres that count, in order, and the (functions, centres) weights of a basis.

    A kernel that grows with distance needs weights orthogonal to its tail. A few centres, the
    anchors, then come first, and cancel the tail's part of every later one.
    """
    matrix = responses(rbf, rbf.centers)
    rounding = 1e-14 * float(
        matrix.abs().max() * (1 + rbf.coordinates(rbf.centers).square().mean())
    )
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


def _tail_basis(rbf: RBF, x: Tensor) -> Tensor:
    """(functions, terms): combinations of the tail's terms that are independent on `x`."""
    tail = tail_of(rbf, x)
    values, vectors = torch.linalg.eigh(tail.T @ tail)
    kept = values > 1e-12 * values[-1]
    return (vectors[:, kept] / values[kept].sqrt()).T


def _set_weights(rbf: RBF, unit_weights: Tensor, tail_weights: Tensor) -> None:
    """Write a solution into `rbf`, unless its weights cancel so much that they leave noise."""
    largest = responses(rbf, rbf.centers[:16]).abs().max() * unit_weights.norm(dim=0).max()
    if not torch.finfo(largest.dtype).eps * largest <= _ROUNDING:
        raise torch.linalg.LinAlgError("the weights are too large")
    rbf.linear.weight.copy_(torch.cat([unit_weights, tail_weights[:-1]]).T)
    rbf.linear.bias.copy_(tail_weights[-1])
