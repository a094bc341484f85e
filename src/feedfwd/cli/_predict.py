"""`feedfwd predict`: a model and a table in, one row of predictions out for each row."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._reading import ReadOptions, counted, describe, say, scan_for_model
from feedfwd.cli._training import TablePath

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from feedfwd.tables.encoding import Encoding
    from feedfwd.tables.reading import Reading

# A value is far outside the training range if it is beyond it by this share of its width.
_FAR = 0.5
_MOST_OUTPUT_CELLS = 2**22
_STANDARD_OUTPUT = Path("-")


def predict(
    model: Path,
    table: TablePath,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", allow_leading_hyphen=True)] = _STANDARD_OUTPUT,
    keep: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    reading: ReadOptions | None = None,
) -> None:
    """Predict each row of a table with a saved model.

    Parameters
    ----------
    model
        A file written by fit.
    table
        The rows to predict, or - for standard input. Columns are found by name.
    output
        A .csv, .tsv or .parquet file, or - for standard output.
    keep
        A column to copy into the output with its text unchanged. Repeat for more; '*' for all.
    """
    from feedfwd.storage.atomic import replacing
    from feedfwd.tables.writing import format_of, write_tables

    to_file = output != _STANDARD_OUTPUT
    if to_file:
        check_output(output, [model, table])
        format_of(output)

    from feedfwd.estimators.loading import load

    estimator = load(model)
    scan = scan_for_model(table, reading, estimator, verbatim=keep, whole=False)
    whole = None if scan.is_large else scan.whole()
    messages = sys.stdout if to_file else sys.stderr
    describe(whole or scan, messages)
    far = _Unusual("far outside the training range")
    unseen = _Unusual("with a category that was not learned")

    def results() -> Iterator["pa.Table"]:
        for piece in [whole] if whole else scan.pieces():
            yield from _results(estimator, piece)
            far.add(_far_outside(estimator.encoding_, piece.frame), piece.rows)
            unseen.add(_not_learned(estimator.encoding_, piece.frame), piece.rows)

    if to_file:
        with replacing(output) as temporary, temporary.open("wb") as file:
            write_tables(results(), file, name=output)
    else:
        write_tables(results(), sys.stdout.buffer, name=output)
    for unusual in (far, unseen):
        if unusual.count:
            say(f"Warning: {unusual}", messages)
    if to_file:
        say(f"Wrote {counted(scan.plan.n_rows, 'prediction')} to {output}", messages)


def _results(estimator: Any, piece: "Reading") -> Iterator["pa.Table"]:
    """The rows of the output, a bounded number of cells at a time."""
    import pyarrow as pa

    from feedfwd.tables.reading import naming

    # An error about a row then gives its number in the file.
    inputs = piece.frame[estimator.encoding_.names].set_axis(piece.rows)
    outputs = getattr(estimator, "classes_", estimator.target_encoding_.names)
    size = _MOST_OUTPUT_CELLS // len(outputs)
    for start in range(0, len(inputs), size):
        with naming(piece.name):
            predictions = _predictions(estimator, inputs.iloc[start : start + size])
        carried = piece.carried[start : start + size]
        kept = [f"input_{name}" if name in predictions else name for name in carried.column_names]
        yield pa.table([*carried.columns, *predictions.values()], names=[*kept, *predictions])


def _predictions(estimator: Any, inputs: "pd.DataFrame") -> "dict[str, np.ndarray]":
    """The columns of the output, by name."""
    if not hasattr(estimator, "classes_"):
        targets = estimator.target_encoding_.names
        names = [f"prediction_{name}" for name in targets] if targets[1:] else ["prediction"]
        return dict(zip(names, estimator.predict(inputs).reshape(len(inputs), -1).T, strict=True))
    classes = estimator.classes_
    if hasattr(estimator, "predict_proba"):
        prefix, scores = "probability", estimator.predict_proba(inputs)
        labels = classes[scores.argmax(1)]
    else:
        prefix, scores = "score", estimator.decision_function(inputs).reshape(len(inputs), -1)
        labels = estimator.predict(inputs)
    # Two classes share one score, which favours the second.
    names = [f"{prefix}_{label}" for label in classes[-scores.shape[1] :]]
    labels = labels if labels.dtype.kind in "iuf" else labels.astype(str)
    return {"prediction": labels, **dict(zip(names, scores.T, strict=True))}


@dataclass
class _Unusual:
    """The rows so far that are unlike those that the model learned from, in one way."""

    way: str
    count: int = 0
    first_row: int = 0
    names: list[str] = field(default_factory=list)

    def add(self, flags: "dict[str, np.ndarray]", rows: "np.ndarray") -> None:
        if flagged := {name: flag for name, flag in flags.items() if flag.any()}:
            rows = rows[sum(flagged.values()) > 0]
            self.count += len(rows)
            self.first_row = self.first_row or int(rows[0])
            self.names += [name for name in flagged if name not in self.names]

    def __str__(self) -> str:
        from feedfwd.tables.frames import listed

        rows, names = counted(self.count, "row"), listed(self.names, 5)
        return f"{rows} {self.way}, in {names}; the first is row {self.first_row}"


def _far_outside(encoding: "Encoding", frame: "pd.DataFrame") -> "dict[str, np.ndarray]":
    from feedfwd.tables.columns import Number

    flags = {}
    for column in encoding.columns:
        if isinstance(column, Number) and column.count:
            values, margin = column.read(frame[column.name]), _FAR * (column.high - column.low)
            flags[column.name] = (values < column.low - margin) | (values > column.high + margin)
    return flags


def _not_learned(encoding: "Encoding", frame: "pd.DataFrame") -> "dict[str, np.ndarray]":
    from feedfwd.tables.columns import UNSEEN, Category

    learned = (c for c in encoding.columns if isinstance(c, Category) and c.levels)
    return {column.name: column.read(frame[column.name]) == UNSEEN for column in learned}
