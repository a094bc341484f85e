"""Initial weights whose randomness is passed in."""

import torch
from torch import nn


def seeded_linear(
    in_features: int, out_features: int, generator: torch.Generator | None
) -> nn.Linear:
    """An `nn.Linear` with the usual initial weights, drawn from `generator`."""
    # Its constructor would draw from the global generator, or on the meta device import SymPy.
    layer = nn.Linear.__new__(nn.Linear)
    nn.Module.__init__(layer)
    layer.in_features, layer.out_features = in_features, out_features
    bound = in_features**-0.5
    layer.weight = uniform_parameter(out_features, in_features, bound=bound, generator=generator)
    layer.bias = uniform_parameter(out_features, bound=bound, generator=generator)
    return layer


def uniform_parameter(*shape: int, bound: float, generator: torch.Generator | None) -> nn.Parameter:
    values = torch.empty(shape)
    if not values.is_meta:
        values.uniform_(-bound, bound, generator=generator)
    return nn.Parameter(values)
