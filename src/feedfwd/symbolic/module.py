"""A formula as a torch module."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from feedfwd.nn import Storable
from feedfwd.symbolic.tree import FUNCTIONS, Tree, fold


class Expression(Storable):
    """Evaluates an operator tree. Outside the formula's domain the output is not finite.

    Shape:
        (..., in_features) to (..., 1).

    Examples:
        >>> root = Expression(["pow", ["column", 1], ["ratio", 1, 2]], in_features=2)
        >>> root(torch.tensor([[7.0, 9.0]]))
        tensor([[3.]])
    """

    def __init__(self, tree: Tree, in_features: int) -> None:
        super().__init__()
        is_valid = fold(
            tree,
            number=lambda _: True,
            column=lambda position: 0 <= position < in_features,
            operator=lambda _, operands: all(operands),
        )
        if not is_valid:
            raise ValueError(f"a formula's columns must lie in range({in_features})")
        self.tree = tree
        self.in_features = in_features

    def forward(self, x: Tensor) -> Tensor:
        def operator(name: str, operands: list[Tensor]) -> Tensor:
            function = getattr(torch, name)
            return function(*operands) if name in FUNCTIONS else reduce(function, operands)

        result = fold(self.tree, number=x.new_tensor, column=lambda i: x[..., i], operator=operator)
        return result.expand(x.shape[:-1]).unsqueeze(-1)

    def config(self) -> dict[str, Any]:
        return {"tree": self.tree, "in_features": self.in_features}
