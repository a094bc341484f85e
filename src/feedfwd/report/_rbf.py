"""An RBF network's centres and bumps."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.lines import Line2D

from feedfwd.functional.radial import KERNELS
from feedfwd.nn import RBF
from feedfwd.report import style
from feedfwd.report._maps import label_dates
from feedfwd.report._probe import Probe

_MOST_BUMPS = 30
_MOST_CENTERS = 500


def plot_centers(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The centres among the rows, along the two numeric columns in which units are narrowest.

    An ellipse lies one width from its centre. Of many units, only the middle one has it drawn.
    """
    probe, rbf, inputs = _narrowest(model, X, 2)
    sources, centers, widths = _in_units(probe, rbf, sorted(inputs[:2]))
    ax = style.styled(ax, x=probe.columns[sources[0]].name, y=probe.columns[sources[1]].name)
    style.dots(ax, *probe.rows[:, sources].T, color="#9aa3b0")
    shown = centers[style.sampled(len(centers), _MOST_CENTERS)]
    style.dots(ax, *shown.T, color=style.ORANGE, alpha=0.9, edgecolors="white", linewidths=0.3)
    keys = {"Rows": "#9aa3b0", "Centres": style.ORANGE}
    handles = [Line2D([], [], color=color, marker="o", ms=5, ls="") for color in keys.values()]
    if len(centers) > _MOST_BUMPS:
        middle = [(((centers - np.median(centers, axis=0)) / widths) ** 2).sum(1).argmin()]
        centers, widths = centers[middle], widths[middle]
    across, up = 2 * widths.T
    rings = EllipseCollection(
        across, up, 0, units="xy", offsets=centers, offset_transform=ax.transData
    )
    rings.set(facecolor="none", edgecolor=style.ORANGE, linewidth=0.8, alpha=0.6)
    ax.add_collection(rings, autolim=False)
    style.legend(ax, handles, keys)
    label_dates(ax, probe, *sources)
    return ax


def plot_bumps(model: Any, X: Any, *, weighted: bool = False, ax: Axes | None = None) -> Axes:
    """The response of up to thirty units, along the numeric column in which they are narrowest.

    Args:
        model: A fitted RBF estimator.
        X: Rows that set the range to draw.
        weighted: Multiply each response by its weight in the first output.
        ax: Where to draw.
    """
    probe, rbf, inputs = _narrowest(model, X, 1)
    (source,), centers, widths = _in_units(probe, rbf, inputs[:1])
    ranks = np.linspace(0, len(centers) - 1, min(len(centers), _MOST_BUMPS)).round().astype(int)
    units = centers[:, 0].argsort()[ranks]
    places = np.linspace(*probe.span(source, 0.1), 160)
    squared = ((places - centers[units]) / widths[units]) ** 2
    bumps = KERNELS[rbf.kernel].profile(torch.from_numpy(squared)).numpy()
    weights = rbf.linear.weight.detach().numpy()[0, units]
    if weighted:
        scale = 1.0 if probe.classifies else model.target_encoding_.values[0].scale
        bumps = bumps * weights[:, None] * scale
    label = "Weight \N{MULTIPLICATION SIGN} response" if weighted else "Response"
    ax = style.styled(ax, x=probe.columns[source].name, y=label)
    keys = {"Positive weight": style.ORANGE, "Negative weight": style.BLUE}
    for bump, weight in zip(bumps, weights, strict=True):
        ax.plot(places, bump, color=style.ORANGE if weight > 0 else style.BLUE, lw=1, alpha=0.7)
    style.legend(ax, [Line2D([], [], color=color) for color in keys.values()], keys)
    label_dates(ax, probe, source)
    return ax


def numeric_inputs(model: Any) -> list[int]:
    """The network's inputs that are a varying column as it stands, and so have units."""
    features = model.encoding_.continuous
    return [i for i, feature in enumerate(features) if feature.gain and not feature.period]


def _narrowest(model: Any, X: Any, needed: int) -> tuple[Probe, RBF, list[int]]:
    """The numeric inputs, from the one across whose spread most widths fit."""
    probe, rbf, inputs = Probe(model, X), model.module_, numeric_inputs(model)
    if not isinstance(rbf, RBF):
        raise ValueError(f"this plot needs an RBF network, got {type(model).__name__}")
    if len(inputs) < needed:
        raise ValueError(f"this plot needs {needed} numeric column(s), got {len(inputs)}")
    crossings = probe.inputs().numpy().std(0) / rbf.log_column_widths.detach().exp().numpy()
    return probe, rbf, sorted(inputs, key=lambda i: -crossings[i])


def _in_units(probe: Probe, rbf: RBF, inputs: list[int]) -> tuple[list[int], Any, Any]:
    """The columns behind these inputs, and the centres and widths in those columns' units."""
    features = [probe.encoding.continuous[i] for i in inputs]
    offsets, gains = np.array([(feature.center, feature.gain) for feature in features]).T
    centers, widths = (t.detach().numpy()[:, inputs] / gains for t in (rbf.centers, rbf.widths))
    return [feature.source for feature in features], centers + offsets, widths
