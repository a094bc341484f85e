"""L-BFGS for a few settings with a costly objective.

SciPy's wakes the threads of its own BLAS, which then spin against torch's: on two cores that made
whole fits twice as slow. torch's imports its compiler, which takes longer than a small fit.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

from torch import Tensor

_MEMORY, _MAX_BACKTRACKS = 20, 5

_Pair = tuple[Tensor, Tensor, float]
"""A step, the change of gradient that it made, and their dot product."""


def lbfgs(
    objective: Callable[[Tensor], tuple[float, Tensor]],
    point: Tensor,
    *,
    max_move: float,
    negligible: float = 0.0,
) -> Iterator[tuple[Tensor, float]]:
    """Yield the start and then better and better points, each with its cost, while there are any.

    Args:
        objective: Gives the cost and its gradient. An infinite cost marks a forbidden point.
        point: The start, a vector.
        max_move: The most that a step may change any entry.
        negligible: It ends when two steps together gain less than this.

    Examples:
        >>> import torch
        >>> bowl = lambda p: (float((p - 3).square().sum()), 2 * (p - 3))
        >>> [point.item() for point, _ in lbfgs(bowl, torch.zeros(1), max_move=2)]
        [0.0, 1.0, 3.0]
    """
    cost, gradient = objective(point)
    pairs: deque[_Pair] = deque(maxlen=_MEMORY)
    yield point, cost
    costs = [math.inf, math.inf, cost]
    while gradient.any() and costs[-3] - cost >= negligible:
        step = -_times_inverse_hessian(gradient, pairs)
        longest = float(step.abs().max())
        step *= min(max_move / longest, 1) if pairs else max_move / 2 / longest
        for _ in range(_MAX_BACKTRACKS):
            new_cost, new_gradient = objective(point + step)
            if new_cost < cost + 1e-4 * float(step @ gradient):
                break
            step /= 3
        else:
            return
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:  # else the model would be indefinite
            pairs.append((step, change, curvature))
        point, cost, gradient = point + step, new_cost, new_gradient
        costs.append(cost)
        yield point, cost


def _times_inverse_hessian(vector: Tensor, pairs: deque[_Pair]) -> Tensor:
    """The two-loop recursion."""
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(float(step @ vector) / curvature)
        vector = vector.add(change, alpha=-shares[-1])
    if pairs:
        _, change, curvature = pairs[-1]
        vector = vector * (curvature / (change @ change))
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        vector = vector.add(step, alpha=share - float(change @ vector) / curvature)
    return vector
