"""The multi-layer perceptron."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn

from feedfwd.nn._linear import seeded_linear
from feedfwd.nn._recording import is_recorded
from feedfwd.nn._storable import Storable

Activation = Literal["gelu", "relu", "silu", "sigmoid", "tanh"]
Norm = Literal["layer", "rms", "batch"]

_MANY_ROWS = 512


class _BatchNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, with every other axis as the batch."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(-1, x.shape[-1])).reshape(x.shape)


_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}
_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "layer": nn.LayerNorm,
    "rms": nn.RMSNorm,
    "batch": _BatchNorm,
}


class MLP(Storable):
    """Blocks of Linear, norm, activation and Dropout, then one Linear.

    Args:
        in_features: Size of the last axis of the input.
        hidden: Width of each block.
        out_features: Size of the last axis of the output.
        activation: "gelu", "relu", "silu", "sigmoid" or "tanh".
        norm: "layer", "rms", "batch" or None.
        dropout: Share of each block's outputs zeroed in training.
        generator: Source of the initial weights; by default torch's own.

    Shape:
        (..., in_features) to (..., out_features).

    Examples:
        >>> mlp = MLP(784, [512, 256], 10)
        >>> sum(p.numel() for p in mlp.parameters())
        537354
        >>> feed_forward = MLP(64, [256], 64, norm=None)
        >>> feed_forward(torch.zeros(8, 100, 64)).shape
        torch.Size([8, 100, 64])
    """

    def __init__(
        self,
        in_features: int,
        hidden: Sequence[int],
        out_features: int,
        *,
        activation: Activation = "gelu",
        norm: Norm | None = "layer",
        dropout: float = 0.1,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if min(in_features, *hidden, out_features) < 1:
            raise ValueError(f"sizes must be positive, got {[in_features, *hidden, out_features]}")
        if activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {list(_ACTIVATIONS)}, got {activation!r}")
        if norm is not None and norm not in _NORMS:
            raise ValueError(f"norm must be None or one of {list(_NORMS)}, got {norm!r}")
        self.in_features = in_features
        self.hidden = tuple(hidden)
        self.out_features = out_features
        self.activation = activation
        self.norm = norm
        self.dropout = dropout

        widths = [in_features, *hidden]
        self.body = nn.Sequential()
        for fan_in, width in pairwise(widths):
            self.body.append(seeded_linear(fan_in, width, generator))
            if norm is not None:
                self.body.append(_NORMS[norm](width))
            self.body.append(_ACTIVATIONS[activation]())
            if dropout:
                self.body.append(nn.Dropout(dropout))
        self.linear = seeded_linear(widths[-1], out_features, generator)

    def features(self, x: Tensor) -> Tensor:
        """The last hidden layer's values, of which the output is a linear map."""
        if not (x.dtype == torch.float64 and self.activation == "tanh" and self._may_overwrite(x)):
            return self.body(x)
        for part in self.body:
            # Up to four times as fast as a new tensor from float64's tanh, and within 1e-15 of it.
            x = x.mul_(2).sigmoid_().mul_(2).sub_(1) if type(part) is nn.Tanh else part(x)
        return x

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.features(x))

    def _may_overwrite(self, x: Tensor) -> bool:
        """Whether `x` has enough rows to gain by it, and nothing else sees the hidden values."""
        return (
            not is_recorded()
            and x.is_cpu
            and x.shape[:-1].numel() >= _MANY_ROWS
            and not any(p._forward_hooks or p._forward_pre_hooks for p in self.body.modules())
        )

    def config(self) -> dict[str, Any]:
        names = ("in_features", "hidden", "out_features", "activation", "norm", "dropout")
        return {name: getattr(self, name) for name in names}
