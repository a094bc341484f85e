"""`feedfwd formula`: a table in, a formula out."""

import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._progress import deferred_interrupt, progress_bar
from feedfwd.cli._reading import ReadOptions, counted, say
from feedfwd.cli._training import ColumnOptions, TablePath, TrainingRows, read_training_rows

if TYPE_CHECKING:
    from feedfwd.estimators.formula import FormulaRegressor

Notation = Literal["text", "latex", "python"]


def formula(
    table: TablePath,
    /,
    *,
    columns: ColumnOptions,
    notation: Notation = "text",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    time_limit: float = 30.0,
    seed: int = 0,
    drop_gaps: Annotated[bool, Parameter(negative=())] = False,
    reading: ReadOptions | None = None,
) -> None:
    """Find a formula for one column of a table, in the names and units of the others.

    Parameters
    ----------
    table
        A CSV, TSV, text, Excel or Parquet file, or - for standard input.
    notation
        Also write the chosen formula in LaTeX, or as a Python function.
    output
        A model file to write, for predict, report and export.
    time_limit
        The most seconds to search for.
    seed
        The seed of the search.
    drop_gaps
        Leave out the rows that lack a number, which a formula cannot read.
    """
    if output is not None:
        check_output(output, ["/dev/stdin" if table == Path("-") else table])
    if columns.task == "classification":
        raise ValueError("a formula predicts numbers, but --task is classification")
    rows = read_training_rows(table, columns, reading, task="regression")
    if drop_gaps:
        rows = _without_gaps(rows)

    from feedfwd.estimators.formula import FormulaRegressor, NoShortFormulaWarning

    model = FormulaRegressor(time_limit=time_limit, random_state=seed)
    start = time.perf_counter()
    with (
        deferred_interrupt() as interrupted,
        progress_bar("Searching", interrupted) as callback,
        warnings.catch_warnings(action="ignore", category=NoShortFormulaWarning),  # said below
    ):
        model.fit(**_arguments(rows, seed), callback=callback)
    ending = " (interrupted)" if interrupted.is_set() else ""
    say(f"Searched for {time.perf_counter() - start:.1f} s{ending}", sys.stdout)
    for line in _describe(model, notation):
        say(line, sys.stdout)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if output is not None:
        model.save(output)
        say(f"Saved {output}", sys.stdout)


def _without_gaps(rows: TrainingRows) -> TrainingRows:
    complete = rows.X.select_dtypes(exclude="category").notna().all(axis=1)
    if not complete.any():
        raise ValueError("every row has a gap; leave out the emptiest columns with --ignore")
    say(f"  left out {counted((~complete).sum(), 'row')} with gaps", sys.stdout)
    parts = {name: getattr(rows, name) for name in ("X", "y", "weights", "groups", "times")}
    return replace(rows, **{name: p[complete] for name, p in parts.items() if p is not None})


def _arguments(rows: TrainingRows, seed: int) -> dict:
    """The arguments of `fit`. With groups or times, unseen or later rows choose the formula."""
    split = None if rows.groups is None and rows.times is None else next(rows.splits(5, seed), None)
    if split is None:
        return {"X": rows.X, "y": rows.y, "sample_weight": rows.weights}
    train, held = split
    return {
        "X": rows.X.iloc[train],
        "y": rows.y.iloc[train],
        "sample_weight": None if rows.weights is None else rows.weights.iloc[train],
        "X_val": rows.X.iloc[held],
        "y_val": rows.y.iloc[held],
    }


def _describe(model: "FormulaRegressor", notation: Notation) -> Iterator[str]:
    best = model.best_
    yield from ("", f"  {'size':>4}  {'RMSE':>9}  formula")
    for member in model.front_:
        yield f"{'*' if member == best else ' '} {member.size:>4}  {member.error:>9.3g}  {member}"
    yield from ("", *model.summary().splitlines())
    if notation != "text":
        yield from ("", *(best.latex() if notation == "latex" else best.python()).splitlines())
