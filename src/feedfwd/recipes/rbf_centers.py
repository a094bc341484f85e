"""Where the centres go."""

from typing import Literal

import torch
from torch import Tensor

from feedfwd.functional.radial import distances_to, rows_per_block
from feedfwd.recipes.rbf_rows import Points, Shape, group_means, responses, tail_of
from feedfwd.solvers.kernel_system import pivoted_cholesky

Placement = Literal["kmeans", "sample", "greedy"]

# Later rounds of k-means barely change the error of the fit.
_ROUNDS = 4
# Greedy choice costs rows * candidates**2.
_GREEDY_ROWS, _GREEDY_CANDIDATES = 8_000, 1_500


def place_centers(
    points: Points, count: int, placement: Placement, shape: Shape, generator: torch.Generator
) -> Tensor:
    """`count` centres for `points`, which must be distinct; or all of them if there are no more."""
    if placement == "greedy" and count < len(points):
        return _greedy(points, count, shape, generator)
    centers = points.sample(count, generator).inputs
    if placement == "kmeans" and count < len(points):
        for _ in range(_ROUNDS):
            _, cluster = nearest(points.inputs, centers, shape.widths)
            totals, means = group_means(points.inputs, points.weights, cluster, count)
            centers = means.where(totals[:, None] > 0, centers)
    return centers


def nearest(x: Tensor, centers: Tensor, widths: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    """Each row's distance in `widths` to its nearest centre, and which centre that is."""
    origin = centers.median(0).values
    squared_distances = distances_to((centers - origin) / widths)
    blocks = ((x - origin) / widths).split(rows_per_block(len(centers), x.device))
    index = torch.empty_like(x[:, 0], dtype=torch.int64)
    for block, into in zip(blocks, index.split(len(blocks[0])), strict=True):
        into.copy_(squared_distances(block).min(1).indices)
    return ((x - centers[index]) / widths).norm(dim=1), index


def _greedy(points: Points, count: int, shape: Shape, generator: torch.Generator) -> Tensor:
    """Orthogonal least squares: each centre is the row whose unit lowers the error most."""
    candidates = points.sample(max(_GREEDY_CANDIDATES, 2 * count), generator).inputs
    points = points.sample(max(_GREEDY_ROWS, 4 * count), generator)
    rbf, roots = shape.network(candidates, 1), points.weights.sqrt()[:, None]
    units, tail = responses(rbf, points.inputs).mul_(roots), tail_of(rbf, points.inputs) * roots
    units.addmm_(tail, torch.linalg.pinv(tail, rtol=1e-9) @ units, alpha=-1)
    gram = units.T @ units
    # This much ridge keeps every candidate eligible, and rounding from looking like a gain.
    gram.diagonal().add_(1e-12 * gram.diagonal().max() + 1e-100)
    moments = units.T @ (points.targets * roots)
    return candidates[pivoted_cholesky(gram, tolerance=0, rank=count, moments=moments)[0]]
