"""The perceptron rule on AND, OR and XOR."""

from typing import Any

import pandas as pd
import torch

from feedfwd import PerceptronClassifier, report
from feedfwd.lessons._lesson import GATE_INPUTS, GATES, Lesson, check_hidden, seeded

_EXPLANATION = (
    "A perceptron answers with the sign of w.x + b. It goes through the rows in order, and after "
    "each mistake adds the row to its weights or takes it away. If some line separates the two "
    "classes, the mistakes must end. If none does, they cannot: whatever mends one row breaks "
    "another. Here it gets 20 epochs on each of three logic gates."
)
_WITH_UNITS = (
    " As in Rosenblatt's machine, it also reads threshold units with random weights, which never "
    "learn. With enough of them, a plane may separate what no line could."
)


def perceptron(*, seed: int = 0, hidden: int = 0) -> Lesson:
    """Learn three logic gates. `hidden` adds fixed random units, which `seed` draws."""
    check_hidden(hidden, least=0, most=256)
    inputs = _with_random_units(GATE_INPUTS, hidden, seeded(seed))
    models = {
        gate: PerceptronClassifier(average=False, shuffle=False, scale=False, max_iter=20).fit(
            inputs, outputs
        )
        for gate, outputs in GATES.items()
    }
    results = pd.DataFrame(
        {
            "weight of a": model.coef_[0, 0],
            "weight of b": model.coef_[0, 1],
            "bias": model.intercept_[0],
            "epochs": len(model.mistakes_),
            "mistakes in the last": model.mistakes_[-1],
        }
        for model in models.values()
    ).set_axis(list(GATES))

    panels: dict[str, Any] = {}
    if not hidden:  # with more inputs than two, the boundary is not in the plane
        for gate, model in models.items():
            panels[gate] = lambda ax, model=model, y=GATES[gate]: report.plot_boundary(
                model, inputs, y, ax=ax
            )
    for gate, model in models.items():
        panels[f"Mistakes on {gate}"] = lambda ax, model=model: report.plot_mistakes(model, ax=ax)
    return Lesson(
        title="The perceptron",
        explanation=_EXPLANATION + _WITH_UNITS * bool(hidden),
        results=results,
        findings=[" ".join(_verdict(gate, model) for gate, model in models.items())],
        facts={"converged": {gate: model.converged_ for gate, model in models.items()}},
        panels=panels,
    )


def _with_random_units(table: pd.DataFrame, count: int, generator: torch.Generator) -> pd.DataFrame:
    """`table`, and for each unit the side of a random line through the square that a row is on."""
    normals = torch.randn(count, 2, generator=generator)
    through = torch.rand(count, 2, generator=generator)
    sides = ((torch.tensor(table.to_numpy())[:, None] - through) * normals).sum(-1) > 0
    return table.join(pd.DataFrame(sides.int().numpy()).add_prefix("unit "))


def _verdict(gate: str, model: PerceptronClassifier) -> str:
    if model.converged_:
        return f"{gate} is learned after {sum(model.mistakes_)} mistakes."
    return f"{gate} is not: epoch {len(model.mistakes_)} still has {model.mistakes_[-1]} mistakes."
