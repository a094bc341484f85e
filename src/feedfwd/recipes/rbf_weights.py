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

from feedfwd.functional.radial import rows_per_block
from feedfwd.nn import RBF
from feedfwd.recipes.rbf_basis import NewtonBasis
from feedfwd.recipes.rbf_rows import Points, Shape, responses, tail_of
from feedfwd.recipes.rbf_widths import ridge_prior
from feedfwd.solvers import Monitor
from feedfwd.solvers.kernel_system import KernelSystem
from feedfwd.solvers.ridge import NestedRidge, solve_factored

Result = TypeVar("Result")

_LEAST_RIDGE = 1e-13
# The most rounding allowed in an output, for targets of unit variance.
_ROUNDING = 1e-6
# What a centre must add to the log likelihood to be kept, beyond the first few.
_WORTH_A_CENTER, _FEWEST_CENTERS = 0.01, 16
# With this many rows for each centre in the sample, a refinement divides the error by about six.
_ROWS_A_CENTER, _FEWEST_ROWS, _MAX_REFINEMENTS = 30, 2**15, 4
# Refining takes about as long as the full pass does with this many centres.
_REFINING_COST = 500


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
    """Regressions on the first 1, 2, 3... functions of a Newton basis, from one pass over rows.

    That pass costs rows * centres**2. In a large table it reads a sample, whose normal equations
    are so near the whole table's that two or three steps of conjugate gradients finish the solve.

    Attributes:
        shape: With the most likely ridge within the bounds `ridges`.
        cost: Minus the log marginal likelihood, for each row.
    """

    def __init__(
        self,
        points: Points,
        centers: Tensor,
        shape: Shape,
        *,
        ridges: tuple[float, float],
        generator: torch.Generator,
        monitor: Monitor,
    ) -> None:
        self._points, self._monitor = points, monitor
        self._basis = basis = NewtonBasis(centers, shape, points.inputs)
        unevenness = float(points.weights.square().mean() / points.weights.mean() ** 2)
        enough = math.ceil(max(_ROWS_A_CENTER * basis.size, _FEWEST_ROWS) * unevenness)
        pays = (1 - enough / len(points)) * basis.size > _REFINING_COST
        sample = points.sample(enough, generator) if pays else points
        self._regression = NestedRidge(
            self._chunks(sample), n_features=basis.size, n_free=basis.n_free, pooled=points.pooled
        )
        self._share = self._regression.n_rows / len(points)
        ridge, self._costs = self._most_likely(*ridges)
        self.shape = shape._replace(ridge=ridge)
        self.cost = float(self._costs[-1]) / self._regression.n_rows

    def solve(self, *, prune: bool) -> Solved:
        """The network on all the centres or, with `prune`, on as many as earn their place."""
        basis = self._basis
        count = self._best_count() if prune else basis.size
        centers = basis.centers[: basis.n_centers(count)] if prune else basis.centers
        rbf = self.shape.network(centers, self._points.targets.shape[1])
        rbf.origin.copy_(basis.rbf.origin)

        def solve(ridge: float) -> tuple[Tensor, Tensor]:
            factor = self._regression.factor(ridge, count)
            coefficients = self._regression.coefficients(factor)
            _set_weights(rbf, *basis.weights(coefficients))
            if self._share < 1 and self._monitor.stop_reason is None:
                factor = self._regression.factor(ridge * self._share, count) / self._share**0.5
                coefficients = self._refine(coefficients, factor, ridge)
                _set_weights(rbf, *basis.weights(coefficients), rounding=100 * _ROUNDING)
            return factor, coefficients

        (factor, coefficients), ridge = stably(solve, self.shape.ridge)

        def left_out(rows: Points) -> Tensor:
            features = basis.evaluate(rows.inputs, factor.new_empty(count, len(rows)))
            errors = rows.targets - features.T @ coefficients
            whitened = torch.linalg.solve_triangular(factor, features, upper=False)
            leverage = whitened.square_().sum(0) * rows.weights
            if self._share < 1:  # `factor` may not have seen the row
                leverage /= 1 + leverage
            return rows.targets - errors / (1 - leverage).clamp(min=1e-9)[:, None]

        return Solved(rbf, ridge, left_out)

    def _best_count(self) -> int:
        fewest = min(self._basis.n_free + _FEWEST_CENTERS, self._basis.size)
        sizes = torch.arange(self._basis.size, device=self._costs.device)
        count = fewest + int((self._costs + _WORTH_A_CENTER * sizes)[fewest - 1 :].argmin())
        # More rows than the sample's can afford more centres.
        return min(round(count / self._share**0.25), self._basis.size)

    def _chunks(self, points: Points) -> Iterator[Tensor]:
        """Every nth row at a time, so that a pass cut short has still seen a fair sample."""
        size, n_rows = (
            self._basis.size,
            max(rows_per_block(self._basis.size, points.inputs.device), 1024),
        )
        n_chunks = math.ceil(len(points) / n_rows)
        for index in range(n_chunks):
            if index * n_rows > 4 * size and self._monitor.stop_reason is not None:
                return
            rows = points[index::n_chunks]
            chunk = rows.inputs.new_empty(size + rows.targets.shape[1], len(rows))
            self._basis.evaluate(rows.inputs, chunk[:size])
            chunk[size:] = rows.targets.T
            yield chunk.mul_(rows.weights.sqrt())

    def _refine(self, coefficients: Tensor, factor: Tensor, ridge: float) -> Tensor:
        """Conjugate gradients on all the rows, preconditioned by the sample's `factor`."""
        penalty = torch.full_like(coefficients[:, :1], ridge)
        penalty[: self._basis.n_free] = 0

        def downhill(coefficients: Tensor, *, fitting: bool) -> tuple[Tensor, Tensor]:
            """`Zᵀy - (ZᵀZ + ridge) c` and the squared errors; y is zero unless `fitting`."""
            sums, squares = -penalty * coefficients, torch.zeros_like(coefficients[0])
            for start in range(0, len(self._points), _FEWEST_ROWS):
                if self._monitor.stop_reason is not None:
                    raise TimeoutError
                rows = self._points[start : start + _FEWEST_ROWS]
                more, errors = self._basis.correlations(
                    coefficients, rows.inputs, rows.targets * fitting, rows.weights
                )
                sums, squares = sums + more, squares + errors
            return sums, squares

        with suppress(TimeoutError):
            residual, squares = downhill(coefficients, fitting=True)
            # What noise alone adds to the squared error of an exact solve.
            unavoidable = squares * len(coefficients) / len(self._points)
            direction, last_gain = torch.zeros_like(residual), torch.ones_like(squares)
            for _ in range(_MAX_REFINEMENTS):
                step = solve_factored(factor, residual)
                gain = (step * residual).sum(0) + 1e-200
                if (gain <= unavoidable / 10 + 1e-100).all():
                    break
                direction, last_gain = step + gain / last_gain * direction, gain
                change, _ = downhill(direction, fitting=False)
                length = gain / (1e-200 - (direction * change).sum(0))
                coefficients = coefficients + length * direction
                residual = residual + length * change
        return coefficients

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


def _set_weights(
    rbf: RBF, unit_weights: Tensor, tail_weights: Tensor, rounding: float = _ROUNDING
) -> None:
    """Write a solution into `rbf`, unless its weights cancel so much that they leave noise."""
    largest = responses(rbf, rbf.centers[:16]).abs().max() * unit_weights.norm(dim=0).max()
    if not torch.finfo(largest.dtype).eps * largest <= rounding:
        raise torch.linalg.LinAlgError("the weights are too large")
    spare = unit_weights.new_zeros(rbf.n_centers - len(unit_weights), unit_weights.shape[1])
    rbf.linear.weight.copy_(torch.cat([unit_weights, spare, tail_weights[:-1]]).T)
    rbf.linear.bias.copy_(tail_weights[-1])
