"""Piecewise-linear curves, one or more for each column."""

import torch
from torch import Tensor


def locate(x: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """The knot to the left of each value, and the fraction of the way on to the next knot.

    Values beyond the first or last knot count as lying on it.

    Shape:
        x: (columns, rows). knots: (columns, knots), each row ascending. results: like `x`.
    """
    x = x.contiguous()
    right = torch.searchsorted(knots, x).clamp_(1, knots.shape[1] - 1)
    left = right - 1
    low = knots.gather(1, left)
    return left, ((x - low) / (knots.gather(1, right) - low)).clamp(0, 1)


def interpolate(values: Tensor, left: Tensor, fraction: Tensor) -> Tensor:
    """`values` at `fraction` of the way from position `left` to the next, along the last axis.

    Shape:
        values: (..., positions). left, fraction: broadcast to (..., points). result: (..., points).
    """
    left = left.expand(*values.shape[:-1], -1)
    return torch.lerp(values.gather(-1, left), values[..., 1:].gather(-1, left), fraction)


def smooth_clip(x: Tensor) -> Tensor:
    """About `x` near zero, and never beyond 3, so that an outlier cannot swamp a network."""
    limit = x.new_full((), 3)
    return x / torch.hypot(x, limit) * limit
