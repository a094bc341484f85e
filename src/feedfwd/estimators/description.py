"""What to tell a person about a fitted estimator, and how a notebook shows one."""

from html import escape
from typing import Any

import numpy as np
from sklearn.utils import estimator_html_repr

from feedfwd.nn import KAN, MLP, RBF, MLPEnsemble
from feedfwd.symbolic.tree import nodes
from feedfwd.tables.frames import listed

_MOST_NAMES = 12
_WHY_STOPPED = {
    "converged": "converged",
    "no_improvement": "stopped improving",
    "max_steps": "took all its steps",
    "time_limit": "cut short by the time limit",
    "interrupted": "interrupted",
    "diverged": "diverged, and kept its best weights",
}


def parameter_count(model: Any) -> int:
    """The numbers that a fitted estimator learned: its weights, or a formula's fitted constants."""
    module = model.module_
    if hasattr(module, "tree"):
        return sum(node[0] == "fitted" for node in nodes(module.tree))
    return sum(parameter.numel() for parameter in module.parameters())


def facts(model: Any) -> dict[str, str]:
    """A few lines on a fitted estimator, by heading. They hold the user's text, unescaped."""
    found = {"Predicts": listed(model.target_encoding_.names, _MOST_NAMES)}
    if hasattr(model, "classes_"):
        found["Classes"] = listed(model.classes_, _MOST_NAMES)
    names = getattr(model, "feature_names_in_", None)
    unnamed = f"{model.n_features_in_:,} unnamed column{'s' * (model.n_features_in_ > 1)}"
    found["From"] = unnamed if names is None else listed(names, _MOST_NAMES)
    if hasattr(model, "best_"):
        found["Formula"] = str(model.best_)
    else:
        found["Network"] = _shape(model.module_)
    found["Parameters"] = f"{parameter_count(model):,}"
    if model.n_iter_:
        found["Training"] = f"{_WHY_STOPPED[model.stop_reason_]}, at step {model.n_iter_:,}"
    return found


def card(model: Any) -> str:
    """The facts and the learning curve of a fitted estimator, as HTML."""
    cells = {name: escape(value) for name, value in facts(model).items()}
    if curve := _sparkline(model.history_):
        cells["Loss"] = curve
    left = 'style="text-align:left"'
    rows = "".join(f"<tr><th {left}>{k}</th><td {left}>{v}</td></tr>" for k, v in cells.items())
    # The classes keep Jupyter from reading the text between two dollar signs as LaTeX.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(repr(model))}</code>'
        f"<table>{rows}</table></div>"
    )


class NotebookDisplay:
    """Shows a fitted estimator's `card`, in place of scikit-learn's diagram."""

    def _html_repr(self) -> str:
        return card(self) if "stop_reason_" in vars(self) else estimator_html_repr(self)


def _shape(module: Any) -> str:
    def chain(*widths: Any) -> str:
        return " \N{RIGHTWARDS ARROW} ".join(f"{width:,}" for width in widths)

    if isinstance(module, MLPEnsemble):
        config = module.config()
        widths = chain(config["in_features"], *module.hidden, config["out_features"])
        return f"{widths}, the mean of {config['members']}" if config["members"] > 1 else widths
    if isinstance(module, MLP):
        widths = chain(module.in_features, *module.hidden, module.out_features)
        return f"{widths}, {module.activation}"
    if isinstance(module, KAN):
        widths = chain(module.layers[0].in_features, *(layer.size for layer in module.nodes))
        return f"{widths}, with a {module.layers[0].basis} curve on each edge"
    if isinstance(module, RBF):
        return f"{module.n_centers:,} centres, {module.kernel} kernel"
    return chain(module.in_features, module.out_features)


def _sparkline(history: dict[str, np.ndarray]) -> str:
    """The logarithm of the validation loss, or else of the training loss, as a small SVG."""
    for losses in (history["validation_loss"], history["loss"]):
        losses = losses[np.isfinite(losses) & (losses > 0)]
        if len(losses) > 1 and (span := np.ptp(np.log(losses))) > 0:
            heights = 2 + 28 * (np.log(losses.max()) - np.log(losses)) / span
            pairs = zip(np.linspace(1, 159, len(losses)), heights, strict=True)
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)
            return (
                f'<svg width="160" height="32" style="vertical-align:middle"><polyline '
                f'points="{points}" fill="none" stroke="#2f6fde" stroke-width="1.5"/></svg> '
                f"{losses[0]:.3g} to {losses[-1]:.3g}"
            )
    return ""
