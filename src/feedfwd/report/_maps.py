"""The rows themselves, drawn where the model puts them or over what it predicts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from feedfwd.nn import MLP
from feedfwd.report import _style as style
from feedfwd.report._probe import Probe
from feedfwd.tables.columns import Date

_GRID = 120
_MOST_DOTS_ON_A_MAP = 1000


def plot_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A regressor of one numeric column: its prediction of the first target, over the rows."""
    probe = _probe_of_columns(model, X, 1)
    if probe.classifies:
        raise ValueError(f"plot_curve needs a regressor, got {type(model).__name__}")
    ax = style.styled(ax, x=probe.columns[0].name, y=probe.output_names[0])
    style.dots(ax, probe.rows[:, 0], probe.targets(y).iloc[:, 0], color=style.BLUE)
    places = np.linspace(*probe.span(0), 400)
    ax.plot(places, probe(places[:, None])[:, 0], color=style.ORANGE, linewidth=1.8)
    label_dates(ax, probe, 0)
    return ax


def plot_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A model of two numeric columns: its decision boundary, or its surface, under the rows."""
    probe = _probe_of_columns(model, X, 2)
    ax = style.styled(ax, x=probe.columns[0].name, y=probe.columns[1].name, grid=None)
    spans = probe.span(0, 0.12), probe.span(1, 0.12)
    across, up = np.meshgrid(*(np.linspace(*span, _GRID) for span in spans))
    outputs = probe(np.stack([across, up], -1))
    rows, targets = probe.rows[:_MOST_DOTS_ON_A_MAP], probe.targets(y)[:_MOST_DOTS_ON_A_MAP]
    image: dict[str, Any] = {"extent": (*spans[0], *spans[1]), "origin": "lower", "aspect": "auto"}
    look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
    if probe.classifies:
        winners, colors = outputs.argmax(-1), _class_colors(outputs.shape[-1])
        shades = colors[winners]
        # The colour fades where the model is unsure.
        shades[..., 3] = 0.16 if probe.gives_scores else 0.04 + 0.24 * _lead(outputs)
        ax.imshow(shades, interpolation="bilinear", **image)
        for winner in np.unique(winners)[1:]:
            margin = outputs[..., winner] - np.delete(outputs, winner, -1).max(-1)
            ax.contour(across, up, margin, [0], colors=style.INK, linewidths=0.9)
    else:
        look["norm"] = Normalize(*np.quantile(targets.iloc[:, 0].astype(float), [0, 1]))
        ax.imshow(outputs[..., 0], interpolation="bilinear", norm=look["norm"], alpha=0.8, **image)
    _draw_rows(ax, probe, rows, targets, **look)
    label_dates(ax, probe, 0, 1)
    return ax


def plot_hidden_space(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows as a shallow network's hidden layer sees them, where its output is linear.

    Two units are drawn as they are, with the line between two classes. Of more, the view is along
    the two directions in which their contributions to the output vary most.
    """
    probe, network = Probe(model, X), model.module_
    if not isinstance(network, MLP):
        raise ValueError(f"plot_hidden_space needs a shallow network, got {type(model).__name__}")
    with torch.no_grad():
        hidden = network.features(probe.inputs()).numpy()
    weight, bias = (parameter.detach().numpy() for parameter in network.linear.parameters())
    if hidden.shape[1] == 1:
        ax = style.styled(ax, x="The hidden unit", y="Row, in random order")
        points = np.column_stack([hidden, np.arange(len(hidden))])
    elif hidden.shape[1] == 2:
        ax, points = style.styled(ax, x="Hidden unit 1", y="Hidden unit 2"), hidden
    else:
        labels = (
            f"{nth} direction of {hidden.shape[1]} hidden units" for nth in ("First", "Second")
        )
        ax = style.styled(ax, x=next(labels), y=next(labels))
        contributions = (hidden - hidden.mean(0)) * np.linalg.norm(weight, axis=0)
        points = contributions @ np.linalg.eigh(contributions.T @ contributions)[1][:, :-3:-1]
    _draw_rows(ax, probe, points, probe.targets(y))
    if hidden.shape[1] == 2 and probe.classifies and len(probe.output_names) == 2:
        (a, b), c = (np.diff(v, axis=0)[0] if len(v) == 2 else v[0] for v in (weight, bias))
        ax.margins(0.1)
        across, up = np.meshgrid(ax.get_xlim(), ax.get_ylim())
        if (scores := a * across + b * up + c).min() < 0 < scores.max():
            ax.contour(across, up, scores, [0], colors=style.INK, linewidths=0.9)
    return ax


def label_dates(ax: Axes, probe: Probe, *positions: int) -> None:
    """Put dates on the horizontal and then the vertical axis, where their columns hold dates."""
    for axis, position in zip((ax.xaxis, ax.yaxis), positions, strict=False):
        if isinstance(probe.columns[position], Date):
            style.date_ticks(axis)


def _probe_of_columns(model: Any, X: Any, count: int) -> Probe:
    probe = Probe(model, X)
    if len(probe.columns) != count:
        raise ValueError(f"this plot needs a model of {count} column(s), got {len(probe.columns)}")
    return probe


def _lead(probabilities: np.ndarray) -> np.ndarray:
    second, first = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
    return first - second


def _class_colors(count: int) -> np.ndarray:
    return to_rgba_array([style.COLORS[i % len(style.COLORS)] for i in range(count)])


def _draw_rows(ax: Axes, probe: Probe, points: np.ndarray, y: pd.DataFrame, **look: Any) -> None:
    """Dots in the colour of their class or of their first target, with a key."""
    if not probe.classifies:
        dots = style.dots(ax, *points.T, c=y.iloc[:, 0].astype(float), **look)
        style.color_key(ax, dots, probe.output_names[0])
        return
    # A label that the model never saw has the index -1, and is grey.
    indices = pd.Index(probe.model.classes_).get_indexer(pd.Index(y.iloc[:, 0].to_numpy()))
    colors = np.vstack([_class_colors(len(probe.output_names)), to_rgba_array(style.GREY)])
    style.dots(ax, *points.T, c=colors[indices], **look)
    if len(probe.output_names) <= len(style.COLORS):
        keys = [Line2D([], [], color=color, marker="o", ms=5, ls="") for color in colors[:-1]]
        style.legend(ax, keys, probe.output_names)
