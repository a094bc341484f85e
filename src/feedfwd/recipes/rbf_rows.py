"""The rows of an RBF fit, and the networks built on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from feedfwd.functional.radial import KernelName
from feedfwd.nn import RBF
from feedfwd.solvers import Rows


@dataclass(frozen=True)
class Points:
    """Rows for least squares: every row has a weight, and classes are one-hot (`pooled`)."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor
    pooled: bool

    @classmethod
    def of(cls, rows: Rows, n_outputs: int) -> Self:
        targets = rows.targets
        if rows.has_classes:
            targets = torch.nn.functional.one_hot(targets, n_outputs).to(rows.inputs)
        weights = torch.ones_like(targets[:, 0]) if rows.weights is None else rows.weights
        # A row's noise is ridge / weight, which must not drown the kernel in rounding.
        return cls(rows.inputs, targets, weights.clamp(min=1e-9), rows.has_classes)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return type(self)(self.inputs[index], self.targets[index], self.weights[index], self.pooled)

    def sample(self, size: int, generator: torch.Generator) -> Self:
        """`size` rows at random, or all of them as they are."""
        if len(self) <= size:
            return self
        return self[torch.randperm(len(self), generator=generator)[:size].to(self.inputs.device)]

    def merged(self) -> Self:
        """One row for each distinct input, with its mean target and its total weight.

        Differences below 1e-9 of a column's spread do not count: no kernel can see them.
        """
        steps = 1e-9 * self.inputs.std(0, correction=0).clamp(min=1e-290)
        first, group = distinct_rows(((self.inputs - self.inputs[0]) / steps).round())
        if len(first) == len(self):
            return self
        weights, targets = group_means(self.targets, self.weights, group, len(first))
        return replace(self, inputs=self.inputs[first], targets=targets, weights=weights)


class Shape(NamedTuple):
    """A kernel, with a width for each column and the ridge that suits them."""

    kernel: KernelName
    widths: Tensor
    ridge: float

    def network(self, centers: Tensor, n_outputs: int) -> RBF:
        """A network of this shape whose output weights are zero."""
        size, n_inputs = centers.shape
        rbf = RBF(n_inputs, size, n_outputs, kernel=self.kernel, generator=torch.Generator())
        rbf.to(centers)
        with torch.no_grad():
            for parameter in (rbf.log_widths, *rbf.linear.parameters()):
                parameter.zero_()
            rbf.centers.copy_(centers)
            rbf.origin.copy_(centers.median(0).values)
            rbf.log_column_widths.copy_(self.widths.log())
        return rbf


def responses(rbf: RBF, x: Tensor) -> Tensor:
    """(rows, centres): the units' part of `rbf.features(x)`, without its large temporaries."""
    result = x.new_empty(len(x), rbf.n_centers)
    for block, values in rbf.response_blocks(x):
        result[block] = values
    return result


def polynomial(coordinates: Tensor, *, linear: bool) -> Tensor:
    """The terms of a tail: the coordinates if it is `linear`, and then one."""
    ones = torch.ones_like(coordinates[..., :1])
    return torch.cat([coordinates, ones], -1) if linear else ones


def tail_of(rbf: RBF, x: Tensor) -> Tensor:
    return polynomial(rbf.coordinates(x), linear=rbf.has_tail)


def distinct_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Where each distinct row first stands, and which of those each row equals."""
    # Comparing bytes is many times faster than `unique` along an axis. Adding zero removes -0.
    values = np.ascontiguousarray(rows.cpu().numpy() + 0.0)
    keys = values.view(f"V{values[0].nbytes}")[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return torch.from_numpy(first).to(rows.device), torch.from_numpy(group).to(rows.device)


def group_means(
    values: Tensor, weights: Tensor, group: Tensor, n_groups: int
) -> tuple[Tensor, Tensor]:
    """Each group's total weight, and its weighted mean of `values` (NaN if it is empty)."""
    weighted = torch.cat([weights[:, None], values * weights[:, None]], 1)
    # Unlike `index_add_`, this sums in a fixed order on a GPU.
    sums = weighted.new_zeros(n_groups, weighted.shape[1])
    sums.index_put_((group,), weighted, accumulate=True)
    return sums[:, 0], sums[:, 1:] / sums[:, :1]
