"""An RBF network solved in two stages, and trained end to end."""

import copy
import math
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import torch

from feedfwd.lessons._lesson import Lesson, check_hidden, mse, plot_lines, seeded
from feedfwd.nn import RBF
from feedfwd.solvers import Rows, gradient_descent, least_squares

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXPLANATION = (
    "An RBF network adds up Gaussian bumps, each of which answers only near its centre. The data "
    "is sin(2x) at 200 points, with noise of variance 0.01. In two stages, centres are picked "
    "among the rows and given a width of 0.4, and one linear solve finds the weights. End to end, "
    "Adam moves centres, widths and weights together. A training error below the noise's variance "
    "means that some noise was fitted too, so both are also measured against the clean sine."
)
_ROWS, _WIDTH, _FAR = 200, 0.4, 10.0


def rbf(*, seed: int = 0, hidden: int = 20) -> Lesson:
    """Fit a noisy sine with `hidden` Gaussian bumps, in both ways."""
    check_hidden(hidden, most=_ROWS)
    generator = seeded(seed)
    x = torch.linspace(-3, 3, _ROWS)[:, None]
    clean = Rows(x, (2 * x).sin())
    train = Rows(x, clean.targets + 0.1 * torch.randn(x.shape, generator=generator))

    solved = RBF(1, hidden, 1, generator=generator)
    with torch.no_grad():
        solved.centers.copy_(x[torch.randperm(_ROWS, generator=generator)[:hidden]])
        solved.log_widths.fill_(math.log(_WIDTH))
    trained = copy.deepcopy(solved)
    least_squares(solved, train)
    gradient_descent(
        trained, train, steps=500, batch_size=_ROWS, learning_rate=0.035, generator=generator
    )

    models = {"Two stages": solved, "End to end": trained}
    with torch.no_grad():
        results = pd.DataFrame(
            {
                "training MSE": mse(model, train),
                "MSE from the sine": mse(model, clean),
                f"output at x={_FAR:g}": float(model(torch.tensor([_FAR]))),
                "bias": float(model.linear.bias),
            }
            for model in models.values()
        ).set_axis(list(models))
    solve, descent = results["training MSE"]
    gap = (results.iloc[:, 2] - results["bias"]).abs().max()
    return Lesson(
        title="The radial basis function network",
        explanation=_EXPLANATION,
        results=results,
        findings=[
            f"One solve reaches a training error of {solve:.4f}, and Adam {descent:.4f}.",
            f"At x={_FAR:g}, far from the data, output and bias differ by at most {gap:.1g}. "
            "Where every bump has died away, the bias is all that is left of the network.",
        ],
        facts={},
        panels={
            "Both fits": partial(_plot_fits, models, train, 3.0),
            "The bumps, end to end": partial(_plot_bumps, trained, x),
            "Far from the data": partial(_plot_fits, models, train, _FAR),
        },
    )


@torch.no_grad()
def _plot_fits(models: dict[str, RBF], train: Rows, end: float, *, ax: "Axes") -> None:
    from feedfwd.report import style

    x = torch.linspace(-3, end, 400)[:, None]
    style.dots(ax, train.inputs, train.targets, color=style.GREY, s=7, alpha=0.5)
    plot_lines({name: (x, model(x)) for name, model in models.items()}, x="x", y="y", ax=ax)


@torch.no_grad()
def _plot_bumps(model: RBF, x: torch.Tensor, *, ax: "Axes") -> None:
    from feedfwd.report import style

    style.styled(ax, x="x", y="Weight \N{MULTIPLICATION SIGN} response")
    ax.plot(x, model.features(x) * model.linear.weight, color=style.ORANGE, lw=1, alpha=0.7)
