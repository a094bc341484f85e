"""The data that a solver fits."""

from dataclasses import dataclass
from typing import Self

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

    @property
    def has_classes(self) -> bool:
        return not self.targets.is_floating_point()
