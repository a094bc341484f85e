"""Radial basis functions, of the squared distance s = r^2 measured in widths.

Each overwrites `s`, in ways that autograd follows: allocating would cost as much as computing.
Without gradients, a `spare` tensor of the same shape saves the remaining allocation.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

KernelName = Literal["gaussian", "matern", "thin_plate", "cubic", "multiquadric"]


class Kernel(NamedTuple):
    """A radial function and what a solver must know of it.

    Attributes:
        profile: The function's value at each squared distance.
        degree: Of the polynomial tail that it needs: 0 is the bias, 1 adds a linear term.
        decays: Whether it fades with distance. If not, its matrix is positive definite only for
            weights orthogonal to the tail.
        power: If set, widths `a` times larger only divide the function by `a ** power`.
    """

    profile: Callable[..., Tensor]
    degree: int
    decays: bool
    power: int | None = None


def distances_to(centers: Tensor, widths: Tensor | None = None) -> Callable[..., Tensor]:
    """The function from rows x to |x - c|^2 / width^2 for every centre: one matrix product.

    Rounding grows with the distance from the origin, and can leave a result just below zero.

    Shape:
        centers: (..., centers, features); widths: (centers,).
        The function maps (..., rows, features) to (..., rows, centers).

    Examples:
        >>> distances_to(torch.tensor([[0.0, 0.0], [3.0, 3.0]]))(torch.tensor([[3.0, 4.0]]))
        tensor([[25.,  1.]])
    """
    center_norms = centers.square().sum(-1, keepdim=True)
    right = torch.cat([-2 * centers, torch.ones_like(center_norms), center_norms], -1)
    if widths is not None:
        right = right / widths.square()[:, None]

    def squared_distances(x: Tensor, out: Tensor | None = None) -> Tensor:
        norms = x.square().sum(-1, keepdim=True)
        return torch.matmul(torch.cat([x, norms, torch.ones_like(norms)], -1), right.mT, out=out)

    return squared_distances


def rows_per_block(n_centers: int, device: torch.device) -> int:
    """How many rows to take against all centres at once: a CPU is fastest within its cache."""
    return max((2**19 if device.type == "cpu" else 2**26) // n_centers, 1)


def gaussian(s: Tensor, spare: Tensor | None = None) -> Tensor:
    """exp(-r^2 / 2)."""
    # Rounding can leave s far below zero at a centre that is very far from the origin.
    return s.mul_(-0.5).clamp_min_(-_largest_exponent(s)).clamp_max_(1).exp_()


def matern(s: Tensor, spare: Tensor | None = None) -> Tensor:
    """(1 + sqrt(3) r) exp(-sqrt(3) r), the Matern function of smoothness 3/2."""
    exponent = _positive(s.mul_(3)).clamp_max_(_largest_exponent(s) ** 2).sqrt_()
    decay = torch.neg(exponent, out=spare).exp_()
    return torch.addcmul(decay, decay, exponent, out=spare)


def thin_plate(s: Tensor, spare: Tensor | None = None) -> Tensor:
    """r^2 log r."""
    return torch.log(_positive(s), out=spare).mul_(0.5).mul_(s)


def cubic(s: Tensor, spare: Tensor | None = None) -> Tensor:
    """r^3."""
    return torch.mul(torch.sqrt(_positive(s), out=spare), s, out=spare)


def multiquadric(s: Tensor, spare: Tensor | None = None) -> Tensor:
    """-sqrt(1 + r^2). The sign makes it conditionally positive definite."""
    return torch.neg(_positive(s.add_(1)).sqrt_(), out=spare)


def _positive(s: Tensor) -> Tensor:
    """Keeps roots, logarithms and their gradients finite at a centre."""
    return s.clamp_min_(torch.finfo(s.dtype).tiny)


def _largest_exponent(s: Tensor) -> float:
    """`exp` is five times slower where it underflows, so it stops at 1e-130 (float32: 4e-18)."""
    return 300 if s.dtype == torch.float64 else 40


KERNELS: dict[str, Kernel] = {
    "gaussian": Kernel(gaussian, degree=0, decays=True),
    "matern": Kernel(matern, degree=0, decays=True),
    "thin_plate": Kernel(thin_plate, degree=1, decays=False, power=2),
    "cubic": Kernel(cubic, degree=1, decays=False, power=3),
    "multiquadric": Kernel(multiquadric, degree=0, decays=False),
}
