"""Bases on a uniform grid: B-splines and Gaussians.

A grid has `grid` equal intervals from `low` to `high`. Both bases have `grid + order` functions,
one interval apart and centred on the grid, so that function `j` peaks at position
`j - (order - 1) / 2`, counted in intervals from `low`.
"""

import math
from collections.abc import Sequence
from functools import cache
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
    # With the splines on the first axis, every operation runs along whole rows of `x`.
    pieces = position.new_tensor(spline_pieces(order)).view(order + 1, -1, *[1] * position.ndim)
    first, values, _ = locate_splines(position, pieces.unbind(), grid=grid)
    indices = first[..., None] + torch.arange(order + 1, device=x.device)
    zeros = position.new_zeros((*position.shape, grid + order))
    return zeros.scatter(-1, indices, values.movedim(0, -1))


@cache
def spline_pieces(order: int) -> list[list[float]]:
    """The B-splines that are not zero on an interval, as polynomials in the offset into it.

    Entry `[p][j]` multiplies `offset**p` in spline `j`. It comes from expanding the B-spline as an
    alternating sum of shifted powers, which is exact in whole numbers.

    Examples:
        >>> spline_pieces(2)
        [[0.5, 0.5, 0.0], [-1.0, 1.0, 0.0], [0.5, -1.0, 0.5]]
    """
    signs = [(-1) ** i * math.comb(order + 1, i) for i in range(order + 1)]
    return [
        [
            sum(signs[i] * (shift - i) ** (order - power) for i in range(shift + 1))
            / (math.factorial(power) * math.factorial(order - power))
            for shift in range(order, -1, -1)
        ]
        for power in range(order + 1)
    ]


def locate_splines(
    position: Tensor, pieces: Sequence[Tensor], *, grid: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The index of the first B-spline that is not zero, and the values and slopes from it on.

    Outside the grid the splines continue along their tangents.

    Args:
        position: Intervals from the start of the grid.
        pieces: The rows of `spline_pieces`, along an axis over which `position` broadcasts.
        grid: The number of intervals.
    """
    # The grid's ends must count as inside, but in torch 2.16 `clamp` has no slope at its bounds.
    rounding = torch.finfo(position.dtype).eps * grid
    inside = position.clamp(-rounding, grid + rounding)
    first = inside.detach().nan_to_num().long().clamp(0, grid - 1)
    offset = inside - first
    slopes, values = pieces[-1], torch.addcmul(pieces[-2], pieces[-1], offset)
    for piece in pieces[-3::-1]:  # Horner's rule, for a polynomial and its derivative together
        slopes, values = torch.addcmul(values, slopes, offset), torch.addcmul(piece, values, offset)
    return first, torch.addcmul(values, slopes, position - inside), slopes


def differences(coefficients: Tensor, grid: int, derivative: int) -> Tensor:
    """Values whose squares sum to the mean squared `derivative` of an expansion on [-1, 1].

    The bases run along the last axis but one, so that the identity gives the map as a matrix.
    """
    if derivative < 0:
        raise ValueError(f"derivative must be at least 0, got {derivative}")
    return coefficients.diff(derivative, -2) * ((grid / 2) ** derivative / grid**0.5)


def nonzero_splines(position: Tensor, *, grid: int, order: int) -> tuple[Tensor, list[Tensor]]:
    """`locate_splines` for a vector of positions, without the slopes."""
    pieces = position.new_tensor(spline_pieces(order))[..., None].unbind()
    first, values, _ = locate_splines(position, pieces, grid=grid)
    return first, list(values)
