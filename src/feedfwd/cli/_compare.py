"""`feedfwd compare`: a table in, the families' scores out."""

import math
import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from feedfwd.cli._fit import Family
from feedfwd.cli._outputs import check_output
from feedfwd.cli._progress import deferred_interrupt, progress_bar
from feedfwd.cli._reading import ReadOptions, say
from feedfwd.cli._training import ColumnOptions, TablePath, read_training_rows
from feedfwd.cli._workers import WorkerOptions, use_workers


def compare(
    table: TablePath,
    /,
    *,
    columns: ColumnOptions,
    time_limit: float = 60.0,
    model: Annotated[tuple[Family, ...], Parameter(negative=(), show_default=False)] = (),
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    seed: int = 0,
    workers: WorkerOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Find the network that suits a table, beside a linear model and boosted trees.

    Every family that applies is scored on the same held-out rows.

    Parameters
    ----------
    table
        A CSV, TSV, text, Excel or Parquet file, or - for standard input.
    time_limit
        The most seconds for the whole command.
    model
        A family to run. Repeat for more; by default all.
    output
        Train the best network on all rows, and save it as this model file.
    seed
        The seed of the fits and of the splits.
    """
    start = time.monotonic()
    if not 0 < time_limit < math.inf:
        raise ValueError(f"the time limit must be a positive number, got {time_limit}")
    if output is not None:
        check_output(output, [table])
    with use_workers(workers):
        rows = read_training_rows(table, columns, reading)

        from feedfwd.comparison import run

        with deferred_interrupt() as interrupted, progress_bar("Fits", interrupted) as callback:
            found = run.compare(
                rows.X,
                rows.y,
                # Starting and reading count, but may not leave nothing for the fits.
                time_limit=max(time_limit - (time.monotonic() - start), time_limit / 4),
                families=model or None,
                task="classification" if rows.classifies else "regression",
                sample_weight=rows.weights,
                groups=rows.groups,
                times=rows.times,
                refit=output is not None,
                random_state=seed,
                callback=callback,
            )
    for line in str(found).splitlines():
        say(line, sys.stdout)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if output is not None:
        found.save(output)
        say(f"Saved {output}: {found.best_family}, {found.best_model_note}", sys.stdout)
