"""The Kolmogorov-Arnold network."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from feedfwd.functional.bases import Basis, differences
from feedfwd.nn._kan_layer import KANLayer
from feedfwd.nn._kan_pruning import Importance, Nodes, importance, prune
from feedfwd.nn._shapes import check_last_axis
from feedfwd.nn._storable import Storable


class KAN(Storable):
    """A stack of `KANLayer`s, whose nodes add their incoming edges or multiply two such sums.

    Args:
        widths: The number of inputs, then of nodes after each layer. A pair `(sums, products)`
            adds multiplication nodes: the layer then has `sums + 2 * products` outputs, and those
            after the first `sums` are multiplied in neighbouring pairs.
        grid: Number of intervals on each edge, for all layers or for each.
        order: Degree of the splines.
        basis: "spline" or "gaussian".
        grid_range: Where every grid starts and ends, until `fit_grid` moves it.
        columns: The inputs that the first layer reads, if not all. `prune` sets it.
        masked: Whether all layers, or each, keep a mask of removed edges. `prune` sets it.
        generator: Source of the initial weights; by default torch's own.

    Attributes:
        layers: The `KANLayer`s.
        nodes: The `(sums, products)` after each layer.

    Shape:
        (..., widths[0]) to (..., nodes after the last layer).

    Examples:
        >>> kan = KAN([2, 5, 1])
        >>> sum(p.numel() for p in kan.parameters())
        141
        >>> KAN([2, (3, 1), 1])(torch.zeros(8, 100, 2)).shape
        torch.Size([8, 100, 1])
    """

    def __init__(
        self,
        widths: Sequence[int | Sequence[int]],
        grid: int | Sequence[int] = 5,
        *,
        order: int = 3,
        basis: Basis = "spline",
        grid_range: Sequence[float] = (-1.0, 1.0),
        columns: Sequence[int] | None = None,
        masked: bool | Sequence[bool] = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        inputs, *self.nodes = [Nodes.of(width) for width in widths] or [Nodes(0, 0)]
        if not self.nodes or inputs.products:
            raise ValueError(f"widths must be a number of inputs, then of nodes, got {widths}")
        if columns is not None and not all(0 <= column < inputs.sums for column in columns):
            raise ValueError(f"columns must lie in range({inputs.sums}), got {columns}")
        self.in_features = inputs.sums
        self.out_features = self.nodes[-1].size
        self.columns = None if columns is None else list(columns)

        fan_in = self.in_features if columns is None else len(columns)
        options: dict[str, Any] = {"order": order, "basis": basis, "grid_range": grid_range}
        self.layers: Any = nn.ModuleList()
        masks = masked if isinstance(masked, Sequence) else [masked] * len(self.nodes)
        for nodes, intervals, mask in zip(self.nodes, self._grids(grid), masks, strict=True):
            sizes = fan_in, nodes.sums + 2 * nodes.products, intervals
            self.layers.append(KANLayer(*sizes, **options, masked=mask, generator=generator))
            fan_in = nodes.size

    def forward(self, x: Tensor) -> Tensor:
        x = self._read_columns(x)
        for layer, nodes in zip(self.layers, self.nodes, strict=True):
            x = nodes.combine(layer(x))
        return x

    def layer_inputs(self, x: Tensor) -> Iterator[Tensor]:
        """What each layer receives, computed only when asked for, from the layers as they are."""
        x = self._read_columns(x)
        yield x
        for layer, nodes in zip(self.layers[:-1], self.nodes, strict=False):
            x = nodes.combine(layer(x))
            yield x

    @torch.no_grad()
    def fit_grid(
        self, x: Tensor, grid: int | Sequence[int] | None = None, *, margin: float = 0.0
    ) -> None:
        """Move every grid to the values that reach it from `x`, and keep the function.

        Args:
            x: Inputs, (..., in_features).
            grid: A new number of intervals, for all layers or for each. This makes new
                parameters, which an existing optimiser does not hold.
            margin: Room to leave at each end, as a share of the values' range.
        """
        grids = self._grids([layer.grid for layer in self.layers] if grid is None else grid)
        for layer, values, intervals in zip(self.layers, self.layer_inputs(x), grids, strict=True):
            rows = values.reshape(-1, layer.in_features)
            if margin and len(rows):
                low, high = rows.aminmax(dim=0)
                room = margin * (high - low)
                rows = torch.cat([rows, (low - room)[None], (high + room)[None]])
            layer.fit_grid(rows, intervals)

    def sparsity(self, x: Tensor, *, entropy: float = 2.0) -> Tensor:
        """A penalty that drives most edges to a constant, so that `prune` can remove them.

        For each layer: the sum of its edges' standard deviations on `x`, plus `entropy` times the
        entropy of their shares of that sum.
        """
        total = x.new_zeros(())
        for layer, values in zip(self.layers, self.layer_inputs(x), strict=True):
            edges = layer.edge_values(values).flatten(0, -3)
            # The floor keeps the gradient finite at an edge that has reached a constant.
            sizes = ((edges - edges.mean(0)).square().mean(0) + 1e-12).sqrt()
            total = total + sizes.sum() + entropy * torch.special.entr(sizes / sizes.sum()).sum()
        return total

    def roughness(self, derivative: int = 2) -> Tensor:
        """A smoothness penalty: the mean squared `derivative` of each edge's expansion, summed.

        Each grid counts as running from -1 to 1, and differences of neighbouring coefficients
        stand for derivatives. Refining a grid therefore changes the penalty little.
        """
        terms = [differences(layer.coefficients, layer.grid, derivative) for layer in self.layers]
        return torch.cat([term.flatten() for term in terms]).square().sum()

    def roughness_matrix(self, derivative: int = 2) -> Tensor:
        """`roughness` as a quadratic form in the trainable parameters, for Levenberg-Marquardt."""
        blocks = []
        for layer in self.layers:
            for parameter in (p for p in layer.parameters() if p.requires_grad):
                block = parameter.new_zeros(parameter.numel(), parameter.numel())
                if parameter is layer.coefficients:
                    operator = differences(
                        torch.eye(layer.n_basis).to(parameter), layer.grid, derivative
                    )
                    outputs = torch.eye(layer.out_features).to(operator)
                    one_input = torch.kron(operator.T @ operator, outputs)
                    block = torch.block_diag(*[one_input] * layer.in_features)
                blocks.append(block)
        return torch.block_diag(*blocks)

    def importance(self, x: Tensor) -> Importance:
        """How much the output on `x` owes to each edge, each hidden node and each input.

        The measure is the root mean square change of the output, to first order, when that part
        is held at its mean; as a share of the output's standard deviation.

        Examples:
            >>> found = KAN([3, 4, 1]).importance(torch.rand(50, 3))
            >>> found.inputs.shape, found.nodes[0].shape, found.edges[0].shape
            (torch.Size([3]), torch.Size([4]), torch.Size([3, 4]))
        """
        found = importance(self.layers, self.nodes, self._read_rows(x))
        if self.columns is None:
            return found
        inputs = found.inputs.new_zeros(self.in_features)
        inputs[self.columns] = found.inputs
        return found._replace(inputs=inputs)

    def prune(self, x: Tensor, threshold: float = 0.01) -> Self:
        """A smaller copy, without the edges whose importance on `x` is under `threshold`.

        A removed edge leaves its mean in the bias, and stays removed in further training. Nodes
        and inputs left without edges go too; the copy still takes all the inputs, and reads only
        `columns`. Each output keeps its strongest path from an input, whatever the threshold.
        """
        pruned = copy.deepcopy(self)
        layers, pruned.nodes, kept = prune(pruned.layers, self.nodes, self._read_rows(x), threshold)
        pruned.layers = nn.ModuleList(layers)
        columns = kept if self.columns is None else [self.columns[index] for index in kept]
        pruned.columns = None if columns == list(range(self.in_features)) else columns
        return pruned

    @torch.no_grad()
    def edge_curve(
        self, layer: int, source: int, target: int, points: int = 200
    ) -> tuple[Tensor, Tensor]:
        """The function on one edge, as `points` positions across its grid and the values there.

        `source` and `target` count the inputs and outputs of `layers[layer]`.
        """
        edge = self.layers[layer].select([source], [target])
        positions = edge.low.lerp(edge.high, torch.linspace(0, 1, points).to(edge.low))
        return positions, edge.edge_values(positions[:, None]).flatten()

    def config(self) -> dict[str, Any]:
        first = self.layers[0]
        widths = [list(nodes) if nodes.products else nodes.sums for nodes in self.nodes]
        masks = [layer.mask is not None for layer in self.layers]
        return {
            "widths": [self.in_features, *widths],
            "grid": [layer.grid for layer in self.layers],
            "order": first.order,
            "basis": first.basis,
            "columns": self.columns,
            "masked": masks if len(set(masks)) > 1 else masks[0],
        }

    def extra_repr(self) -> str:
        return f"widths={self.config()['widths']}, columns={self.columns}"

    def _read_columns(self, x: Tensor) -> Tensor:
        check_last_axis(x, self.in_features)
        return x if self.columns is None else x[..., self.columns]

    def _read_rows(self, x: Tensor) -> Tensor:
        rows = self._read_columns(x).detach().reshape(-1, self.layers[0].in_features)
        if len(rows) == 0 or not rows.isfinite().all():
            raise ValueError("x must have at least one row, and only finite values")
        return rows

    def _grids(self, grid: int | Sequence[int]) -> Sequence[int]:
        grids = grid if isinstance(grid, Sequence) else [grid] * len(self.nodes)
        if len(grids) != len(self.nodes):
            raise ValueError(f"grid must be one number or {len(self.nodes)}, got {grid}")
        return grids
