"""How predictions differ from the truth. These plots take arrays, so any model will do."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from feedfwd.report import style

_MOST_CLASSES = 26
_MOST_CLASSES_WITH_COUNTS = 10
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f6f8fc", style.BLUE])


def plot_predictions(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Predicted against actual values of one target. A perfect model lies on the diagonal."""
    name, actual, predicted = _values(y, predicted)
    ax = style.styled(ax, x=f"Actual {name}", y=f"Predicted {name}")
    shown = _with_worst(actual - predicted)
    style.dots(ax, actual[shown], predicted[shown], color=style.BLUE)
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    ax.plot(ends, ends, color=style.INK, linewidth=0.8)
    return ax


def plot_residuals(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Each error against its prediction, with a line through their local means."""
    name, actual, predicted = _values(y, predicted)
    ax = style.styled(ax, x=f"Predicted {name}", y="Actual \N{MINUS SIGN} predicted")
    residuals = actual - predicted
    shown = _with_worst(residuals)
    style.dots(ax, predicted[shown], residuals[shown], color=style.BLUE)
    ax.axhline(0, color=style.INK, linewidth=0.8)
    if len(actual) >= 60:
        bins = np.array_split(predicted.argsort(), min(len(actual) // 20, 20))
        means = np.array([(predicted[rows].mean(), residuals[rows].mean()) for rows in bins])
        ax.plot(*means.T, color=style.ORANGE, linewidth=1.6)
    return ax


def plot_confusion(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """How often each class was taken for each other, shaded by the share of the actual class.

    Beyond 26 classes, the rarer ones are counted together.
    """
    actual, predicted = (np.asarray(labels, dtype=object) for labels in _paired(y, predicted))
    codes, classes = pd.factorize(np.concatenate([actual, predicted]), sort=True)
    names = list(classes)
    if len(names) > _MOST_CLASSES:
        kept = np.sort(np.bincount(codes).argsort()[1 - _MOST_CLASSES :])
        places = np.full(len(names), len(kept))
        places[kept] = range(len(kept))
        codes, names = places[codes], [*classes[kept], "(others)"]
    size = len(names)
    cells = codes[: len(actual)] * size + codes[len(actual) :]
    counts = np.bincount(cells, minlength=size**2).reshape(size, size)
    shares = counts / counts.sum(1, keepdims=True).clip(1)

    ax = style.styled(ax, x="Predicted", y="Actual", grid=None)
    edges = np.arange(size + 1) - 0.5
    # The root keeps rare confusions visible beside the diagonal.
    ax.pcolormesh(edges, edges, shares**0.5, cmap=_SHADES, vmin=0, vmax=1, ec="white", lw=0.5)
    ax.set_ylim(size - 0.5, -0.5)
    ax.spines[:].set_visible(False)
    fontsize = min(8, 135 / size)
    style.name_ticks(ax.xaxis, names, 14, room=46 * 8 / fontsize, fontsize=fontsize)
    style.name_ticks(ax.yaxis, names, 14, fontsize=fontsize)
    for row, column in np.argwhere(counts) if size <= _MOST_CLASSES_WITH_COUNTS else ():
        color = "white" if shares[row, column] > 0.5 else style.INK
        text = f"{counts[row, column]:,}"
        style.write(ax, column, row, text, color=color, fontsize=min(10, 66 / size))
    return ax


def plot_calibration(y: Any, probabilities: Any, classes: Any, *, ax: Axes | None = None) -> Axes:
    """Whether probabilities can be taken at their word: if so, the dots lie on the diagonal.

    With two classes this is the second one's probability; with more, that of the class predicted.

    Args:
        y: The actual labels.
        probabilities: What `predict_proba` gave.
        classes: The label of each of its columns.
        ax: Where to draw.
    """
    actual, classes = np.asarray(y, dtype=object).ravel(), np.asarray(classes, dtype=object)
    probabilities = np.asarray(probabilities)
    if probabilities.shape != (len(actual), len(classes)):
        raise ValueError(
            f"probabilities must have shape {(len(actual), len(classes))}, "
            f"got {probabilities.shape}"
        )
    if len(classes) == 2:
        stated, hits = probabilities[:, 1], actual == classes[1]
        ax = style.styled(ax, x=f"Predicted probability of {classes[1]}", y="Share that were")
    else:
        stated, hits = probabilities.max(1), actual == classes[probabilities.argmax(1)]
        ax = style.styled(ax, x="Probability of the predicted class", y="Share that were right")
    bins = pd.DataFrame({"stated": stated, "hit": hits}).groupby(
        (stated * 10).astype(int).clip(0, 9)
    )
    means, counts = bins.mean(), bins.size()
    # Wilson's interval of one standard error, which stays sound for a bin of a few rows.
    middle = (means["hit"] * counts + 0.5) / (counts + 1)
    reach = np.sqrt(means["hit"] * (1 - means["hit"]) * counts + 0.25) / (counts + 1)
    ax.plot([0, 1], [0, 1], color=style.INK, linewidth=0.8)
    ax.vlines(means["stated"], middle - reach, middle + reach, color=style.BLUE, alpha=0.35, lw=2)
    sizes = 12 + 110 * counts / counts.sum()
    ax.scatter(means["stated"], means["hit"], sizes, color=style.BLUE, linewidths=0, zorder=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5), ["0%", "25%", "50%", "75%", "100%"])
    return ax


def _paired(y: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    pair = np.asarray(y), np.asarray(predicted)
    if not 0 < len(pair[0]) == pair[0].size == pair[1].size:
        raise ValueError(
            "y and predicted must each have one value for each row, "
            f"got shapes {pair[0].shape} and {pair[1].shape}"
        )
    return pair[0].ravel(), pair[1].ravel()


def _values(y: Any, predicted: Any) -> tuple[str, np.ndarray, np.ndarray]:
    actual, predicted = _paired(y, predicted)
    name = getattr(y, "name", None)
    return "value" if name is None else str(name), actual.astype(float), predicted.astype(float)


def _with_worst(residuals: np.ndarray) -> np.ndarray:
    """The rows to draw: a sample, and the largest errors, which a sample would miss."""
    return np.union1d(
        style.sampled(len(residuals), style.MOST_DOTS), abs(residuals).argsort()[-10:]
    )
