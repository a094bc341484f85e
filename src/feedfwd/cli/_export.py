"""`feedfwd export`: a model file in, ONNX or C out."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._reading import ReadOptions, describe, read_for_model, say


def export(
    model: Path,
    output: Path,
    /,
    *,
    precision: Literal["float32", "float64"] | None = None,
    table: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    reading: ReadOptions | None = None,
) -> None:
    """Write a saved model as ONNX, or as C with a header.

    Parameters
    ----------
    model
        A file written by fit.
    output
        A .onnx or .c file. pump.c defines pump_predict, and pump.h describes it.
    precision
        Of the network; by default, what it was fitted in. float32 reports the accuracy lost.
    table
        Rows on which to measure that loss; by default, rows drawn from the training ranges.
    """
    check_output(output, [model, table] if table else [model])

    from feedfwd.estimators.loading import load
    from feedfwd.exporters import writing

    estimator, rows = load(model), None
    if table:
        read = read_for_model(table, reading, estimator)
        describe(read, sys.stdout)
        rows = read.frame[estimator.encoding_.names].set_axis(read.rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", writing.PrecisionWarning)
        written = writing.export(estimator, output, precision=precision, X=rows)

    memory = f"{written.weight_bytes:,} bytes of weights"
    if written.stack_bytes:
        memory += f", {written.stack_bytes:,} of stack"
    say(f"Wrote {' and '.join(map(str, written.paths))}: {written.precision}, {memory}", sys.stdout)
    for warning in caught:
        say(f"Warning: {warning.message}", sys.stdout)
    if written.accuracy and not caught:
        say(f"Accuracy lost: {written.accuracy}", sys.stdout)
