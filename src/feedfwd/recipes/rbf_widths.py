"""The kernel, the widths and the ridge that make the training rows most likely.

An RBF network with a centre on every row is a Gaussian process, whose marginal likelihood takes
cubic time. Nearly all that it says about widths comes from rows near one another, so it is summed
here over a few small blocks of neighbours, at a cost that does not grow with the table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from feedfwd.functional.radial import KERNELS, KernelName, distances_to
from feedfwd.recipes.rbf_rows import Points, Shape, distinct_rows, polynomial
from feedfwd.solvers import Monitor, Progress
from feedfwd.solvers.kernel_system import KernelSystem
from feedfwd.solvers.lbfgs import lbfgs
from feedfwd.solvers.ridge import marginal_cost

# Labels are far from Gaussian: likelihood alone reads a region of one class as proof of no noise
# (a third more error on phoneme). For classes, this share of the cost is the leave-one-out error.
_LEAVE_ONE_OUT = 0.8
# A block costs rows**3; eight of these take about 25 ms a step on one core.
_BLOCK_ROWS = 256
_MAX_BLOCKS = 8
_FIRST_STEPS, _STEPS = 8, 18
_LEAST_RIDGE, _FIRST_RIDGE = 1e-12, 0.05
# Standard deviations of the priors on logarithms. They matter only with few rows.
_BETWEEN_COLUMNS = {"values": 0.5, "classes": 0.35}
_OF_MEAN_WIDTH, _OF_RIDGE = 2.0, 4.0


def spread(inputs: Tensor) -> float:
    """The root mean square distance of rows from their mean, or 1 if they are all equal."""
    return float(inputs.var(0, correction=0).sum().sqrt()) or 1.0


def ridge_prior(log_ridge: float | Tensor) -> float | Tensor:
    """Minus the log prior of a ridge, which keeps a handful of rows from passing for noise."""
    return ((log_ridge - math.log(_FIRST_RIDGE)) / _OF_RIDGE) ** 2 / 2


@dataclass
class ShapeSearch:
    """Maximises the likelihood over whatever is not given.

    Attributes:
        width: The width of every column, if it is given.
        ridge: The ridge, if it is given.
        per_column: Whether each column has a width of its own.
        history: Each step's leave-one-out mean squared error within the blocks.
    """

    width: float | None
    ridge: float | None
    per_column: bool
    generator: torch.Generator
    monitor: Monitor
    history: list[Progress] = field(default_factory=list)
    _max_steps: int = field(init=False)
    _usual: Tensor = field(init=False)

    def run(self, points: Points, kernels: Sequence[KernelName]) -> list[Shape]:
        """The best shape with each kernel, the most likely first."""
        self._max_steps = _FIRST_STEPS + _STEPS * len(kernels)
        self._usual = self._usual_widths(points.inputs)
        shape = Shape(kernels[0], self._usual, _FIRST_RIDGE if self.ridge is None else self.ridge)
        if self.width is not None and self.ridge is not None and len(kernels) == 1:
            return [shape]
        points = _without_copies(points)
        if self.width is None:
            blocks = self._blocks(points, shape.widths, _MAX_BLOCKS // 2)
            shape = self._best_start(shape, blocks, len(points))
            if len(points) > _BLOCK_ROWS and self.per_column:
                # Which rows are neighbours depends on the widths, so a rough search comes first.
                _, shape = self._descend(shape, blocks, _FIRST_STEPS)
        blocks = self._blocks(points, shape.widths, _MAX_BLOCKS)
        found = [self._descend(shape, blocks, _STEPS)]
        for kernel in kernels[1:]:
            # A smoother kernel needs narrower units to follow the same detail.
            start = found[0][1]
            widths = start.widths if self.width else start.widths / 2
            ridge = start.ridge * 4 if self.ridge is None else start.ridge
            found.append(self._descend(Shape(kernel, widths, ridge), blocks, _STEPS))
        return [shape for _, shape in sorted(found, key=lambda pair: pair[0])]

    def _usual_widths(self, inputs: Tensor) -> Tensor:
        """Widths as large as the rows' spread, where the search starts and the prior is centred."""
        if self.width is not None:
            return torch.full_like(inputs[0], self.width)
        ordered, tail = inputs.sort(0).values, math.ceil(len(inputs) / 100) * (len(inputs) > 20)
        low, high = ordered[tail], ordered[-1 - tail]
        # A wild value inflates a standard deviation until the other rows lie well within one.
        is_crushed = (low < high) & (high - low < 1) & self.per_column
        units = ((high - low) / 4).where(is_crushed, 1)
        return spread(inputs.clamp(low, high) / units) * units

    def _best_start(self, shape: Shape, blocks: Points, n_rows: int) -> Shape:
        """Widths from the rows' spread down to their spacing: wide units take detail for noise."""
        span = math.log(n_rows) / len(shape.widths)
        shrinks = torch.linspace(0, span, math.ceil(span / 1.2) + 1).exp().tolist()
        starts = [shape._replace(widths=shape.widths / shrink) for shrink in shrinks]
        likelihood = _Likelihood(shape.kernel, blocks, self._usual)
        return min(starts, key=lambda start: likelihood(self._logs(start))[0])

    def _logs(self, shape: Shape) -> Tensor:
        widths = shape.widths if self.per_column else shape.widths[:1]
        return torch.cat([widths, widths.new_tensor([max(shape.ridge, _LEAST_RIDGE)])]).log()

    def _blocks(self, points: Points, widths: Tensor, count: int) -> Points:
        """Up to `count` equal blocks of neighbours, stacked along a new first axis."""
        n_blocks = math.ceil(len(points) / _BLOCK_ROWS)
        size = len(points) // n_blocks
        rows = torch.randperm(len(points), generator=self.generator)[: n_blocks * size]
        blocks = _split(points.inputs / widths, rows.to(widths.device), size)
        picked = torch.randperm(n_blocks, generator=self.generator)[:count]
        return points[torch.stack([blocks[i] for i in picked.tolist()])]

    def _descend(self, start: Shape, blocks: Points, steps: int) -> tuple[float, Shape]:
        """L-BFGS on the logarithms of the widths and the ridge. Returns the cost reached."""
        if self.monitor.stop_reason is not None:
            return math.inf, start
        likelihood, logs = _Likelihood(start.kernel, blocks, self._usual), self._logs(start)
        free = logs.new_tensor([self.width is None] * (len(logs) - 1) + [self.ridge is None])

        def objective(logs: Tensor) -> tuple[float, Tensor]:
            cost, gradient = likelihood(logs)
            return cost, gradient * free

        # A thousandth of the log likelihood a row is a thousandth of the error.
        path = lbfgs(objective, logs, max_move=2, negligible=1e-3 * blocks.weights.numel())
        for reached in islice(path, steps):
            logs, cost = reached
            self.history.append(Progress(len(self.history) + 1, self._max_steps, likelihood.error))
            if self.monitor.report(self.history[-1]) is not None:
                break
        ridge = float(logs[-1].exp()) + _LEAST_RIDGE if self.ridge is None else self.ridge
        return cost, Shape(start.kernel, logs[:-1].exp().expand_as(start.widths), ridge)


