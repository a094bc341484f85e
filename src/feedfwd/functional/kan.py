"""The KAN layer's map: a basis expansion and a SiLU term on every edge."""

from torch import Tensor
from torch.nn.functional import linear, silu

from feedfwd.functional.bases import Basis, expand


def kan(
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    bias: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    order: int,
    basis: Basis,
) -> Tensor:
    """For each output, its bias plus the sum over inputs of that edge's function.

    Shape:
        x: (..., in); coefficients: (in, grid + order, out); silu_weight: (in, out);
        bias: (out); low and high: (in); result: (..., out).
    """
    grid = coefficients.shape[1] - order
    features = expand(x, low, high, grid=grid, order=order, basis=basis).to(coefficients.dtype)
    return linear(silu(x), silu_weight.T, bias) + features.flatten(-2) @ coefficients.flatten(0, 1)
