"""One hidden layer on XOR: how often it stalls, and what it does when it succeeds."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from feedfwd import ShallowClassifier, report
from feedfwd.lessons._lesson import GATE_INPUTS, GATES, Lesson, check_hidden, seeded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXPLANATION = (
    "No line separates XOR, but a layer of sigmoid units can move its four points to where one "
    "does. Two units are enough: one may learn OR and the other AND. Finding those weights is "
    "another matter, because a start can slide into a dip of the loss where some points stay "
    "wrong. Spare units give more ways out. Each width gets 20 random starts, and no start gets "
    "a second try."
)
_STARTS = 20
_MOST_LISTED_UNITS = 6
_X, _Y = GATE_INPUTS, GATES["XOR"]


def xor(*, seed: int = 0, hidden: int = 2) -> Lesson:
    """Count the starts that solve XOR with `hidden` units, and with twice as many."""
    check_hidden(hidden, most=64)
    first = seeded(seed).initial_seed() * _STARTS % 2**31
    network = partial(ShallowClassifier, activation="sigmoid", n_init=1, scale=False)
    runs = {
        width: [network(width, random_state=first + i).fit(_X, _Y) for i in range(_STARTS)]
        for width in (hidden, 2 * hidden)
    }
    solved = {width: [m for m in models if _solves(m)] for width, models in runs.items()}
    results = pd.DataFrame(
        {"starts": _STARTS, "solved": len(models), "stalled": _STARTS - len(models)}
        for models in solved.values()
    ).set_axis([f"hidden={width}" for width in runs])

    shown = (solved[hidden] or solved[2 * hidden] or runs[hidden])[0]
    points = shown.transform(_X)
    findings = [
        f"With hidden={hidden}, {results['stalled'].iloc[0]} of {_STARTS} starts stall; with "
        f"hidden={2 * hidden}, {results['stalled'].iloc[1]}."
    ]
    if _solves(shown) and points.shape[1] <= _MOST_LISTED_UNITS:
        moves = [
            f"({a}, {b}) to ({', '.join(f'{value:.2f}' for value in point)})"
            for (a, b), point in zip(_X.to_numpy(), points, strict=True)
        ]
        findings.append(
            f"One start that succeeds moves {', '.join(moves)}. There the output's one straight "
            "cut separates the classes."
        )
    return Lesson(
        title="One hidden layer",
        explanation=_EXPLANATION,
        results=results,
        findings=findings,
        facts={"hidden coordinates": points},
        panels={
            "The inputs": lambda ax: report.plot_boundary(shown, _X, _Y, ax=ax),
            "The hidden layer": lambda ax: report.plot_hidden_space(shown, _X, _Y, ax=ax),
            "Every start": partial(_plot_starts, runs),
        },
    )


def _solves(model: ShallowClassifier) -> bool:
    """Whether all four rows are right by a clear lead: a stalled start leaves some near 50%."""
    return bool(model.predict_proba(_X)[range(len(_Y)), _Y].min() > 0.6)


def _plot_starts(runs: dict[int, list[ShallowClassifier]], *, ax: "Axes") -> None:
    from feedfwd.report import style

    style.styled(ax, x="Step", y="Cross-entropy")
    keys = {}
    for (width, models), color in zip(runs.items(), (style.ORANGE, style.BLUE), strict=True):
        for history in (model.history_ for model in models):
            (line,) = ax.plot(history["step"], history["loss"], color=color, lw=1, alpha=0.6)
        keys[f"hidden={width}"] = line
    style.legend(ax, list(keys.values()), keys)
