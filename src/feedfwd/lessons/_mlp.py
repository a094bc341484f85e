"""The MLP against linear regression, and depth against width."""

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
from feedfwd.nn import MLP
from feedfwd.solvers import Rows, gradient_descent, least_squares

_EXPLANATION = (
    "The target is x0 x1 + sin(2 x2) + x3^2 / 2, with noise of variance 0.01 and six more columns "
    "that mean nothing. No straight line follows a product or a square, so linear regression "
    "explains almost none of it. An MLP puts a bend after each linear map. Two are trained alike "
    "on 2,500 rows: one with two hidden layers, and one that spends as many parameters on a "
    "single wide layer."
)
_COLUMNS, _TRAINING_ROWS, _TEST_ROWS = 10, 2500, 500


def mlp(*, seed: int = 0, hidden: int = 64) -> Lesson:
    """Fit a table with a product, a sine and a square. `hidden` is the deep network's width."""
    check_hidden(hidden, most=256)
    generator = seeded(seed)
    x = torch.randn(_TRAINING_ROWS + _TEST_ROWS, _COLUMNS, generator=generator)
    y = x[:, 0] * x[:, 1] + (2 * x[:, 2]).sin() + x[:, 3] ** 2 / 2
    rows = Rows(x, (y + 0.1 * torch.randn(len(y), generator=generator))[:, None])
    train, test = rows[:_TRAINING_ROWS], rows[_TRAINING_ROWS:]

    network = partial(MLP, _COLUMNS, out_features=1, dropout=0.0, generator=generator)
    deep = network([hidden, hidden])
    per_unit = size(network([2])) - size(network([1]))
    models = {"Linear": network([]), "Wide": network([round(size(deep) / per_unit)]), "Deep": deep}
    least_squares(models["Linear"], train)
    curves: dict[str, Any] = {}
    for name in ("Wide", "Deep"):
        solution = gradient_descent(
            models[name], train, steps=900, batch_size=64, learning_rate=0.02, generator=generator
        )
        curves[name] = learning_curve(solution)

    errors = {name: mse(model, test) for name, model in models.items()}
    results = pd.DataFrame(
        {
            "hidden layers": [" x ".join(map(str, m.hidden)) or "none" for m in models.values()],
            "parameters": [size(model) for model in models.values()],
            "test MSE": errors,
        },
        index=list(models),
    )
    variance = float(test.targets.var())
    with torch.no_grad():
        truth, predicted = test.targets[:, 0], {n: m(test.inputs)[:, 0] for n, m in models.items()}
    return Lesson(
        title="The multi-layer perceptron",
        explanation=_EXPLANATION,
        results=results,
        findings=[
            f"Of the target's variance, {variance:.3g}, linear regression leaves "
            f"{errors['Linear'] / variance:.0%} and the deep MLP {errors['Deep'] / variance:.1%}.",
            f"At equal size, the wide network has {errors['Wide'] / errors['Deep']:.2f} times the "
            "error of the deep one.",
        ],
        facts={"variance": variance},
        panels={
            "Linear regression": lambda ax: report.plot_predictions(
                truth, predicted["Linear"], ax=ax
            ),
            "Deep MLP": lambda ax: report.plot_predictions(truth, predicted["Deep"], ax=ax),
            "Depth against width": partial(plot_lines, curves, x="Step", y="Batch MSE", log=True),
        },
    )
