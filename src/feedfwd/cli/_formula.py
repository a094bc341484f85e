"""`feedfwd formula`: a table in, a formula out."""

import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output, unused_sibling
from feedfwd.cli._progress import deferred_interrupt, progress_bar
from feedfwd.cli._reading import ReadOptions, say
from feedfwd.cli._training import ColumnOptions, TablePath, TrainingRows, read_training_rows
from feedfwd.cli._workers import WorkerOptions, use_workers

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
    workers: WorkerOptions | None = None,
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
    """
    if output is not None:
        check_output(output, [table])
    if columns.task == "classification":
        raise ValueError("a formula predicts numbers, but --task is classification")
    with use_workers(workers):
        rows = read_training_rows(table, columns, reading, task="regression")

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
        if output is not None:
            model.save(path := unused_sibling(output))
            say(f"Saved the best formula so far as {path}", sys.stdout)
        raise KeyboardInterrupt
    if output is not None:
        model.save(output)
        say(f"Saved {output}", sys.stdout)


def _arguments(rows: TrainingRows, seed: int) -> dict[str, Any]:
    """The arguments of `fit`. With groups or times, unseen or later rows choose the formula."""
    split = None if rows.groups is None and rows.times is None else next(rows.splits(5, seed), None)
    train, held = (rows, None) if split is None else map(rows.take, split)
    validation = {} if held is None else {"X_val": held.X, "y_val": held.y}
    return {"X": train.X, "y": train.y, "sample_weight": train.weights, **validation}


def _describe(model: "FormulaRegressor", notation: Notation) -> Iterator[str]:
    best = model.best_
    yield from ("", f"  {'size':>4}  {'RMSE':>9}  formula")
    for member in model.front_:
        yield f"{'*' if member == best else ' '} {member.size:>4}  {member.error:>9.3g}  {member}"
    yield from ("", *model.summary().splitlines())
    if notation != "text":
        yield from ("", *(best.latex() if notation == "latex" else best.python()).splitlines())
