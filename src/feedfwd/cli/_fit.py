"""`feedfwd fit`: a table in, a scored model file out."""

import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._progress import deferred_interrupt, progress_bar
from feedfwd.cli._reading import ReadOptions, counted, say
from feedfwd.cli._training import ColumnOptions, TablePath, Task, TrainingRows, read_training_rows

if TYPE_CHECKING:
    import numpy as np

Family = Literal["mlp", "shallow", "kan", "rbf", "perceptron", "formula"]

_ONLY_TASK: dict[str, Task] = {"perceptron": "classification", "formula": "regression"}
_SCORE_ONE_IN = 5
_FEWEST_ROWS_TO_SCORE = 20


def fit(
    table: TablePath,
    /,
    *,
    columns: ColumnOptions,
    model: Family = "mlp",
    output: Annotated[Path, Parameter(alias="-o")] = Path("model.ffwd"),
    time_limit: float | None = None,
    max_parameters: int | None = None,
    seed: int = 0,
    device: str | None = None,
    score: bool = True,
    reading: ReadOptions | None = None,
) -> None:
    """Train a network on a table, score it and save it.

    The saved model learns from all rows. The score comes from a second fit, on four fifths of them.

    Parameters
    ----------
    table
        A CSV, TSV, text, Excel or Parquet file, or - for standard input.
    model
        The family of network.
    output
        The model file to write.
    time_limit
        The most seconds to train for, both fits together.
    max_parameters
        The most parameters that the network may have, for a small device.
    seed
        The seed of the fit and of the split.
    device
        Where to train, such as cuda; by default the CPU.
    score
        Whether to run the second fit.
    """
    check_output(output, [table])
    rows = read_training_rows(table, columns, reading, task=_ONLY_TASK.get(model))

    from sklearn.base import clone

    from feedfwd.estimators.loading import estimator_class

    split = next(rows.splits(_SCORE_ONE_IN, seed), None) if score else None
    if len(rows.X) < _FEWEST_ROWS_TO_SCORE:
        split = None
    estimator: Any = estimator_class(model, classifies=rows.classifies)()
    estimator.set_params(random_state=seed)
    for name, value in (("device", device), ("max_parameters", max_parameters)):
        if value is None:
            continue
        if name not in estimator.get_params():
            raise ValueError(f"the {model} takes no --{name.replace('_', '-')}")
        estimator.set_params(**{name: value})
    if time_limit is not None:
        estimator.set_params(time_limit=time_limit / 2 if split and time_limit > 0 else time_limit)

    with deferred_interrupt() as interrupted:
        start = time.perf_counter()
        with progress_bar("Training", interrupted) as callback:
            estimator.fit(rows.X, rows.y, rows.weights, callback=callback)
        _print(_describe_fit(estimator, len(rows.X), time.perf_counter() - start))
        if split and not interrupted.is_set():
            _print(_describe_score(clone(estimator), rows, *split, interrupted))
        elif score and not split:
            say("Not scored: there are too few different rows to hold any out", sys.stdout)
        path = _unused_sibling(output) if interrupted.is_set() else output
        estimator.save(path)
    if path != output:
        say(f"Saved the best model so far as {path}", sys.stdout)
        raise KeyboardInterrupt
    say(f"Saved {path}", sys.stdout)


def _describe_fit(estimator: Any, n_rows: int, seconds: float) -> Iterator[str]:
    from feedfwd.solvers import StopReason

    used = {feature.source for feature in estimator.encoding_.features}
    hashed = getattr(estimator, "hashed_columns_", ())
    for source, name in enumerate(estimator.encoding_.names):
        if source not in used and name not in hashed:
            yield f"  left out {name}: it holds identifiers or free text"
    line = f"Trained {type(estimator).__name__} on {counted(n_rows, 'row')} in {seconds:.1f} s"
    if estimator.stop_reason_ in (StopReason.TIME_LIMIT, StopReason.DIVERGED):
        line += f" (stopped early: {estimator.stop_reason_.replace('_', ' ')})"
    yield line
    if hasattr(estimator, "summary"):
        yield from (f"  {line}" for line in estimator.summary().splitlines())


def _describe_score(
    estimator: Any, rows: TrainingRows, train: "np.ndarray", test: "np.ndarray", interrupted: Event
) -> Iterator[str]:
    from sklearn.dummy import DummyClassifier, DummyRegressor

    from feedfwd.estimators.scores import scores

    def part(positions: "np.ndarray") -> tuple[Any, Any, Any]:
        weights = None if rows.weights is None else rows.weights.iloc[positions]
        return rows.X.iloc[positions], rows.y.iloc[positions], weights

    try:
        with progress_bar("Scoring", interrupted) as callback:
            estimator.fit(*part(train), callback=callback)
        ours = scores(estimator, *part(test))
    except ValueError as error:  # a class in one row only, say: the full fit still stands
        yield f"Not scored: {error}"
        return
    if interrupted.is_set():
        return
    baseline = DummyClassifier() if rows.classifies else DummyRegressor()
    trivial = scores(baseline.fit(*part(train)), *part(test))
    guess = "the commonest class" if rows.classifies else "the mean"
    kind = "latest " if rows.times is not None else ""
    origin = f" of unseen {rows.groups.name} groups" if rows.groups is not None else ""
    yield f"Score on {counted(len(test), f'{kind}held-out row')}{origin}:"
    for name, value in ours.items():
        yield f"  {name} {_rounded(value)}  (always {guess}: {_rounded(trivial[name])})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _unused_sibling(output: Path) -> Path:
    tags = (f"interrupted{number if number > 1 else ''}" for number in count(1))
    paths = (output.with_name(f"{output.stem}.{tag}{output.suffix}") for tag in tags)
    return next(path for path in paths if not path.exists())


def _print(lines: Iterator[str]) -> None:
    for line in lines:
        say(line, sys.stdout)
