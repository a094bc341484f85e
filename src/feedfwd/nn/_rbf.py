"""The radial basis function network."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from feedfwd.functional.radial import KERNELS, KernelName, distances_to, rows_per_block
from feedfwd.nn._linear import seeded_linear
from feedfwd.nn._recording import is_recorded
from feedfwd.nn._shapes import check_last_axis
from feedfwd.nn._storable import Storable


class RBF(Storable):
    """A radial function around each centre, then one Linear.

    Unit j responds with `kernel(|(x - centers[j]) / column_widths| / widths[j])`. The thin-plate
    and cubic kernels need a linear tail, so their features end with `coordinates(x)`. With the
    Gaussian or Matern kernel, the output far from every centre is the bias.

    Args:
        in_features: Size of the last axis of the input.
        n_centers: Number of units.
        out_features: Size of the last axis of the output.
        kernel: "gaussian", "matern", "thin_plate", "cubic" or "multiquadric".
        generator: Source of the initial centres and weights; by default torch's own.

    Attributes:
        centers: (n_centers, in_features), standard normal at first.
        log_widths: (n_centers,). At first units are wide enough to reach standard normal inputs.
        log_column_widths: (in_features,), zero at first.
        origin: (in_features,), a buffer. Set it near inputs that lie far from zero, to keep
            distances precise.

    Shape:
        (..., in_features) to (..., out_features).

    Examples:
        >>> rbf = RBF(1, 20, 1)
        >>> rbf.features(torch.zeros(8, 1)).shape
        torch.Size([8, 20])
        >>> torch.equal(rbf(torch.tensor([100.0])), rbf.linear.bias)
        True
    """

    origin: Tensor

    def __init__(
        self,
        in_features: int,
        n_centers: int,
        out_features: int,
        *,
        kernel: KernelName = "gaussian",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if min(in_features, n_centers, out_features) < 1:
            raise ValueError(
                f"sizes must be positive, got {[in_features, n_centers, out_features]}"
            )
        if kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {list(KERNELS)}, got {kernel!r}")
        self.in_features = in_features
        self.n_centers = n_centers
        self.out_features = out_features
        self.kernel = kernel
        self.has_tail = KERNELS[kernel].degree == 1

        self.centers = nn.Parameter(torch.empty(n_centers, in_features))
        if not self.centers.is_meta:
            nn.init.normal_(self.centers, generator=generator)
        self.log_widths = nn.Parameter(torch.full((n_centers,), math.log(in_features) / 2))
        self.log_column_widths = nn.Parameter(torch.zeros(in_features))
        self.register_buffer("origin", torch.zeros(in_features))
        n_features = n_centers + in_features * self.has_tail
        self.linear = seeded_linear(n_features, out_features, generator)

    @property
    def widths(self) -> Tensor:
        """(n_centers, in_features): each unit's width along each column."""
        return (self.log_widths[:, None] + self.log_column_widths).exp()

    def coordinates(self, x: Tensor) -> Tensor:
        """`x` from the origin, in column widths: the space in which units are round."""
        check_last_axis(x, self.in_features)
        return (x - self.origin) / self.log_column_widths.exp()

    def features(self, x: Tensor) -> Tensor:
        """The units' responses and then the tail, of which the output is a linear map."""
        x = self.coordinates(x)
        squared_distances = distances_to(self.coordinates(self.centers), self.log_widths.exp())
        responses = KERNELS[self.kernel].profile(squared_distances(x))
        return torch.cat([responses, x], -1) if self.has_tail else responses

    def forward(self, x: Tensor) -> Tensor:
        if is_recorded() or x.shape[:-1].numel() <= rows_per_block(self.n_centers, x.device):
            return self.linear(self.features(x))
        # Nothing is kept for a backward pass, so memory need not grow with rows times centres.
        rows = x.flatten(0, -2)
        unit_weights, tail_weights = self.linear.weight.T.tensor_split([self.n_centers])
        outputs = self.linear.bias.repeat(len(rows), 1)
        for block, responses in self.response_blocks(rows):
            outputs[block] += responses @ unit_weights
        if self.has_tail:
            outputs += self.coordinates(rows) @ tail_weights
        return outputs.unflatten(0, x.shape[:-1])

    @torch.no_grad()
    def response_blocks(
        self, x: Tensor, count: int | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Slices of the rows `x`, each with the responses of the first `count` units.

        Every block overwrites the last: fresh memory for each can double the time, in page faults.
        """
        centers, x = self.coordinates(self.centers[:count]), self.coordinates(x)
        squared_distances = distances_to(centers, self.log_widths[:count].exp())
        size = rows_per_block(len(centers), x.device)
        buffers = x.new_empty(2, min(size, len(x)), len(centers))
        for start in range(0, len(x), size):
            rows = x[start : start + size]
            s, spare = buffers[:, : len(rows)]
            squared_distances(rows, out=s)
            yield slice(start, start + size), KERNELS[self.kernel].profile(s, spare)

    def config(self) -> dict[str, Any]:
        names = ("in_features", "n_centers", "out_features", "kernel")
        return {name: getattr(self, name) for name in names}
