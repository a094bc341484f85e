"""What a report says: its scores, and which pictures suit the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from feedfwd.comparison.losses import brier_losses
from feedfwd.report import _effects, _errors, _maps, _perceptron, _training, style
from feedfwd.report._outcome import Outcome
from feedfwd.report._probe import Probe
from feedfwd.tables.columns import Number

MOST_TARGETS = 4
# Shuffling each of more columns would take longer than all the rest of the page.
MOST_COLUMNS = 1000
_MOST_EFFECTS = 6
# A column that moves the prediction by less than this share of the strongest has no effect plot.
_LEAST_EFFECT = 0.01
_SMALL = (3.1, 2.4)


class Score(NamedTuple):
    name: str
    value: str
    remark: str


class Picture(NamedTuple):
    """A plot, with its `width` on the page: "third", "half" or "full"."""

    ax: Axes
    title: str
    caption: str = ""
    width: str = "half"


class Text(NamedTuple):
    """A block across the page, such as a formula."""

    title: str
    code: str
    caption: str = ""


Panel = Picture | Text


def scores(outcome: Outcome) -> Iterator[Score]:
    actual, predicted = outcome.actual, outcome.predicted
    if outcome.classifies:
        yield from _class_scores(outcome)
        return
    for position, (name, truth) in enumerate(actual.items()):
        of = f" of {name}" if actual.shape[1] > 1 else ""
        errors = abs(truth - predicted[:, position])
        rmse, spread = np.sqrt((errors**2).mean()), truth.std(ddof=0)
        if spread > 0:
            r2 = 1 - (rmse / spread) ** 2
            yield Score(f"R\N{SUPERSCRIPT TWO}{of}", f"{r2:.4f}", "1 is perfect; the mean gets 0")
        yield Score(f"RMSE{of}", style.rounded(rmse), f"always the mean: {style.rounded(spread)}")
        most = f"9 in 10 are within {style.rounded(errors.quantile(0.9))}"
        yield Score(f"Median error{of}", style.rounded(errors.median()), most)


def _class_scores(outcome: Outcome) -> Iterator[Score]:
    labels = outcome.actual.iloc[:, 0]
    hits, shares = labels == outcome.predicted[:, 0], labels.value_counts(normalize=True)
    yield Score("Accuracy", f"{hits.mean():.2%}", f"always the commonest class: {shares.max():.2%}")
    recalls = hits.groupby(labels, sort=False).mean()
    worst = f"worst class: {recalls.idxmin()}, {recalls.min():.2%}"
    yield Score("Balanced accuracy", f"{recalls.mean():.2%}", worst)
    if outcome.probabilities is not None:
        brier = brier_losses(labels, outcome.probabilities, outcome.model.classes_).mean()
        trivial = f"0 is perfect; the classes' shares get {1 - (shares**2).sum():.3f}"
        yield Score("Brier score", f"{brier:.3f}", trivial)


def errors(outcome: Outcome) -> Iterator[Panel]:
    if outcome.classifies:
        labels = outcome.actual.iloc[:, 0]
        ax = _errors.plot_confusion(labels, outcome.predicted)
        yield Picture(ax, "Confusion", "Rows off the diagonal were given the wrong class.")
        if outcome.probabilities is not None:
            ax = _errors.plot_calibration(labels, outcome.probabilities, outcome.model.classes_)
            caption = (
                "On the diagonal, a probability means what it says. Larger dots hold more rows."
            )
            yield Picture(ax, "Calibration", caption)
    else:
        size = len(outcome.actual)
        sample = f" The dots are {style.MOST_DOTS:,} of the rows, and the ten worst."
        sample = sample if size > style.MOST_DOTS else ""
        for position, name in enumerate(outcome.actual.columns[:MOST_TARGETS]):
            pair = outcome.actual[name], outcome.predicted[:, position]
            caption = f"A perfect model lies on the diagonal.{sample}"
            yield Picture(_errors.plot_predictions(*pair), "Predicted against actual", caption)
            caption = "A bend shows a bias. A funnel shows errors that grow with the value."
            yield Picture(_errors.plot_residuals(*pair), "Residuals", caption)


def learning(model: Any) -> Iterator[Panel]:
    if len(getattr(model, "mistakes_", ())):
        yield Picture(_perceptron.plot_mistakes(model), "Mistakes", model.summary())
    elif curves := _training.learning_curves(model):
        caption = "The loss as the fit went on. A jump is a fresh start or a new stage."
        if len(curves) == 2:
            caption += " A validation loss that turns upwards shows overfitting."
        yield Picture(_training.plot_learning_curve(model), "Learning curve", caption)


def can_probe(model: Any) -> bool:
    return model.n_features_in_ <= MOST_COLUMNS and not getattr(model, "hashed_columns_", ())


def columns(outcome: Outcome) -> tuple[list[Panel], list[Panel]]:
    """The plot of the columns' importance, and those of their effects."""
    if not can_probe(outcome.model):
        return [], []
    probe = Probe(outcome.model, outcome.table)
    moves = _effects.importance_of(probe)
    caption = "How far the prediction moves when one column is shuffled among the rows."
    ranking = Picture(
        _effects.draw_importance(probe, moves, ax=None), "Columns that matter", caption
    )
    names = moves.index[moves > _LEAST_EFFECT * moves.max()][:_MOST_EFFECTS]
    axes = [style.new_axis(_SMALL) for _ in names]
    for name, ax in zip(names, axes, strict=True):
        _effects.draw_effect(probe, probe.position(name), ax=ax)
    # On one scale, a weak effect looks weak.
    ends = [end for ax in axes for end in ax.get_ylim()]
    for ax in axes:
        ax.set_ylim(min(ends), max(ends))
    effects: list[Panel] = [
        Picture(ax, name, width="third") for name, ax in zip(names, axes, strict=True)
    ]
    return [ranking] if len(moves) > 1 else [], effects


def whole_model(outcome: Outcome) -> Iterator[Panel]:
    """The picture that shows all of a model of one or two numeric columns."""
    model, kinds = outcome.model, outcome.model.encoding_.columns
    if not all(isinstance(column, Number) for column in kinds):
        return
    arguments = model, outcome.table, outcome.actual
    if len(kinds) == 1 and not outcome.classifies:
        yield Picture(_maps.plot_curve(*arguments), "The fitted curve")
    elif len(kinds) == 2 and outcome.classifies:
        caption = (
            "Each region has the colour of the class predicted there; each row, its actual one."
        )
        yield Picture(_maps.plot_boundary(*arguments), "Decision boundary", caption)
    elif len(kinds) == 2:
        caption = "The prediction, under the rows. A row that differs from its ground is an error."
        yield Picture(_maps.plot_boundary(*arguments), "The fitted surface", caption)
