"""The data that a solver fits."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Inputs with their targets and weights.

    Attributes:
        inputs: (rows, features).
        targets: (rows, outputs) floats for regression, or (rows,) int64 class indices.
        weights: (rows,) positive with a mean near 1, or None for equal weights.
    """

    inputs: Tensor
    targets: Tensor
    weights: Tensor | None = None

    def __len__(self) -> int:
        return self.inputs.shape[0]

    def __getitem__(self, index: Tensor | slice) -> Self:
        weights = None if self.weights is None else self.weights[index]
        return type(self)(self.inputs[index], self.targets[index], weights)

    def sample(self, size: int, generator: torch.Generator) -> Self:
        """`size` of these rows at random, or all of them as they are if there are no more."""
        if len(self) <= size:
            return self
        return self[torch.randperm(len(self), generator=generator)[:size].to(self.inputs.device)]

    @property
    def has_classes(self) -> bool:
        return not self.targets.is_floating_point()
