"""The perceptron."""

from typing import Any

import torch
from torch import Tensor, nn

from feedfwd.functional.losses import class_logits
from feedfwd.nn._storable import Storable


class Perceptron(Storable):
    """Scores `w·x + b`, with weights that start at zero, as the perceptron rule expects.

    Args:
        in_features: Size of the last axis of the input.
        out_features: 1 for two classes, else the number of classes.

    Shape:
        (..., in_features) to (..., out_features).

    Examples:
        >>> from feedfwd.solvers import Rows, perceptron_rule
        >>> x = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> gate = Perceptron(2)
        >>> perceptron_rule(gate, Rows(x, torch.tensor([0, 0, 0, 1])), average=False).steps
        9
        >>> gate.weight.tolist(), gate.bias.tolist()
        ([[3.0, 2.0]], [-4.0])
        >>> gate.classify(x)
        tensor([0, 0, 0, 1])
    """

    def __init__(self, in_features: int, out_features: int = 1) -> None:
        super().__init__()
        if min(in_features, out_features) < 1:
            raise ValueError(f"sizes must be positive, got {[in_features, out_features]}")
        self.in_features = in_features
        self.out_features = out_features
        self.weight = nn.Parameter(torch.zeros(out_features, in_features))
        self.bias = nn.Parameter(torch.zeros(out_features))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)

    def classify(self, x: Tensor) -> Tensor:
        """The step activation: each row's class index. A tie goes to the first class."""
        return class_logits(self(x)).argmax(-1)

    def config(self) -> dict[str, Any]:
        return {"in_features": self.in_features, "out_features": self.out_features}

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"