class _Likelihood:
    """The cost of log widths and a log ridge on some blocks, with its gradient.

    Attributes:
        error: The leave-one-out mean squared error at the last call.
    """

    def __init__(self, kernel: KernelName, blocks: Points, usual_widths: Tensor) -> None:
        self._kernel, self._blocks, self._usual = KERNELS[kernel], blocks, usual_widths.log()
        self._inputs = blocks.inputs - blocks.inputs.median(1, keepdim=True).values
        self._tail = polynomial(self._inputs / usual_widths, linear=self._kernel.degree == 1)
        self.error = math.nan

    @torch.enable_grad()
    def __call__(self, logs: Tensor) -> tuple[float, Tensor]:
        logs = logs.detach().requires_grad_()
        blocks, log_widths, log_ridge = self._blocks, logs[:-1], logs[-1]
        coordinates = self._inputs / log_widths.exp()
        matrix = self._kernel.profile(distances_to(coordinates)(coordinates))
        noise = (log_ridge.exp() + _LEAST_RIDGE) / blocks.weights
        with torch.no_grad():
            noisy = matrix.clone()
            noisy.diagonal(dim1=1, dim2=2).add_(noise)
            try:
                system = KernelSystem(noisy, self._tail)
            except torch.linalg.LinAlgError:
                return math.inf, torch.zeros_like(logs)
            cost, by_matrix = self._cost(system)
        offsets = log_widths - self._usual
        between = _BETWEEN_COLUMNS["classes" if blocks.pooled else "values"]
        prior = ((offsets - offsets.mean()) / between).square().sum() / 2
        prior = prior + (offsets.mean() / _OF_MEAN_WIDTH) ** 2 / 2 + ridge_prior(log_ridge)
        linearised = (matrix * by_matrix).sum() + (noise * by_matrix.diagonal(0, 1, 2)).sum()
        (gradient,) = torch.autograd.grad(linearised + prior, logs)
        return (cost + prior).item(), gradient

    def _cost(self, system: KernelSystem) -> tuple[Tensor, Tensor]:
        """The cost, and its gradient with respect to the matrix A.

        With P the precision, `dP = -P dA P` and `d(log det A) = trace(P dA)`.
        """
        targets, pooled, degrees = self._blocks.targets, self._blocks.pooled, system.degrees
        precision = system.precision()
        weights = precision @ targets
        diagonal = precision.diagonal(dim1=1, dim2=2)[..., None].clamp(min=1e-12)
        errors, row_weights = weights / diagonal, self._blocks.weights[..., None]
        squared_error = (row_weights * errors.square()).sum() + 1e-100
        self.error = float(squared_error / row_weights.sum()) / targets.shape[-1]

        squares = (weights * targets).sum((0, 1)).clamp(min=1e-20)
        cost = marginal_cost(squares, system.half_log_det, degrees, pooled=pooled)
        squares = squares.sum(0, keepdim=True) if pooled else squares
        gradient = precision.baddbmm(
            weights / squares, weights.mT, beta=len(squares) / 2, alpha=-degrees / 2
        )
        if not pooled:
            return cost, gradient
        by_weights = degrees / squared_error * row_weights * errors / diagonal
        by_diagonal = -(by_weights * errors).sum(-1, keepdim=True)
        inner = (precision * by_diagonal).baddbmm_(by_weights, weights.mT)
        gradient.baddbmm_(precision, inner, beta=1 - _LEAVE_ONE_OUT, alpha=-_LEAVE_ONE_OUT)
        return cost.lerp(degrees / 2 * squared_error.log(), _LEAVE_ONE_OUT), gradient


def _without_copies(points: Points) -> Points:
    """`points` without repeats of a whole row, which would pass for proof that there is no noise.

    With few distinct rows the inputs are discrete, and repeats are the evidence itself.
    """
    first, _ = distinct_rows(torch.cat([points.inputs, points.targets], 1))
    return points[first] if 64 <= len(first) < len(points) else points


def _split(coordinates: Tensor, rows: Tensor, size: int) -> list[Tensor]:
    """`rows` in blocks of `size`, by halving them again and again along their widest column."""
    if len(rows) == size:
        return [rows]
    values = coordinates[rows]
    rows = rows[values[:, values.var(0).argmax()].argsort(stable=True)]
    middle = len(rows) // size // 2 * size
    return _split(coordinates, rows[:middle], size) + _split(coordinates, rows[middle:], size)
