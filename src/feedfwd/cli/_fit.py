"""`feedfwd fit`: a table in, a scored model file out."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output, unused_sibling
from feedfwd.cli._progress import deferred_interrupt
from feedfwd.cli._reading import ReadOptions, counted, say
from feedfwd.cli._scoring import Holdout, describe_score, hold_out
from feedfwd.cli._targets import Task
from feedfwd.cli._torchrun import own_device, process_group, worker_count
from feedfwd.cli._trainer import Trainer
from feedfwd.cli._training import ColumnOptions, TablePath, read_training_table

Family = Literal["mlp", "shallow", "kan", "rbf", "perceptron", "formula"]

_ONLY_TASK: dict[str, Task] = {"perceptron": "classification", "formula": "regression"}
_LEARN_IN_PARTS = ("mlp", "perceptron")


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
    checkpoint_every: float = 10.0,
    reading: ReadOptions | None = None,
) -> None:
    """Train a network on a table, score it and save it.

    The saved model learns from all rows. The score comes from a second fit, on four fifths of them.
    The MLP and the perceptron take a table of any size, and go on where a killed fit left off.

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
    checkpoint_every
        The seconds between two checkpoints, which are kept beside the output; inf for none.
    """
    check_output(output, [table])
    if not checkpoint_every >= 0:
        raise ValueError(f"--checkpoint-every must be zero or more seconds, got {checkpoint_every}")
    _check_shareable(model, table)
    # The system's temporary folder may itself be in memory. /dev/null has no folder to use.
    beside = None if output.exists() and not output.is_file() else output
    with process_group() as group:
        rows = read_training_table(
            table,
            columns,
            reading,
            task=_ONLY_TASK.get(model),
            whole=model not in _LEARN_IN_PARTS,
            folder=beside and beside.parent,
        )
        holdout = hold_out(rows, seed) if score else None
        if holdout and time_limit is not None and time_limit > 0:
            time_limit /= 2
        given = {
            "device": own_device(device),
            "max_parameters": max_parameters,
            "time_limit": time_limit,
            "random_state": seed,
        }
        new_estimator = partial(_estimator, model, rows.classifies, given)

        with deferred_interrupt() as interrupted:
            trainer = Trainer(interrupted, group, beside, checkpoint_every)
            start = time.perf_counter()
            estimator = trainer.fit(new_estimator(), rows.parts, "Training", ".checkpoint")
            _print(_describe_fit(estimator, rows.n_rows, time.perf_counter() - start))
            is_whole = estimator.stop_reason_ != "interrupted"
            path = output if is_whole else unused_sibling(output)
            if trainer.leads:
                estimator.save(path)  # first, so that nothing in the second fit can lose it
            if holdout and is_whole:
                _print(_score(new_estimator(), holdout, trainer))
            elif score and not holdout:
                say("Not scored: there are too few different rows to hold any out", sys.stdout)
        say(f"Saved {path}" if is_whole else f"Saved the best model so far as {path}", sys.stdout)
    if interrupted.is_set():
        raise KeyboardInterrupt
    trainer.delete_checkpoints()


def _check_shareable(model: Family, table: Path) -> None:
    if worker_count() > 1 and model != "mlp":
        raise ValueError(f"only the mlp trains on several workers, got --model {model}")
    if worker_count() > 1 and table == Path("-"):
        raise ValueError("several workers must each read a file, got standard input")


def _estimator(model: Family, classifies: bool, options: dict[str, Any]) -> Any:
    from feedfwd.estimators.loading import estimator_class

    estimator = estimator_class(model, classifies=classifies)()
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - estimator.get_params().keys()):
        raise ValueError(f"the {model} takes no --{unknown[0].replace('_', '-')}")
    return estimator.set_params(**given)


def _score(estimator: Any, holdout: Holdout, trainer: Trainer) -> Iterator[str]:
    try:
        trainer.fit(estimator, holdout.train, "Scoring", ".score.checkpoint")
        if not trainer.interrupted.is_set():
            yield from describe_score(estimator, holdout)
    except ValueError as error:  # a class in one row only, say: the full fit still stands
        yield f"Not scored: {error}"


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


def _print(lines: Iterator[str]) -> None:
    for line in lines:
        say(line, sys.stdout)
