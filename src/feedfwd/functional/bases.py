"""Bases on a uniform grid: B-splines and Gaussians.

A grid has `grid` equal intervals from `low` to `high`. Both bases have `grid + order` functions,
one interval apart and centred on the grid, so that function `j` peaks at position
`j - (order - 1) / 2`, counted in intervals from `low`.
"""

from typing import Literal

import torch
from torch import Tensor

Basis = Literal["spline", "gaussian"]

# Gaussians stop falling at exp(-50) = 2e-22: denormal numbers would slow what multiplies them.
_MAX_EXPONENT = 50


def expand(x: Tensor, low: Tensor, high: Tensor, *, grid: int, order: int, basis: Basis) -> Tensor:
    """The value of every basis function at `x`, in float32 at least.

    Shape:
        x: (..., in); low and high: (in); result: (..., in, grid + order).

    Examples:
        >>> x, low, high = torch.tensor([0.5]), torch.tensor([0.0]), torch.tensor([2.0])
        >>> expand(x, low, high, grid=2, order=1, basis="spline")
        tensor([[0.5000, 0.5000, 0.0000]])
    """
    # Half precision would leave a position only a few bits inside its interval.
    low = low.to(torch.promote_types(low.dtype, torch.float32))
    position = (x - low) * (grid / (high - low))
    if basis == "gaussian":
        peaks = torch.arange(grid + order, dtype=position.dtype, device=x.device) - (order - 1) / 2
        return torch.exp(-(position[..., None] - peaks).square().clamp(max=_MAX_EXPONENT))
    first, values = nonzero_splines(position, grid=grid, order=order)
    indices = first[..., None] + torch.arange(order + 1, device=x.device)
    zeros = position.new_zeros((*position.shape, grid + order))
    return zeros.scatter(-1, indices, torch.stack(values, -1))


def nonzero_splines(position: Tensor, *, grid: int, order: int) -> tuple[Tensor, list[Tensor]]:
    """The index of the first B-spline that is not zero, and the `order + 1` values from it on.

    `position` counts intervals from the start of the grid. Each round of de Boor's recursion
    shares every value between two neighbours. The result is linear in each round's position, so
    moving only the last round's by `order * beyond` adds exactly `beyond` times the slope: the
    splines continue as lines outside the grid.
    """
    inside = position.clamp(0, grid)
    first = inside.detach().nan_to_num().floor().clamp(max=grid - 1)
    offset, beyond = inside - first, position - inside
    values = [torch.ones_like(offset)]
    for degree in range(1, order + 1):
        at = offset + order * beyond if degree == order else offset
        passed = [value * (at + (degree - 1 - j)) / degree for j, value in enumerate(values)]
        kept = [value - share for value, share in zip(values, passed, strict=True)]
        values = [kept[0], *map(torch.add, kept[1:], passed), passed[-1]]
    return first.long(), values
