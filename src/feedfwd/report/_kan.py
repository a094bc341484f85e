"""A KAN as a graph, with the curve that each edge learned."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch
from matplotlib.path import Path
from scipy.optimize import isotonic_regression
from torch import Tensor

from feedfwd.nn import KAN
from feedfwd.report import style
from feedfwd.report._probe import Probe
from feedfwd.tables.frames import column_names

MOST_EDGES = 10
"""In each layer: more would be too small to read."""
# An edge that carries less of the output's spread than this is not worth its room.
_LEAST_SHARE = 0.005
_ROWS = 1000
# A line is named if it leaves less than this share of a curve's variance, and another function
# if it leaves less than this share of what the line leaves.
_LOOSEST_MATCH = 1e-3
# In the drawing's own unit, of which a tall graph has more to the inch than a low one.
_BOX_WIDTH, _BOX_HEIGHT, _ROW_PITCH, _LAYER_PITCH = 1.15, 0.74, 0.9, 2.7
_LETTER_INCHES = 0.078


class _Edge(NamedTuple):
    source: int
    target: int
    output: int
    """The layer's output that it adds to. A product node has two."""
    share: float
    places: np.ndarray
    curve: np.ndarray


def plot_kan(model: Any, X: Any, *, named: bool = False, ax: Axes | None = None) -> Axes:
    """The graph of a KAN from left to right, with each edge's curve over the values that reach it.

    An edge is drawn stronger the more of the output it carries. Those that carry almost nothing
    are left out, and no layer shows more than its ten strongest.

    Args:
        model: A fitted KAN estimator, or a `feedfwd.nn.KAN`.
        X: Rows like those that it was trained on. A DataFrame's columns name a module's inputs.
        named: Write a function's name, such as sin, on each curve that closely follows one.
        ax: Where to draw.
    """
    kan, inputs, sources, targets = _unpack(model, X)
    layers = _strong_edges(kan, inputs[:_ROWS])
    sources = [style.plain(sources[column], 28) for column in kan.columns or range(len(sources))]
    targets = [style.plain(name, 14) for name in targets]
    heights = _arrange(layers)

    width, height = _LAYER_PITCH * len(layers), _ROW_PITCH * max(map(len, layers)) + 0.1
    inches = float(np.clip(4 / height, 0.62, 0.9))
    left, right = (
        0.35 + _LETTER_INCHES / inches * max(style.letters(names[node]) for node in nodes)
        for names, nodes in ((sources, heights[0]), (targets, heights[-1]))
    )
    if ax is None:
        ax = style.new_axis((inches * (left + width + right), inches * height + 0.1))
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
            if named and (name := _function_name(edge)):
                _draw_name(ax, (start[0] + end[0]) / 2, y, name)
    for node, y in heights[0].items():
        ax.add_patch(Circle((0, y), 0.065, color=style.INK, linewidth=0, zorder=4))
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
        names = [f"x{i}" for i in range(model.in_features)]
        if isinstance(X, pd.DataFrame):
            names, X = column_names(X) or names, X.to_numpy(float, copy=True)
        inputs = torch.as_tensor(X).to(model.layers[0].bias).reshape(-1, len(names))
        outputs = [f"y{i}" for i in range(model.out_features)] if model.out_features > 1 else ["y"]
        return model, inputs, names, outputs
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
        pairs = list(dict.fromkeys([*feeds.values(), *strong]))
        # Of a wide hidden layer, fewer nodes are shown, so that each has room for several inputs.
        pairs = pairs[: MOST_EDGES // 2 if depth and len(pairs) > MOST_EDGES else MOST_EDGES]
        low, high = values[depth].aminmax(dim=0)
        places = low.lerp(high, torch.linspace(0, 1, 80).to(low)[:, None])
        with torch.no_grad():
            xs, ys = places.cpu().numpy(), layer.edge_values(places).cpu().numpy()
        edges = [_Edge(s, owners[o], o, share[s, o], xs[:, s], ys[:, s, o]) for s, o in pairs]
        layers.insert(0, edges)
        wanted = {source for source, _ in pairs}
    return layers


def _function_name(edge: _Edge) -> str | None:
    """The simplest `f` for which the curve is nearly `a * f(b * x + c) + d`, if there is one."""
    from feedfwd.symbolic.curves import CURVES
    from feedfwd.symbolic.fitting import Sample
    from feedfwd.symbolic.shapes import match_curve

    if not np.ptp(edge.curve) or not np.ptp(edge.places):
        return None
    curve = Sample.of(edge.places[None], edge.curve - edge.curve.mean())
    with np.errstate(all="ignore"):
        fits = [(name, match) for name in CURVES for match in match_curve(curve, [name])]
    line = next(match.loss for name, match in fits if name == "x")
    if line < _LOOSEST_MATCH:
        return "line"
    close = [(name, match) for name, match in fits if match.loss < _LOOSEST_MATCH * line]
    # Counted as only four rows, a closer fit earns little extra length.
    return min(close, key=lambda fit: fit[1].description_length(4))[0] if close else None


def _rows(edges: list[_Edge]) -> np.ndarray:
    return _ROW_PITCH * (np.arange(len(edges)) - (len(edges) - 1) / 2)


def _arrange(layers: list[list[_Edge]]) -> list[dict[int, float]]:
    """Sort each layer's edges as their sources stand, and return each drawn node's height."""
    layers[0].sort(key=lambda edge: (edge.source, edge.output))
    heights = [_heights([edge.source for edge in layers[0]], _rows(layers[0]))]
    for edges in layers:
        edges.sort(key=lambda edge: (heights[-1][edge.source], edge.output))
        heights.append(_heights([edge.target for edge in edges], _rows(edges)))
    return heights


def _heights(nodes: list[int], rows: np.ndarray) -> dict[int, float]:
    """Each node as near the middle of its edges' `rows` as its neighbours allow."""
    wishes = {node: rows[np.equal(nodes, node)].mean() for node in nodes}
    order = sorted(wishes, key=wishes.__getitem__)
    steps = 0.6 * np.arange(len(order))
    spaced = isotonic_regression([wishes[node] for node in order] - steps).x + steps
    return dict(zip(order, spaced.tolist(), strict=True))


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


def _draw_name(ax: Axes, x: float, y: float, name: str) -> None:
    tag = {"boxstyle": "round,pad=0.22,rounding_size=0.5", "facecolor": style.INK, "linewidth": 0}
    place = x + _BOX_WIDTH / 2 + 0.08, y - _BOX_HEIGHT / 2 + 0.01
    style.write(ax, *place, name, fontsize=7, color="white", bbox=tag, zorder=6)


def _draw_node(ax: Axes, x: float, y: float, *, multiplies: bool) -> None:
    ax.add_patch(Circle((x, y), 0.16, color=style.INK, linewidth=0, zorder=4))
    for across, up in ((0.06, 0.06), (0.06, -0.06)) if multiplies else ((0.08, 0), (0, 0.08)):
        ax.plot([x - across, x + across], [y - up, y + up], color="white", lw=1.1, zorder=5)
