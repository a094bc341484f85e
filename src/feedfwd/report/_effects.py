"""Which columns a model relies on, and what it does with each."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from feedfwd.report import style
from feedfwd.report._probe import Probe
from feedfwd.tables.columns import Category, Date

# Made-up rows that one call may predict, which keeps the slowest network under a second.
_IMPORTANCE_ROWS = 20_000
_FEWEST_ROWS = 50
_EFFECT_ROWS = 120
_EFFECT_POINTS = 32
_MOST_BARS = 12
_MOST_LEVELS = 10
_MOST_CURVES = 4


def importance(model: Any, X: Any) -> pd.Series:
    """How far the prediction moves, on average, when each column is shuffled; largest first.

    The unit is the target's own. For classes it is the probability that changes hands, or for a
    perceptron the share of labels that change; for several targets, their standard deviations.
    This describes the model, and says nothing of causes.

    Examples:
        >>> from feedfwd import RBFRegressor
        >>> X = pd.DataFrame(np.random.default_rng(0).random((99, 3)), columns=["a", "b", "c"])
        >>> importance(RBFRegressor().fit(X, 9 * X["b"] + 3 * X["c"]), X).round().to_dict()
        {'b': 3.0, 'c': 1.0, 'a': 0.0}
    """
    return importance_of(Probe(model, X))


def importance_of(probe: Probe) -> pd.Series:
    size = np.clip(_IMPORTANCE_ROWS // len(probe.columns), _FEWEST_ROWS, 2000)
    # A small table is gone through several times, with other partners for its rows.
    own = np.arange(size) % len(probe.rows)
    rows, others = probe.rows[own], probe.rows[np.random.default_rng(0).permutation(own)]

    def outputs(rows: np.ndarray) -> np.ndarray:
        values = probe(rows)
        if probe.gives_scores:
            return np.eye(values.shape[1])[values.argmax(1)]
        return values

    if probe.classifies:
        units = np.array(2.0)  # what one class loses, another gains
    else:
        spreads = [(v.scale or 1) for v in probe.model.target_encoding_.values]
        units = np.array(spreads) * len(spreads) if spreads[1:] else np.array(1.0)
    before, moves = outputs(rows), []
    for position in range(len(probe.columns)):
        shuffled = rows.copy()
        shuffled[:, position] = others[:, position]
        moves.append(pd.Series((abs(outputs(shuffled) - before) / units).sum(1)).mean())
    found = pd.Series(moves, probe.encoding.names, name="importance").fillna(0)
    return found.sort_values(ascending=False, kind="stable")


def plot_importance(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """A bar for each of the twelve columns with the largest `importance`."""
    probe = Probe(model, X)
    return draw_importance(probe, importance_of(probe), ax=ax)


def draw_importance(probe: Probe, moves: pd.Series, *, ax: Axes | None) -> Axes:
    moves = moves.iloc[:_MOST_BARS]
    if probe.classifies:
        label = "Labels that change" if probe.gives_scores else "Mean change in probability"
    elif probe.output_names[1:]:
        label = "Mean change, in standard deviations"
    else:
        label = f"Mean change in {probe.output_names[0]}"
    ax = style.styled(ax, x=label, grid="x")
    ax.barh(range(len(moves)), moves, height=0.62, color=style.BLUE)
    style.name_ticks(ax.yaxis, moves.index)
    ax.set_ylim(max(len(moves), 4) - 0.4, -0.6)
    if probe.classifies:
        ax.xaxis.set_major_formatter(_percent)
    return ax


def plot_effect(model: Any, X: Any, column: int | str, *, ax: Axes | None = None) -> Axes:
    """The mean prediction as one column takes each value, while the others stay as they are.

    A band shows how the effect's shape differs from row to row: it is wide where the column acts
    together with others. Of many classes or targets, the four that move most are drawn.

    Args:
        model: A fitted estimator.
        X: The rows to average over.
        column: Its name or its position.
        ax: Where to draw.
    """
    probe = Probe(model, X)
    return draw_effect(probe, probe.position(column), ax=ax)


def draw_effect(probe: Probe, position: int, *, ax: Axes | None) -> Axes:
    column, values = probe.columns[position], _values_to_try(probe, position)
    rows = np.repeat(probe.rows[None, :_EFFECT_ROWS], len(values), axis=0)
    rows[..., position] = values[:, None]
    curves = probe(rows)
    # A row that leaves a formula's domain somewhere would put a step in the mean.
    whole = np.isfinite(curves).all(axis=(0, 2))
    curves = curves[:, whole] if whole.any() else curves
    means = curves.mean(1)
    if probe.classifies and len(probe.output_names) == 2:
        outputs = [1]
    else:
        outputs = sorted(np.ptp(means, axis=0).argsort()[-_MOST_CURVES:])
    names = [probe.output_names[output] for output in outputs]
    quantity = (
        "Score" if probe.gives_scores else "Probability" if probe.classifies else "Prediction"
    )
    if len(names) == 1:
        quantity = f"{quantity} of {names[0]}" if probe.classifies else names[0]

    is_category = isinstance(column, Category)
    places = np.arange(len(values)) if is_category else values
    ax = style.styled(ax, x=column.name, y=quantity, grid="y" if is_category else "both")
    look = "o" if is_category else "o-" if len(values) < _MOST_LEVELS else "-"
    # While there are colours enough, each output has the same one in every plot.
    colors = (
        outputs if len(outputs) > 1 and max(outputs) < len(style.COLORS) else range(len(outputs))
    )
    lines = [
        ax.plot(places, means[:, output], look, color=style.COLORS[color], lw=1.8, ms=4.5)[0]
        for output, color in zip(outputs, colors, strict=True)
    ]
    if len(outputs) > 1:
        style.legend(ax, lines, names)
    else:
        own = curves[..., outputs[0]]
        band = np.quantile(own - own.mean(0) + own.mean(), [0.1, 0.9], axis=1)
        band = band.clip(own.min(), own.max())
        if is_category:
            ax.vlines(places, *band, color=style.BLUE, alpha=0.18, linewidth=7)
        else:
            ax.fill_between(places, *band, color=style.BLUE, alpha=0.14, linewidth=0)
    if probe.classifies and not probe.gives_scores:
        ax.yaxis.set_major_formatter(_percent)
    _label_values(ax, probe, position, values)
    return ax


def _percent(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def _values_to_try(probe: Probe, position: int) -> np.ndarray:
    """The commonest categories, or numbers across the column's range without its far tails."""
    column, values = probe.columns[position], probe.rows[:, position]
    if isinstance(column, Category):
        known = pd.Series(values[values >= 0]).value_counts().index[:_MOST_LEVELS]
        values = np.sort(known.to_numpy())
    elif len(np.unique(values := values[~np.isnan(values)])) > _EFFECT_POINTS:
        low, high = np.quantile(values, [0.01, 0.99])
        evenly = np.linspace(low, high, _EFFECT_POINTS * 3 // 4)
        crowded = np.quantile(values, np.linspace(0.01, 0.99, _EFFECT_POINTS // 4))
        values = np.concatenate([evenly, crowded])
    if not len(values):
        raise ValueError(f"column {column.name!r} must hold a value that the model knows, got none")
    return np.unique(values)


def _label_values(ax: Axes, probe: Probe, position: int, values: np.ndarray) -> None:
    """Name the categories, or mark where the rows lie."""
    column = probe.columns[position]
    if isinstance(column, Category):
        levels = [column.levels[int(code)] for code in values]
        style.name_ticks(ax.xaxis, levels, 12, room=36)
        ax.set_xlim(-0.6, len(levels) - 0.4)
        return
    seen = probe.rows[:150, position]
    seen = np.unique(seen[(seen >= values[0]) & (seen <= values[-1])])
    ax.vlines(
        seen, 0, 0.025, transform=ax.get_xaxis_transform(), color=style.GREY, lw=0.5, alpha=0.5
    )
    if isinstance(column, Date):
        style.date_ticks(ax.xaxis)
    elif len(values) <= 6:
        ax.set_xticks(values)
