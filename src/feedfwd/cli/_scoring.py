"""The score that `feedfwd fit` prints: a second fit, judged on rows that it has not seen."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedfwd.cli._reading import counted
from feedfwd.cli._training import TrainingRows, TrainingTable

_ONE_IN = 5
_FEWEST_ROWS = 20
# More would make the score only a little less modest, and take as long as the fit that is saved.
_MOST_LEARNED_ROWS = 1_000_000


class Holdout(NamedTuple):
    """Parts to learn from and rows to score. `is_sample` if some parts of the table are unused."""

    train: Sequence[TrainingRows]
    test: TrainingRows
    is_sample: bool


def hold_out(table: TrainingTable, seed: int) -> Holdout | None:
    """A fifth of the first part to score on, or None if there are too few different rows."""
    from feedfwd.tables.parts import mapped

    first = table.parts[0]
    split = next(first.splits(_ONE_IN, seed), None)
    if split is None or table.n_rows < _FEWEST_ROWS:
        return None
    train, test = map(first.take, split)
    if len(table.parts) == 1:
        return Holdout([train], test, is_sample=False)
    used = table.parts[: math.ceil(len(table.parts) * _MOST_LEARNED_ROWS / table.n_rows)]
    parts = mapped(lambda part: part.apart_from(test), used)
    return Holdout(parts, test, is_sample=len(used) < len(table.parts))


def describe_score(estimator: Any, holdout: Holdout) -> Iterator[str]:
    """For an estimator that has learned from `holdout.train`."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    from feedfwd.estimators.scores import scores

    test = holdout.test
    ours = scores(estimator, *test.arguments)
    baseline = DummyClassifier() if test.classifies else DummyRegressor()
    trivial = scores(baseline.fit(*holdout.train[0].arguments), *test.arguments)
    guess = "the commonest class" if test.classifies else "the mean"
    kind = "latest " if test.times is not None else ""
    heading = f"Score on {counted(len(test.X), f'{kind}held-out row')}"
    if test.groups is not None:
        heading += f" of unseen {test.groups.name} groups"
    if holdout.is_sample:
        heading += f", of a model that learned from about {counted(_MOST_LEARNED_ROWS, 'row')}"
    yield f"{heading}:"
    for name, value in ours.items():
        yield f"  {name} {_rounded(value)}  (always {guess}: {_rounded(trivial[name])})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
