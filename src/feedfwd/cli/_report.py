"""`feedfwd report`: a model and a table in, one page out."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._reading import ReadOptions, describe, read_for_model, say
from feedfwd.cli._training import TablePath, usable_rows


def report(
    model: Path,
    table: TablePath,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("report.html"),
    target: Annotated[tuple[str, ...], Parameter(alias="-t", negative=(), show_default=False)] = (),
    reading: ReadOptions | None = None,
) -> None:
    """Write a page that shows how well a saved model predicts, and what it learned.

    Parameters
    ----------
    model
        A file written by fit.
    table
        Rows with their targets, best ones that the model has not seen; or - for standard input.
    output
        The HTML file to write.
    target
        The column of true values, if not named as in training. Repeat for more.
    """
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the output must be an .html file, got {output}")
    check_output(output, [model, table])

    from feedfwd.estimators.loading import load
    from feedfwd.report import write
    from feedfwd.tables.reading import naming

    estimator = load(model)
    targets = list(target or estimator.target_encoding_.names)
    read = read_for_model(table, reading, estimator, needed=targets)
    describe(read, sys.stdout)
    # An error about a row then gives its number in the file.
    frame = usable_rows(read.frame.set_axis(read.rows), targets)
    X, y = frame[estimator.encoding_.names], frame[targets]
    with naming(read.name):
        written = write(estimator, X, y, output, source=Path(read.name).name)
    for score in written.scores:
        say(f"{score.name} {score.value}  ({score.remark})", sys.stdout)
    for notice in written.notices:
        say(f"Warning: {notice}", sys.stdout)
    say(f"Wrote {output}", sys.stdout)
