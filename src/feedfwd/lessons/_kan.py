"""A KAN against a larger MLP, and the curves that are left after pruning."""

import copy
from functools import partial
from typing import Any

import pandas as pd
import torch

from feedfwd import report
from feedfwd.lessons._lesson import (
    Lesson,
    check_hidden,
    learning_curve,
    mse,
    plot_lines,
    seeded,
    size,
)
from feedfwd.nn import KAN, MLP
from feedfwd.solvers import Rows, gradient_descent, levenberg_marquardt

_EXPLANATION = (
    "A KAN learns a curve on each edge, and its nodes only add. That suits exp(sin(pi x0) + x1^2), "
    "which is a curve of a sum of curves. A KAN and an MLP get the same 2,000 rows and the same "
    "training: Adam, and four steps of Levenberg-Marquardt to finish. At first the KAN spreads its "
    "work over all its edges, so that none means much alone. A penalty then starves the edges that "
    "it can spare, pruning removes them, and what is left is refitted on a finer grid."
)
_TRAINING_ROWS, _TEST_ROWS = 2000, 1000
_SPARSITY = 0.02
_adam = partial(gradient_descent, batch_size=128, learning_rate=0.08)
_SHAPES = [("sin(pi x0)", lambda x: (torch.pi * x).sin()), ("x1^2", torch.square)]


def kan(*, seed: int = 0, hidden: int = 5) -> Lesson:
    """Fit exp(sin(pi x0) + x1^2) with `hidden` nodes, then prune and read the edges."""
    check_hidden(hidden, most=32)
    generator = seeded(seed)
    x = torch.rand(_TRAINING_ROWS + _TEST_ROWS, 2, generator=generator) * 2 - 1
    rows = Rows(x, ((torch.pi * x[:, :1]).sin() + x[:, 1:] ** 2).exp())
    train, test = rows[:_TRAINING_ROWS], rows[_TRAINING_ROWS:]

    full = KAN([2, hidden, 1], generator=generator)
    rival = MLP(2, [32, 32], 1, activation="silu", norm=None, dropout=0.0, generator=generator)
    models: dict[str, Any] = {"MLP": rival, "KAN": full}
    curves: dict[str, Any] = {}
    for name, model in models.items():
        solution = _adam(model, train, steps=1500, generator=generator)
        curves[name] = learning_curve(solution)
        levenberg_marquardt(model, train, steps=4, damping=1e-4)
    models["Pruned KAN"] = pruned = _pruned(full, train, generator)

    results = pd.DataFrame(
        {"parameters": size(model), "test MSE": mse(model, test)} for model in models.values()
    ).set_axis(list(models))
    sizes, errors = (column["MLP"] / column["KAN"] for _, column in results.items())
    matches = _matches(pruned, train.inputs)
    widths = pruned.config()["widths"]
    return Lesson(
        title="The Kolmogorov-Arnold network",
        explanation=_EXPLANATION,
        results=results,
        findings=[
            f"The MLP has {sizes:.2g} times the KAN's parameters, and {errors:.2g} times its "
            "error.",
            f"Pruning leaves the widths {widths}. Up to scale and offset, the inputs' strongest "
            f"edges match {' and '.join(f'{s} with R^2 {r:.5f}' for s, r in matches.items())}.",
        ],
        facts={"widths": widths, "matches": matches},
        panels={
            "Training by Adam": partial(plot_lines, curves, x="Step", y="Batch MSE", log=True),
            "Before pruning": lambda ax: report.plot_kan(full, train.inputs, ax=ax),
            "After pruning": lambda ax: report.plot_kan(pruned, train.inputs, ax=ax),
        },
    )


def _pruned(full: KAN, train: Rows, generator: torch.Generator) -> KAN:
    sparse = copy.deepcopy(full)
    sparse.fit_grid(train.inputs)

    def penalty() -> torch.Tensor:
        return _SPARSITY * sparse.sparsity(train.inputs[:64])

    _adam(sparse, train, steps=200, penalty=penalty, generator=generator)
    pruned = sparse.prune(train.inputs, threshold=0.1)
    for _ in range(2):  # the first fit moves the hidden values, and the grid must follow
        pruned.fit_grid(train.inputs, 10, margin=0.05)
        levenberg_marquardt(pruned, train, steps=15)
    return pruned


@torch.no_grad()
def _matches(network: KAN, x: torch.Tensor) -> dict[str, float]:
    """The squared correlation of each input's most important edge with its true shape."""
    inputs, targets = next(network.layer_inputs(x)), network.importance(x).edges[0].argmax(1)
    edges, matches = network.layers[0].edge_values(inputs), {}
    for source, column in enumerate(network.columns or range(len(_SHAPES))):
        name, shape = _SHAPES[column]
        pair = torch.stack([edges[:, source, targets[source]], shape(x[:, column])])
        matches[name] = float(pair.double().corrcoef()[0, 1] ** 2)
    return matches
