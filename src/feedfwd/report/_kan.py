"""A KAN as a graph, with the curve that each edge learned."""

from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path
from scipy.optimize import isotonic_regression
from torch import Tensor

from feedfwd.nn import KAN
from feedfwd.report import _style as style
from feedfwd.report._probe import Probe

_MOST_EDGES = 10
"""In each layer: more would be too small to read."""
# An edge that carries less of the output's spread than this is not worth its room.
_LEAST_SHARE = 0.005
_ROWS = 1000
# In the drawing's own unit, which is about two thirds of an inch.
_BOX_WIDTH, _BOX_HEIGHT, _ROW_PITCH, _LAYER_PITCH = 1.15, 0.74, 0.9, 2.7
_INCHES, _LETTER = 0.62, 0.125


class _Edge(NamedTuple):
    source: int
    target: int
    output: int
    """The layer's output that it adds to. A product node has two."""
    share: float
    curve: np.ndarray


def plot_kan(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The graph of a KAN from left to right, with each edge's curve over the values that reach it.

    An edge is drawn stronger the more of the output it carries. Those that carry almost nothing
    are left out, and so are all but the ten strongest of each layer.

    Args:
        model: A fitted KAN estimator, or a `feedfwd.nn.KAN`.
        X: Rows like those that it was trained on.
        ax: Where to draw.
    """
    kan, inputs, sources, targets = _unpack(model, X)
    layers = _strong_edges(kan, inputs[:_ROWS])
    sources = [style.plain(sources[column], 18) for column in kan.columns or range(len(sources))]
    targets = [style.plain(name, 14) for name in targets]
    heights = _node_heights(layers)

    left = 0.35 + _LETTER * max(style.letters(sources[node]) for node in heights[0])
    right = 0.35 + _LETTER * max(style.letters(targets[node]) for node in heights[-1])
    width, height = _LAYER_PITCH * len(layers), _ROW_PITCH * max(map(len, layers)) + 0.1
    if ax is None:
        ax = style.new_axis((_INCHES * (left + width + right), _INCHES * height + 0.1))
    ax.set(xlim=(-left, width + right), ylim=(height / 2, -height / 2), aspect="equal")
    ax.set_axis_off()
    for depth, edges in enumerate(layers):
        strongest = max(edge.share for edge in edges) or 1.0
        for edge, y in zip(edges, _rows(edges), strict=True):
            start = depth * _LAYER_PITCH, heights[depth][edge.source]
            end = (depth + 1) * _LAYER_PITCH, heights[depth + 1][edge.target]
            # The two factors of a product are told apart by their colour.
            sums = kan.nodes[depth].sums
            color = style.ORANGE if edge.output >= sums and (edge.output - sums) % 2 else style.BLUE
            _draw_edge(ax, start, y, end, edge.curve, (edge.share / strongest) ** 0.5, color)
    for node, y in heights[0].items():
        ax.plot(0, y, "o", color=style.INK, ms=6)
        style.write(ax, -0.2, y, sources[node], ha="right", fontsize=9)
    for depth, nodes in enumerate(kan.nodes, 1):
        for node, y in heights[depth].items():
            _draw_node(ax, depth * _LAYER_PITCH, y, multiplies=node >= nodes.sums)
    for node, y in heights[-1].items():
        style.write(ax, width + 0.28, y, targets[node], ha="left", fontsize=9)
    return ax


def _unpack(model: Any, X: Any) -> tuple[KAN, Tensor, list[Any], list[Any]]:
    """The network, its inputs, and the names of its inputs and outputs."""
    if isinstance(model, KAN):
        inputs = torch.as_tensor(X).to(model.layers[0].bias).reshape(-1, model.in_features)
        outputs = [f"y{i}" for i in range(model.out_features)] if model.out_features > 1 else ["y"]
        return model, inputs, [f"x{i}" for i in range(model.in_features)], outputs
    probe, kan = Probe(model, X), model.module_
    if not isinstance(kan, KAN):
        raise ValueError(f"plot_kan needs a KAN, got {type(model).__name__}")
    names = [feature.name for feature in probe.encoding.features]
    return kan, probe.inputs(), names, probe.output_names[-kan.out_features :]


def _strong_edges(kan: KAN, inputs: Tensor) -> list[list[_Edge]]:
    """The edges to draw in each layer: from the output back, those into a node that is drawn."""
    shares = kan.importance(inputs).edges
    with torch.no_grad():
        values = list(kan.layer_inputs(inputs))
    layers: list[list[_Edge]] = []
    wanted = set(range(kan.out_features))
    for depth in reversed(range(len(kan.layers))):
        layer, owners = kan.layers[depth], kan.nodes[depth].owners
        share = shares[depth].cpu().numpy()
        order = np.unravel_index(share.argsort(axis=None)[::-1], share.shape)
        ranked = [(s, o) for s, o in np.transpose(order).tolist() if owners[o] in wanted]
        # No hidden node is left without its strongest edge.
        feeds = {owners[o]: (s, o) for s, o in reversed(ranked)} if layers else {}
        strong = [pair for pair in ranked if share[pair] >= _LEAST_SHARE] or ranked[:1]
        pairs = list(dict.fromkeys([*feeds.values(), *strong]))[:_MOST_EDGES]
        low, high = values[depth].aminmax(dim=0)
        with torch.no_grad():
            curves = layer.edge_values(low.lerp(high, torch.linspace(0, 1, 80).to(low)[:, None]))
        pairs.sort(key=lambda pair: pair[::-1] if layers else pair)
        layers.insert(
            0,
            [_Edge(s, owners[o], o, share[s, o], curves[:, s, o].cpu().numpy()) for s, o in pairs],
        )
        wanted = {source for source, _ in pairs}
    return layers


def _rows(edges: list[_Edge]) -> np.ndarray:
    return _ROW_PITCH * (np.arange(len(edges)) - (len(edges) - 1) / 2)


def _node_heights(layers: list[list[_Edge]]) -> list[dict[int, float]]:
    """Where each node that is drawn stands: near its edges, and clear of its neighbours."""
    heights = []
    for depth, edges in enumerate([layers[0], *layers]):
        nodes = np.array([edge.target if depth else edge.source for edge in edges])
        wishes = {node: _rows(edges)[nodes == node].mean() for node in np.unique(nodes).tolist()}
        order = sorted(wishes, key=wishes.__getitem__)
        steps = 0.6 * np.arange(len(order))
        spaced = isotonic_regression([wishes[node] for node in order] - steps).x + steps
        heights.append(dict(zip(order, spaced.tolist(), strict=True)))
    return heights


def _draw_edge(
    ax: Axes, start: Any, y: float, end: Any, curve: np.ndarray, strength: float, color: str
) -> None:
    middle = (start[0] + end[0]) / 2
    near, far = middle - _BOX_WIDTH / 2, middle + _BOX_WIDTH / 2
    for (x0, y0), (x1, y1) in ((start, (near, y)), ((far, y), end)):
        corners = [(x0, y0), ((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
        wire = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
        width, alpha = 0.6 + 2.2 * strength, 0.15 + 0.35 * strength
        ax.add_patch(PathPatch(wire, fill=False, color=color, linewidth=width, alpha=alpha))
    box = FancyBboxPatch(
        (near, y - _BOX_HEIGHT / 2), _BOX_WIDTH, _BOX_HEIGHT, "round,pad=0,rounding_size=0.1"
    )
    box.set(facecolor="#f7f9fd", edgecolor="#c9d3e4", linewidth=0.8, zorder=2)
    ax.add_patch(box)
    shape = (curve - (curve.min() + curve.max()) / 2) / (np.ptp(curve) or 1)
    across = np.linspace(near + 0.1, far - 0.1, len(curve))
    alpha = 0.45 + 0.55 * strength
    ax.plot(across, y - shape * (_BOX_HEIGHT - 0.2), color=color, lw=1.8, alpha=alpha, zorder=3)


def _draw_node(ax: Axes, x: float, y: float, *, multiplies: bool) -> None:
    ax.plot(x, y, "o", color=style.INK, ms=14, zorder=4)
    ax.plot(x, y, "x" if multiplies else "+", color="white", ms=5 if multiplies else 7, zorder=5)
