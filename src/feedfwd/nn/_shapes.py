"""The check that every module makes of its input."""

from torch import Tensor


def check_last_axis(x: Tensor, size: int) -> None:
    if x.ndim == 0 or x.shape[-1] != size:
        raise ValueError(f"the last axis of x must have size {size}, got shape {tuple(x.shape)}")
