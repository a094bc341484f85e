"""A perceptron's weights and mistakes."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from feedfwd.report import style
from feedfwd.report._probe import Probe
from feedfwd.tables.columns import FreeText
from feedfwd.tables.hashing import buckets_of, hash_text, words_of

_MOST_INPUTS = 16
_MOST_CLASSES = 12
_MOST_WORDS = 3000
_SIGNED = LinearSegmentedColormap.from_list("signed", [style.BLUE, "#f6f7f9", style.ORANGE])


def plot_weights(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A perceptron's largest weights: bars for two classes, and a grid of colours for more.

    Args:
        model: A fitted `PerceptronClassifier`.
        X: Rows by whose standard deviations to multiply the weights, so that columns in different
            units can be compared. They also supply the words of free text.
        ax: Where to draw.
    """
    _require_perceptron(model)
    weights = model.weights_ if X is None else _standardized(model, X)
    weights = weights.iloc[(-weights.abs().max(axis=1)).to_numpy().argsort()[:_MOST_INPUTS]]
    unit = "Weight" if X is None else "Weight \N{MULTIPLICATION SIGN} spread"
    if weights.shape[1] == 1:
        values = weights.iloc[:, 0].sort_values(ascending=False)
        ax, names = style.styled(ax, x=unit, grid="x"), values.index
        colors = np.where(values > 0, style.ORANGE, style.BLUE)
        ax.barh(range(len(values)), values, height=0.62, color=colors)
        ax.axvline(0, color=style.INK, linewidth=0.8)
        keys = [Patch(color=color) for color in style.COLORS[: len(model.classes_)]]
        style.legend(ax, keys, [f"For {label}" for label in model.classes_])
    else:
        weights, names = weights.iloc[:, :_MOST_CLASSES], weights.index
        ax = style.styled(ax, grid=None)
        edges = [np.arange(size + 1) - 0.5 for size in weights.shape[::-1]]
        mesh = ax.pcolormesh(*edges, weights, cmap=_SIGNED, norm=CenteredNorm(), ec="white", lw=0.5)
        style.color_key(ax, mesh, unit)
        ax.spines[:].set_visible(False)
        style.name_ticks(ax.xaxis, weights.columns, 12, room=30)
    style.name_ticks(ax.yaxis, names)
    ax.set_ylim(max(len(names), 3) - 0.5, -0.5)
    return ax


def plot_mistakes(model: Any, *, ax: Axes | None = None) -> Axes:
    """A perceptron's mistakes in each epoch. They reach zero if a plane separates the classes."""
    _require_perceptron(model)
    mistakes = model.mistakes_
    ax = style.styled(ax, x="Epoch", y="Mistakes", grid="y")
    epochs = np.arange(1, len(mistakes) + 1)
    marker = "o" if len(mistakes) <= 40 else ""
    ax.plot(epochs, mistakes, color=style.BLUE, lw=1.6, marker=marker, ms=4, clip_on=False)
    ax.fill_between(epochs, mistakes, color=style.BLUE, alpha=0.1, linewidth=0)
    ax.set_ylim(bottom=0)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return ax


def _require_perceptron(model: Any) -> None:
    check_is_fitted(model)
    if not hasattr(model, "mistakes_"):
        raise ValueError(f"this plot needs a perceptron, got {type(model).__name__}")


def _standardized(model: Any, X: Any) -> pd.DataFrame:
    """What one standard deviation of each input, and of each common word, adds to the scores."""
    probe = Probe(model, X)
    parts = [model.weights_.mul(probe.inputs().numpy().std(0), axis=0)]
    for column, cells in probe.encoding.pairs(probe.table):
        if isinstance(column, FreeText):
            words = Counter(filter(str.isalnum, words_of(" ".join(map(str, cells.dropna())))))
            common = [word for word, _ in words.most_common(_MOST_WORDS)]
            hashed = hash_text([cells])[:, buckets_of(common, column.name)].astype(float)
            spreads = np.sqrt((hashed.power(2).mean(0) - hashed.mean(0) ** 2).clip(0))
            found = model.word_weights(common, column=column.name).mul(spreads, axis=0)
            parts.append(
                found.rename(
                    "\N{LEFT DOUBLE QUOTATION MARK}{}\N{RIGHT DOUBLE QUOTATION MARK}".format
                )
            )
    return pd.concat(parts)
