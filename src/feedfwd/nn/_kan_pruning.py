"""Which parts of a KAN matter, and the smaller network that keeps only those."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from feedfwd._kernels.kan import without_numba
from feedfwd.nn._kan_layer import KANLayer

# Values of edges held at once: 16 MB in float32.
_CHUNK_VALUES = 2**22


class Nodes(NamedTuple):
    """The nodes after a layer: first its `sums`, then `products` of its other outputs in pairs."""

    sums: int
    products: int

    @classmethod
    def of(cls, width: int | Sequence[int]) -> Self:
        counts = tuple(width) if isinstance(width, Sequence) else (width, 0)
        if len(counts) != 2 or min(counts) < 0 or sum(counts) < 1:
            raise ValueError(f"a width must be a positive count or (sums, products), got {width}")
        return cls(*map(int, counts))

    @property
    def size(self) -> int:
        return self.sums + self.products

    @property
    def owners(self) -> list[int]:
        """The node that each of the layer's outputs goes to."""
        return [*range(self.sums), *(self.sums + i // 2 for i in range(2 * self.products))]

    def combine(self, outputs: Tensor) -> Tensor:
        if not self.products:
            return outputs
        products = outputs[..., self.sums :: 2] * outputs[..., self.sums + 1 :: 2]
        return torch.cat([outputs[..., : self.sums], products], -1)


class Importance(NamedTuple):
    """Shares of the output's standard deviation.

    Attributes:
        inputs: One for each input of the network.
        nodes: For each hidden layer, one for each node.
        edges: For each layer, (in_features, out_features).
    """

    inputs: Tensor
    nodes: list[Tensor]
    edges: list[Tensor]


@torch.no_grad()
@without_numba()
def importance(layers: Sequence[KANLayer], nodes: Sequence[Nodes], x: Tensor) -> Importance:
    with torch.enable_grad():
        inputs, sums, outputs = _trace(layers, nodes, x.clone().requires_grad_())
        by_output = [
            torch.autograd.grad(output.sum(), sums, retain_graph=True) for output in outputs.T
        ]
    spread = (outputs.var(0, correction=0).sum() * len(x)).sqrt()
    spread = spread.where(spread > 0, 1)
    sources, edges = [], []
    for layer, values, gradients in zip(layers, inputs, zip(*by_output, strict=True), strict=True):
        means, size = _edge_means(layer, values), _chunk_rows(layer)
        of_sources, of_edges = torch.zeros_like(means[:, 0]), torch.zeros_like(means)
        sensitivities = torch.stack(gradients, -1)  # (rows, the layer's outputs, the network's)
        for rows, sensitivity in zip(values.split(size), sensitivities.split(size), strict=True):
            swings = layer.edge_values(rows) - means
            of_sources += (swings @ sensitivity).square().sum((0, 2))
            of_edges += (swings.square() * sensitivity.square().sum(2)[:, None]).sum(0)
        sources.append(of_sources.sqrt() / spread)
        edges.append(of_edges.sqrt() / spread)
    return Importance(sources[0], sources[1:], edges)


@torch.no_grad()
@without_numba()
def prune(
    layers: Sequence[KANLayer], nodes: Sequence[Nodes], x: Tensor, threshold: float
) -> tuple[list[KANLayer], list[Nodes], list[int]]:
    """The smaller layers, their nodes and the inputs that they read. `layers` are used up."""
    strengths = [
        edges if layer.mask is None else edges.where(layer.mask, -1)
        for layer, edges in zip(layers, importance(layers, nodes, x).edges, strict=True)
    ]
    kept = [strength >= max(threshold, 0) for strength in strengths]
    _keep_strongest_paths(kept, strengths, nodes)
    for depth in range(1, len(kept)):  # a node that nothing reaches is a constant
        reached = kept[depth].new_zeros(nodes[depth - 1].size)
        reached[torch.tensor(nodes[depth - 1].owners)[kept[depth - 1].any(0).cpu()]] = True
        kept[depth] &= reached[:, None]

    inputs, _, _ = _trace(layers, nodes, x)
    smaller: list[KANLayer] = []
    smaller_nodes: list[Nodes] = []
    used = x.new_ones(nodes[-1].size, dtype=torch.bool)
    for layer, after, values, edges in reversed([*zip(layers, nodes, inputs, kept, strict=True)]):
        outputs = used[after.owners]
        edges &= outputs
        layer.bias.add_(_edge_means(layer, values).where(~edges, 0).sum(0))
        layer.remove_edges(~edges)
        smaller_nodes.insert(0, Nodes(int(used[: after.sums].sum()), int(used[after.sums :].sum())))
        used = edges.any(1)
        smaller.insert(0, layer.select(used, outputs))
    return smaller, smaller_nodes, used.nonzero().flatten().tolist()


def _keep_strongest_paths(
    kept: list[Tensor], strengths: list[Tensor], nodes: Sequence[Nodes]
) -> None:
    """Walk back from each output along the strongest edges, and keep them."""
    on_path = set(range(nodes[-1].size))
    for edges, strength, after in reversed([*zip(kept, strengths, nodes, strict=True)]):
        sources = set()
        for node in on_path:
            mine = torch.tensor(after.owners, device=edges.device) == node
            source, target = divmod(int(strength.where(mine, -2).argmax()), edges.shape[1])
            edges[source, target] = True
            sources.add(source)
        on_path = sources


def _trace(
    layers: Sequence[KANLayer], nodes: Sequence[Nodes], x: Tensor
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """Each layer's inputs, each layer's outputs, and the network's outputs."""
    inputs, sums = [], []
    for layer, after in zip(layers, nodes, strict=True):
        inputs.append(x)
        sums.append(layer(x))
        x = after.combine(sums[-1])
    return inputs, sums, x


def _edge_means(layer: KANLayer, x: Tensor) -> Tensor:
    totals = [layer.edge_values(rows).sum(0) for rows in x.split(_chunk_rows(layer))]
    return torch.stack(totals).sum(0) / len(x)


def _chunk_rows(layer: KANLayer) -> int:
    return _CHUNK_VALUES // (layer.in_features * max(layer.out_features, layer.n_basis)) + 1
