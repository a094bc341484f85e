"""The rows themselves, drawn where the model puts them or over what it predicts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from feedfwd.nn import MLP
from feedfwd.report import style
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
    look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
    if probe.classifies:
        colors = _class_colors(outputs.shape[-1])
        # The colour fades where the leading probability is less far ahead.
        leads = np.array([0, np.inf] if probe.gives_scores else [0, 0.3, 0.6, 0.9, np.inf])
        alphas = np.linspace(0.26, 0.06, len(leads) - 1)[::-1]
        for winner in np.unique(outputs.argmax(-1)):
            lead = outputs[..., winner] - np.delete(outputs, winner, -1).max(
                -1, initial=outputs.min()
            )
            ax.contourf(across, up, lead, leads, colors=[(*colors[winner, :3], a) for a in alphas])
            if lead.min() < 0 < lead.max():
                ax.contour(across, up, lead, [0], colors=style.INK, linewidths=0.8)
    else:
        values = targets.iloc[:, 0].astype(float)
        levels = MaxNLocator(14).tick_values(values.min(), values.max())
        look["norm"] = norm = Normalize(levels[0], levels[-1])
        ax.contourf(across, up, outputs[..., 0], levels, norm=norm, extend="both", alpha=0.8)
    _draw_rows(ax, probe, rows, targets, **look)
    label_dates(ax, probe, 0, 1)
    return ax


def plot_hidden_space(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows as a shallow network's hidden layer sees them, where its output is linear.

    Two units are drawn as they are, with the line between two classes. Of more, the view is along
    the directions that the output reads.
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
        labels = "The direction of the output", "The main direction across it"
        if len(weight) > 1:
            labels = "The outputs' first direction", "The outputs' second direction"
        ax, points = style.styled(ax, x=labels[0], y=labels[1]), _view(hidden, weight)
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


def _view(hidden: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Two coordinates of each row: first what the output reads, then what it leaves."""
    centered = hidden - hidden.mean(0)
    outputs = centered @ weight.T
    if len(weight) > 1:
        return _principal(outputs, 2)
    unread = centered - outputs @ np.linalg.lstsq(outputs, centered)[0]
    return np.column_stack([outputs, _principal(unread, 1)])


def _principal(centered: np.ndarray, count: int) -> np.ndarray:
    return centered @ np.linalg.eigh(centered.T @ centered)[1][:, : -count - 1 : -1]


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
