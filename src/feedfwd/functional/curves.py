"""Piecewise-linear curves, one or more for each column."""

import torch
from torch import Tensor


def locate(x: Tensor, knots: Tensor) -> Tensor:
    """How many knots along each value lies: 2.5 is half way from the third to the fourth.

    Values beyond the first or last knot count as lying on it.

    Shape:
        x: (columns, rows). knots: (columns, knots), each row ascending. result: like `x`.
    """
    right = torch.searchsorted(knots, x.detach().contiguous()).clamp_(1, knots.shape[1] - 1)
    low, high = knots.gather(1, right - 1), knots.gather(1, right)
    return right - ((high - x) / (high - low)).clamp(0, 1)


def interpolate(values: Tensor, left: Tensor, fraction: Tensor) -> Tensor:
    """`values` at `fraction` of the way from position `left` to the next, along the last axis.

    Shape:
        values: (..., positions). left, fraction: broadcast to (..., points). result: (..., points).
    """
    left = left.expand(*values.shape[:-1], -1)
    return torch.lerp(values.gather(-1, left), values[..., 1:].gather(-1, left), fraction)


def smooth_clip(x: Tensor) -> Tensor:
    """About `x` near zero, and never beyond 3, so that an outlier cannot swamp a network."""
    return x / torch.hypot(x / 3, x.new_ones(()))
