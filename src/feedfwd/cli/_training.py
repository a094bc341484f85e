"""The flags of every command that trains, and the rows that they pick."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from feedfwd.cli._reading import ReadOptions, counted, read_and_describe, say

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

TablePath = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Task = Literal["classification", "regression"]


@Parameter(name="*", group="Columns", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """What each column is for.

    Parameters
    ----------
    target
        The column to predict. Repeat for more.
    task
        What the target holds, if the guess is wrong.
    features
        A column to learn from. Repeat for more; by default all the others.
    ignore
        A column to leave out. Repeat for more.
    categorical
        A column whose numbers are only labels. Repeat for more.
    weight
        The column that gives each row's weight.
    group
        Score on whole groups of this column, such as patients, that the model has not seen.
    time
        Score on the latest rows by this column.
    """

    target: Annotated[tuple[str, ...], Parameter(alias="-t")]
    task: Task | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None


@dataclass(frozen=True)
class TrainingRows:
    """Rows that each have a target. `y` is a Series for one target, and a DataFrame for more."""

    X: "pd.DataFrame"
    y: "pd.Series | pd.DataFrame"
    classifies: bool
    weights: "pd.Series | None"
    groups: "pd.Series | None"
    times: "pd.Series | None"

    def splits(self, count: int, seed: int) -> "Iterator[tuple[np.ndarray, np.ndarray]]":
        import pandas as pd

        from feedfwd.tables.splits import splits

        rows = pd.concat([self.X, self.y], axis=1)
        labels = rows.iloc[:, -1] if self.classifies else None
        return splits(rows, count, labels=labels, groups=self.groups, times=self.times, seed=seed)


def read_training_rows(
    table: Path, columns: ColumnOptions, reading: ReadOptions | None, *, task: Task | None = None
) -> TrainingRows:
    """Read the table, and say what will be learned. `task` replaces the guess, not the flag."""
    targets = list(dict.fromkeys(columns.target))
    roles = [name for name in (columns.weight, columns.group, columns.time) if name is not None]
    for name in targets:
        if name in (*columns.features, *columns.ignore, *roles):
            raise ValueError(f"the target {name!r} must have no other role")
    needed = [*targets, *roles, *columns.features]
    frame = read_and_describe(
        table,
        reading,
        categorical=columns.categorical,
        ignore=[name for name in columns.ignore if name not in roles],
        needed=needed,
        only=list(dict.fromkeys(needed)) if columns.features else None,
    )
    try:
        return _assign_roles(usable_rows(frame, targets, columns.weight), targets, columns, task)
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error


def _assign_roles(
    frame: "pd.DataFrame", targets: list[str], columns: ColumnOptions, task: Task | None
) -> TrainingRows:
    from feedfwd.tables import cells
    from feedfwd.tables.targets import holds_classes

    unused = {*targets, *columns.ignore, columns.weight, columns.group}
    features = list(dict.fromkeys(columns.features)) or [
        c for c in frame.columns if c not in unused
    ]
    if not features:
        raise ValueError("the table must have a column to learn from besides the target")

    task = columns.task or task
    classifies = task == "classification" if task else holds_classes(frame[targets])
    for name in targets:
        if not classifies:
            cells.numbers(frame[name])  # names the first cell that is not one
        elif frame[name].nunique() < 2:
            raise ValueError(f"column {name!r} must hold at least two classes, got one class")
    y = frame[targets] if targets[1:] else frame[targets[0]]
    if classifies and y.ndim == 1 and y.dtype.kind == "f" and (y % 1 == 0).all():
        y = y.astype("int64")  # gaps had made 1 into 1.0
    _announce_task(y, targets, classifies, is_guess=task is None)
    # The reader has decided that these are text: the estimator must not look for numbers in them.
    text = [name for name in features if frame[name].dtype == "str"]
    X = frame[features].astype(dict.fromkeys(text, "category"))
    weights, groups, times = (
        None if name is None else frame[name]
        for name in (columns.weight, columns.group, columns.time)
    )
    return TrainingRows(X, y, classifies, weights, groups, times)


def usable_rows(frame: "pd.DataFrame", targets: list[str], weight: str | None) -> "pd.DataFrame":
    from feedfwd.tables import cells

    unlabelled = frame[targets].isna().any(axis=1)
    if unlabelled.all():
        raise ValueError(f"no row has a value for {' and '.join(map(repr, targets))}")
    if unlabelled.any():
        say(f"  left out {counted(unlabelled.sum(), 'row')} without a target", sys.stdout)
        frame = frame[~unlabelled]
    if weight is None:
        return frame
    weights = cells.numbers(frame[weight])
    cells.refuse(frame[weight], ~(weights >= 0), "a weight of zero or more in every row")
    if not weights.any():
        raise ValueError(f"column {weight!r} must hold a weight above zero")
    if not weights.all():
        say(f"  left out {counted((weights == 0).sum(), 'row')} of weight zero", sys.stdout)
    return frame.assign(**{weight: weights})[weights > 0]


def _announce_task(
    y: "pd.Series | pd.DataFrame", targets: list[str], classifies: bool, *, is_guess: bool
) -> None:
    line = f"Task: {'classification' if classifies else 'regression'} of {', '.join(targets)}"
    if classifies and y.ndim == 1:
        line += f", {y.nunique():,} classes"
    if is_guess and y.ndim == 1 and y.dtype.kind in "iuf":
        line += f" (override with --task {'regression' if classifies else 'classification'})"
    say(line, sys.stdout)
