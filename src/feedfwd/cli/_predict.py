"""`feedfwd predict`: a model and a table in, one row of predictions out for each row."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._reading import ReadOptions, counted, describe, read_for_model, say
from feedfwd.cli._training import TablePath

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from feedfwd.tables.encoding import Encoding
    from feedfwd.tables.reading import Reading

# A value is far outside the training range if it is beyond it by this share of its width.
_FAR = 0.5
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
    import pyarrow as pa

    from feedfwd.storage.atomic import replacing
    from feedfwd.tables.writing import format_of, write_table

    to_file = output != _STANDARD_OUTPUT
    if to_file:
        check_output(output, [model, table])
        format_of(output)

    from feedfwd.estimators.loading import load

    estimator = load(model)
    read = read_for_model(table, reading, estimator, verbatim=keep)
    messages = sys.stdout if to_file else sys.stderr
    describe(read, messages)
    # An error about a row then gives its number in the file.
    inputs = read.frame[estimator.encoding_.names].set_axis(read.rows)
    try:
        predictions = _predictions(estimator, inputs)
    except ValueError as error:
        raise ValueError(f"{read.name}: {error}") from error
    for warning in _warnings(estimator.encoding_, read):
        say(f"Warning: {warning}", messages)

    kept = [f"input_{name}" if name in predictions else name for name in read.carried.column_names]
    result = pa.table([*read.carried.columns, *predictions.values()], names=[*kept, *predictions])
    if to_file:
        with replacing(output) as temporary, temporary.open("wb") as file:
            write_table(result, file, name=output)
        say(f"Wrote {counted(len(result), 'prediction')} to {output}", messages)
    else:
        write_table(result, sys.stdout.buffer, name=output)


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


def _warnings(encoding: "Encoding", read: "Reading") -> Iterator[str]:
    """Which rows are unlike those that the model learned from."""
    from feedfwd.tables.columns import UNSEEN, Category, Number

    far, unseen = {}, {}
    for column in encoding.columns:
        if isinstance(column, Number) and column.count:
            values, margin = column.read(read.frame[column.name]), _FAR * (column.high - column.low)
            far[column.name] = (values < column.low - margin) | (values > column.high + margin)
        elif isinstance(column, Category) and column.levels:
            unseen[column.name] = column.read(read.frame[column.name]) == UNSEEN
    for flags, what in (
        (far, "far outside the training range"),
        (unseen, "with a category that was not learned"),
    ):
        if flagged := {name: rows for name, rows in flags.items() if rows.any()}:
            rows = read.rows[sum(flagged.values()) > 0]
            names = ", ".join(list(flagged)[:5]) + (" and others" if len(flagged) > 5 else "")
            yield f"{counted(len(rows), 'row')} {what}, in {names}; the first is row {rows[0]}"
