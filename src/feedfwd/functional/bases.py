"""Bases on a uniform grid: B-splines and Gaussians.

A grid has `grid` equal intervals from `low` to `high`. Both bases have `grid + order` functions,
one interval apart and centred on the grid, so that function `j` peaks at position
`j - (order - 1) / 2`, counted in intervals from `low`.
"""

import math
from typing import Literal

import torch
from torch import Tensor

Basis = Literal["spline", "gaussian"]

# Gaussians stop falling at exp(-50) = 2e-22: denormal numbers would slow what multiplies them.
_MAX_EXPONENT = 50
# By order. torch.compile would warn of `functools.cache`.
_PIECES: dict[int, list[list[float]]] = {}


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
    # With the splines on the first axis, every operation runs along whole rows of `x`.
    pieces = position.new_tensor(spline_pieces(order)).view(order + 1, -1, *[1] * position.ndim)
    first, _, values = locate_splines(position, pieces, grid=grid)
    indices = first[..., None] + torch.arange(order + 1, device=x.device)
    zeros = position.new_zeros((*position.shape, grid + order))
    return zeros.scatter(-1, indices, values.movedim(0, -1))


def spline_pieces(order: int) -> list[list[float]]:
    """The B-splines that are not zero on an interval, as polynomials in the offset into it.

    Entry `[p][j]` multiplies `offset**p` in spline `j`. It comes from expanding the B-spline as an
    alternating sum of shifted powers, which is exact in whole numbers.

    Examples:
        >>> spline_pieces(2)
        [[0.5, 0.5, 0.0], [-1.0, 1.0, 0.0], [0.5, -1.0, 0.5]]
    """
    if order in _PIECES:
        return _PIECES[order]
    signs = [(-1) ** i * math.comb(order + 1, i) for i in range(order + 1)]
    _PIECES[order] = [
        [
            sum(signs[i] * (shift - i) ** (order - power) for i in range(shift + 1))
            / (math.factorial(power) * math.factorial(order - power))
            for shift in range(order, -1, -1)
        ]
        for power in range(order + 1)
    ]
    return _PIECES[order]


def locate_splines(position: Tensor, pieces: Tensor, *, grid: int) -> tuple[Tensor, Tensor, Tensor]:
    """The first B-spline that is not zero, the offset into its interval, and the values from it on.

    Outside the grid the splines continue along their tangents.

    Args:
        position: Intervals from the start of the grid.
        pieces: `spline_pieces`, with further axes of size one so that `position` broadcasts.
        grid: The number of intervals.
    """
    # The grid's ends must count as inside, but in torch 2.16 `clamp` has no slope at its bounds.
    rounding = torch.finfo(position.dtype).eps * grid
    inside = position.clamp(-rounding, grid + rounding)
    first = inside.detach().nan_to_num().long().clamp(0, grid - 1)
    offset, beyond = inside - first, position - inside
    tangents = torch.where(offset < 0.5, pieces[1], -pieces[1].flip(0))  # the ends mirror
    return first, offset, torch.addcmul(polynomial(pieces, offset), tangents, beyond)


def polynomial(coefficients: Tensor, x: Tensor) -> Tensor:
    """The sum of `coefficients[p] * x**p`, by Horner's rule."""
    *lower, total = coefficients.unbind()
    for coefficient in reversed(lower):
        total = torch.addcmul(coefficient, total, x)
    return total


def differences(coefficients: Tensor, grid: int, derivative: int) -> Tensor:
    """Values whose squares sum to the mean squared `derivative` of an expansion on [-1, 1].

    The bases run along the last axis but one, so that the identity gives the map as a matrix.
    """
    if derivative < 0:
        raise ValueError(f"derivative must be at least 0, got {derivative}")
    return coefficients.diff(derivative, -2) * ((grid / 2) ** derivative / grid**0.5)
