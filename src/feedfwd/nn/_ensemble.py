"""Residual MLPs for tables that run side by side and are averaged."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from feedfwd.functional.curves import interpolate, locate, smooth_clip
from feedfwd.nn._recording import is_recorded
from feedfwd.nn._storable import Storable

# The layers of more rows than these outgrow the cache, and 4,096 at once took twice as long each.
_BLOCK_ROWS = 1024


class MLPEnsemble(Storable):
    """The mean of `members` SiLU networks, each layer of which is one batched product.

    A member sees every input smoothly clipped, followed by `curves` learned functions of each of
    the first `n_curved` inputs (the first curve of each input, then the second). These are
    piecewise linear between `knots` and flat beyond them, and give a network the sharp steps
    that trees find easy. A layer as wide as the one before it adds that one's values to its own.

    Args:
        intervals: The pieces of each curve. `knots` start evenly spaced over [-3, 3].
        generator: Source of the initial weights; by default torch's own.

    Shape:
        (..., in_features) to (..., out_features).

    Examples:
        >>> ensemble = MLPEnsemble(10, [64, 64], 3, members=4, n_curved=8)
        >>> ensemble(torch.zeros(5, 10)).shape
        torch.Size([5, 3])
    """

    knots: Tensor

    def __init__(
        self,
        in_features: int,
        hidden: Sequence[int],
        out_features: int,
        *,
        members: int,
        n_curved: int = 0,
        curves: int = 2,
        intervals: int = 256,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.hidden = tuple(hidden)
        self.register_buffer("knots", torch.empty(n_curved, intervals + 1))
        self.curves = nn.Parameter(torch.empty(members, curves, n_curved, intervals + 1))
        shapes = list(pairwise([in_features + curves * n_curved, *hidden, out_features]))
        self.weights = nn.ParameterList(torch.empty(members, *shape) for shape in shapes)
        self.biases = nn.ParameterList(torch.empty(members, 1, width) for _, width in shapes)
        if not self.knots.is_meta:
            self.reset_parameters(generator)

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Random hidden layers, flat curves and an output of zero."""
        self.knots.copy_(torch.linspace(-3, 3, self.knots.shape[1]))
        *layers, last = zip(self.weights, self.biases, strict=True)
        for layer, (weight, bias) in enumerate(layers):
            weight.normal_(generator=generator).mul_((2 / weight.shape[1]) ** 0.5)
            bias.uniform_(-1, 1, generator=generator).mul_(0.1 if layer else 0.5)
        for parameter in (self.curves, *last):
            parameter.zero_()

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 2:
            outputs = self(x.reshape(-1, x.shape[-1]))
            return outputs.view(*x.shape[:-1], outputs.shape[1])
        if not is_recorded() and x.is_cpu and len(x) > _BLOCK_ROWS:
            return torch.cat([self.forward(block) for block in x.split(_BLOCK_ROWS)])
        curves = self.curves
        members, _, n_curved, _ = curves.shape
        features = smooth_clip(x).expand(members, -1, -1)
        if n_curved:
            values = interpolate(curves, *locate(x.T[:n_curved], self.knots))
            features = torch.cat([features, values.flatten(1, 2).mT], 2)
        return self.member_outputs(features, share=1 / members).sum(0)  # quicker than `mean`

    def member_outputs(
        self, features: Tensor, masks: Sequence[Tensor] = (), *, share: float = 1.0
    ) -> Tensor:
        """From (members, rows, features) to (members, rows, out_features).

        `masks` multiply the hidden layers' activations, for dropout, and `share` the result.
        """
        # A list's own iterator looks parameters up by name, which costs more than one row's layer.
        weights: Any = self.weights._parameters.values()
        biases: Any = self.biases._parameters.values()
        *layers, (last_weight, last_bias) = zip(weights, biases, strict=True)
        values = features
        for layer, (weight, bias) in enumerate(layers):
            active = nn.functional.silu(torch.baddbmm(bias, values, weight))
            if masks:
                active = active * masks[layer]
            values = values + active if layer and values.shape == active.shape else active
        return torch.baddbmm(last_bias, values, last_weight, beta=share, alpha=share)

    def config(self) -> dict[str, Any]:
        members, curves, n_curved, n_knots = self.curves.shape
        return {
            "in_features": self.weights[0].shape[1] - curves * n_curved,
            "hidden": self.hidden,
            "out_features": self.weights[-1].shape[2],
            "members": members,
            "n_curved": n_curved,
            "curves": curves,
            "intervals": n_knots - 1,
        }
