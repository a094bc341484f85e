"""`nn.Linear` with its randomness passed in."""

import torch
from torch import nn


def seeded_linear(
    in_features: int, out_features: int, generator: torch.Generator | None
) -> nn.Linear:
    """An `nn.Linear` with the usual initial weights, drawn from `generator`."""
    layer = nn.Linear(in_features, out_features, device="meta")
    bound = max(in_features, 1) ** -0.5
    for name, placeholder in list(layer.named_parameters()):
        values = torch.empty(placeholder.shape).uniform_(-bound, bound, generator=generator)
        setattr(layer, name, nn.Parameter(values))
    return layer
