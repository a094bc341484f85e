"""Named functions of one quantity, with starts for the inner constants of `f(b * u + c)`."""

from collections.abc import Callable, Iterator

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.expression import HALF, ONE, Number, Term, call


class Span:
    """A quantity `u` with the values that it takes, to which starts are sized and placed."""

    def __init__(self, u: Term, values: Floats) -> None:
        self.u = u
        self.low, self.high = float(values.min()), float(values.max())
        self.width = self.high - self.low
        # Evenly by rank for skewed values, and the two ends.
        self.places: list[float] = np.quantile(values, np.linspace(0, 1, 8)).tolist()

    def about(self, place: float, rate: float = 1.0) -> tuple[Term, Term]:
        """`rate * (u - place)`."""
        return self.u.scaled(rate), Term(-rate * place)

    def beyond(self) -> Iterator[tuple[Term, Term]]:
        """Arguments that are positive on the values, and zero at some distance from either end."""
        for gap in (self.width * np.geomspace(0.001, 3, 8)).tolist():
            yield self.about(self.low - gap)
            yield self.about(self.high + gap, -1.0)

    def centred(self, *changes: float) -> list[tuple[Term, Term]]:
        """Arguments that are zero among the values, and change by these amounts across them."""
        return [self.about(p, change / self.width) for change in changes for p in self.places]


Starts = Callable[[Span], list[Term]]


def _power(power: Number) -> Starts:
    def starts(span: Span) -> list[Term]:
        inside = [span.about(place) for place in span.places] if power in (2, 3, 4) else []
        return [call("sum", *argument, power=power) for argument in [*span.beyond(), *inside]]

    return starts


def _function(function: str, *changes: float) -> Starts:
    return lambda span: [call(function, *argument) for argument in span.centred(*changes)]


def _exponentials(span: Span) -> list[Term]:
    rates = [change / span.width for change in (-81, -27, -9, -3, -1, 1, 3, 9)]
    return [call("exp", span.u.scaled(rate)) for rate in rates]


def _sines(span: Span) -> list[Term]:
    middle = (span.low + span.high) / 2
    rates = [change / span.width for change in (0.5, *range(1, 50, 2))]
    return [call("sin", *span.about(middle + p / r, r)) for r in rates for p in (0, 0.8, 1.6, 2.4)]


def _squares(span: Span) -> Iterator[Term]:
    for change in (2, 6, 18):
        for place in span.places:
            yield call("sum", *span.about(place), power=2).scaled((change / span.width) ** 2)


# Each function, with the starts for its inner constants.
CURVES: dict[str, Starts] = {
    "0": lambda span: [ONE],
    "x": lambda span: [span.u],
    **{f"x^{power}": _power(power) for power in (2, 3, 4, -1, -2)},
    "sqrt": _power(HALF),
    "1/sqrt": _power(-HALF),
    "power": lambda span: _power(1.5)(span) + _power(-1.5)(span),
    "exp": _exponentials,
    "log": lambda span: [call("log", *argument) for argument in span.beyond()],
    "sin": _sines,
    "tanh": _function("tanh", 2, 6, 18),
    "atan": _function("atan", 2, 6, 18),
    "cosh": _function("cosh", 2, 6),
    "asin": _function("asin", 0.9, 1.6),
    "gaussian": lambda span: [call("exp", square.scaled(-1)) for square in _squares(span)],
    "lorentzian": lambda span: [call("sum", ONE, s, power=-1) for s in _squares(span)],
}
