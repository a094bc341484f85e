"""The flags of every command that trains, and the rows that they pick."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from feedfwd.cli._reading import ReadOptions, describe, scan_table
from feedfwd.cli._targets import TargetTally, Task

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from feedfwd.tables.reading import Scan

TablePath = Annotated[Path, Parameter(allow_leading_hyphen=True)]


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

    @property
    def arguments(self) -> tuple[Any, Any, Any]:
        """Those of an estimator's `fit`."""
        return self.X, self.y, self.weights

    def take(self, positions: "np.ndarray") -> "TrainingRows":
        X, y = self.X.iloc[positions], self.y.iloc[positions]
        weights, groups, times = (
            None if column is None else column.iloc[positions]
            for column in (self.weights, self.groups, self.times)
        )
        return TrainingRows(X, y, self.classifies, weights, groups, times)

    def splits(self, count: int, seed: int) -> "Iterator[tuple[np.ndarray, np.ndarray]]":
        from feedfwd.tables.splits import splits

        rows = self._whole_rows()
        labels = rows.iloc[:, -1] if self.classifies else None
        return splits(rows, count, labels=labels, groups=self.groups, times=self.times, seed=seed)

    def apart_from(self, held: "TrainingRows") -> "TrainingRows":
        """Those of these rows that a model may learn from, if it is to be scored on `held`."""
        from feedfwd.tables.splits import kept_apart

        return self.take(
            kept_apart(
                self._whole_rows(),
                held._whole_rows(),
                groups=self.groups,
                held_groups=held.groups,
                times=self.times,
                held_times=held.times,
            )
        )

    def _whole_rows(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.concat([self.X, self.y], axis=1)


@dataclass(frozen=True)
class TrainingTable:
    """All the rows to learn from: in one part, or for a large table in random parts on disk."""

    parts: Sequence[TrainingRows]
    n_rows: int
    classifies: bool


def read_training_rows(
    table: Path, columns: ColumnOptions, reading: ReadOptions | None, *, task: Task | None = None
) -> TrainingRows:
    """The same as `read_training_table`, all in memory."""
    return read_training_table(table, columns, reading, task=task, whole=True).parts[0]


def read_training_table(
    table: Path,
    columns: ColumnOptions,
    reading: ReadOptions | None,
    *,
    task: Task | None,
    whole: bool,
    folder: Path | None = None,
) -> TrainingTable:
    """Read the table, and say what will be learned.

    Args:
        task: Replaces the guess, not the flag.
        whole: Whether the table must be in one part, however large it is.
        folder: Where the parts of a large table are kept.
    """
    from feedfwd.tables.parts import mapped
    from feedfwd.tables.reading import naming

    targets = list(dict.fromkeys(columns.target))
    scan = _scan(table, targets, columns, reading, whole=whole)
    unused = {*targets, *columns.ignore, columns.weight, columns.group}
    kinds = {field.name: parser.kind for field, parser in scan.plan.columns}
    features = list(dict.fromkeys(columns.features)) or [n for n in kinds if n not in unused]
    tally = TargetTally(targets, columns.weight, columns.task or task)
    frames: Sequence[pd.DataFrame]
    if scan.is_large:
        describe(scan, sys.stdout)
        frames = scan.shuffled(tally.usable, folder)
    else:
        describe(read := scan.whole(), sys.stdout)
        with naming(scan.name):
            frame = read.frame.set_axis(read.rows)  # an error then gives a row's number in the file
            usable = tally.usable(frame)
            frames = [frame if usable.all() else frame[usable]]
    with naming(scan.name):
        tally.report_left_out()
        if not features:
            raise ValueError("the table must have a column to learn from besides the target")
        classifies = tally.announce_task()

    # The reader has decided that these are text: the estimator must not look for numbers in them.
    as_categories = {name: "category" for name in features if kinds[name] == "text"}

    def with_roles(frame: "pd.DataFrame") -> TrainingRows:
        X = frame[features].astype(as_categories) if as_categories else frame[features]
        groups, times = (None if n is None else frame[n] for n in (columns.group, columns.time))
        return TrainingRows(X, tally.y(frame), classifies, tally.weights(frame), groups, times)

    parts = mapped(with_roles, frames)
    return TrainingTable(list(parts) if len(parts) == 1 else parts, tally.n_usable, classifies)


def usable_rows(frame: "pd.DataFrame", targets: list[str]) -> "pd.DataFrame":
    tally = TargetTally(targets, weight=None, task=None)
    usable = tally.usable(frame)
    tally.report_left_out()
    return frame[usable]


def _scan(
    table: Path,
    targets: list[str],
    columns: ColumnOptions,
    reading: ReadOptions | None,
    *,
    whole: bool,
) -> "Scan":
    roles = [name for name in (columns.weight, columns.group, columns.time) if name is not None]
    for name in targets:
        if name in (*columns.features, *columns.ignore, *roles):
            raise ValueError(f"the target {name!r} must have no other role")
    needed = [*targets, *roles, *columns.features]
    return scan_table(
        table,
        reading,
        categorical=columns.categorical,
        ignore=[name for name in columns.ignore if name not in roles],
        needed=needed,
        only=list(dict.fromkeys(needed)) if columns.features else None,
        whole=whole,
    )
