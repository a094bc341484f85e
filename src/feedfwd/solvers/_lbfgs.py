"""L-BFGS for a few settings with a costly objective.

SciPy's wakes the threads of its own BLAS, which then spin against torch's: on two cores that made
whole fits twice as slow. torch's imports its compiler, which takes longer than a small fit.
"""

from collections import deque
from collections.abc import Callable, Iterator

from torch import Tensor

_MEMORY, _MAX_BACKTRACKS = 20, 5


def lbfgs(
    objective: Callable[[Tensor], tuple[float, Tensor]], point: Tensor, *, max_move: float
) -> Iterator[tuple[Tensor, float]]:
    """Yield the start and then better and better points, each with its cost, while there are any.

    Args:
        objective: Gives the cost and its gradient. An infinite cost marks a forbidden point.
        point: The start, a vector.
        max_move: The most that a step may change any entry.

    Examples:
        >>> import torch
        >>> bowl = lambda p: (float((p - 3).square().sum()), 2 * (p - 3))
        >>> [point.item() for point, _ in lbfgs(bowl, torch.zeros(1), max_move=2)]
        [0.0, 1.0, 3.0]
    """
    cost, gradient = objective(point)
    pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=_MEMORY)
    yield point, cost
    while gradient.any():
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
        if step @ change > 0:  # otherwise the pair would make the model indefinite
            pairs.append((step, change))
        point, cost, gradient = point + step, new_cost, new_gradient
        yield point, cost


def _times_inverse_hessian(vector: Tensor, pairs: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion, over past steps and the changes of gradient that they made."""
    shares = []
    for step, change in reversed(pairs):
        shares.append(step @ vector / (step @ change))
        vector = vector - shares[-1] * change
    if pairs:
        step, change = pairs[-1]
        vector = vector * (step @ change / (change @ change))
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / (step @ change)) * step
    return vector
