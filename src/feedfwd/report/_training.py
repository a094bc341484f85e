"""How a fit went."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from feedfwd.report import style


def plot_learning_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The loss on training rows and on validation rows, step by step, as far as it was measured."""
    curves = learning_curves(model)
    if not curves:
        raise ValueError(f"this {type(model).__name__} was fitted without steps to plot")
    ax = style.styled(ax, x="Step", y="Loss")
    colors = {"Training": style.BLUE, "Validation": style.ORANGE}
    lines = [ax.plot(*curve, color=colors[name], lw=1.6)[0] for name, curve in curves.items()]
    style.log_scale(ax, np.concatenate([losses for _, losses in curves.values()]))
    style.legend(ax, lines, curves)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return ax


def learning_curves(model: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The steps and losses of each curve that has at least two points."""
    check_is_fitted(model)
    history, curves = model.history_, {}
    for name, key in (("Training", "loss"), ("Validation", "validation_loss")):
        if (measured := np.isfinite(history[key])).sum() > 1:
            curves[name] = history["step"][measured], history[key][measured]
    return curves


def plot_front(model: Any, *, ax: Axes | None = None) -> Axes:
    """The size and the error of each formula that a `FormulaRegressor` kept."""
    sizes, errors = np.array([(formula.size, formula.error) for formula in model.front_]).T
    floor = 1e-16 * errors.max()  # an exact formula must have a place on a logarithmic axis
    errors = errors.clip(floor)
    ax = style.styled(ax, x="Size of the formula", y="RMSE on validation rows")
    ax.plot(sizes, errors, "o-", color=style.BLUE, lw=1.2, ms=4, drawstyle="steps-post")
    best = model.best_
    chosen = ax.plot(best.size, max(best.error, floor), "o", color=style.ORANGE, ms=8)
    style.log_scale(ax, errors)
    style.legend(ax, chosen, ["Chosen"])
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return ax
