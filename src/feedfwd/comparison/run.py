"""`compare`: which network suits this table?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from feedfwd.comparison.baselines import Line, Trees
from feedfwd.comparison.ranking import BASELINES, Comparison, tabulate
from feedfwd.comparison.rows import SplitRows, Task
from feedfwd.comparison.schedule import CLAIMS, OutOfTime, Schedule
from feedfwd.comparison.trial import Result, SharedRows, Trial
from feedfwd.estimators import _options as options
from feedfwd.estimators.base import Estimator
from feedfwd.estimators.loading import FAMILIES, estimator_class
from feedfwd.solvers import Callback
from feedfwd.workers.channel import WorkerError
from feedfwd.workers.dispatch import Workers

# With less time than this for a split, hardly any fit would finish: better to have fewer splits.
_SECONDS_A_SPLIT = 10


def compare(
    X: Any,
    y: Any,
    *,
    time_limit: float | None = 60.0,
    families: Sequence[str] | Mapping[str, Estimator] | None = None,
    task: Task | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    refit: bool = True,
    n_jobs: int | None = None,
    random_state: options.RandomState = 0,
    callback: Callback | None = None,
) -> Comparison:
    """Score every family that applies on the same held-out rows, beside a line and boosted trees.

    Args:
        X: An array, or a pandas or polars DataFrame.
        y: The labels, or one or several numbers for each row.
        time_limit: Seconds for everything, the refit included. With None, every fit runs to its
            own end on all five splits.
        families: The names of those to run, or estimators with your own options, by name.
        task: "classification" or "regression", if the guess from `y` is wrong.
        sample_weight: Each row's weight in the fits and in the scores.
        groups: Hold out whole groups. A value for each row, or a column of `X` to take out of it.
        times: Hold out the latest rows. A value for each row, or a column of `X`.
        refit: Keep time to train the best network on all rows.
        n_jobs: How many fits to run at once; -1 is one for each core. None is one, or what
            `joblib.parallel_config` says, such as a whole Dask cluster.
        random_state: Seeds the splits and the fits.
        callback: Told the number of fits so far. Returning True ends the run with what it has.

    Raises:
        WorkerError: If a worker dies.

    Examples:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
        >>> found = compare(X, X[:, 0] * X[:, 1], families=["rbf"])
        >>> found.verdict
        'The best is rbf, clearly.'
        >>> found.best_model.predict([[1.0, -1.0]]).round(2).tolist()
        [-1.0]
    """
    options.check_positive("time_limit", time_limit)
    with Workers(n_jobs, name="feedfwd-compare") as workers:
        schedule, seed = Schedule(workers, time_limit, callback), _seed(random_state)
        rows = SplitRows(
            X, y, task=task, sample_weight=sample_weight, groups=groups, times=times, seed=seed
        )
        estimators, problems = _entrants(families, rows, seed)
        n_wanted = int(min(rows.splits_wanted, max((time_limit or 1e9) // _SECONDS_A_SPLIT, 1)))
        # The refit gets about what the hungriest family gets on one split.
        reserve = 1 / (n_wanted + 3) if refit else 0.0
        workers.start(SharedRows(rows.sample, rows.splits))
        results = schedule.run_splits(
            estimators, len(rows.splits), n_wanted=n_wanted, reserve=reserve
        )
        failures = schedule.failures
        if len(failures) == len(estimators):
            raise failures["trees"]
        for name in estimators:
            if name not in results:
                problems[name] = _failure(failures[name]) if name in failures else "ran out of time"

        n_splits = max(map(len, results.values()), default=0)
        table = tabulate(results, problems, rows.scored(n_splits), classifies=rows.classifies)
        best = next(
            (name for name in table.index if name in results and name not in BASELINES), None
        )
        if best is None:
            return Comparison(table, rows.describe(n_splits), None, None, "")
        final, why = results[best][0], ""
        if refit:
            trial = Trial(estimators[best], None, schedule.seconds_left())
            final, why = _refit(schedule, best, trial, final)
        size = len(rows.sample.targets)
        part = "all" if final.n_rows == size else f"{final.n_rows:,} of the"
        note = f"trained on {part} {size:,} rows{why}"
        return Comparison(table, rows.describe(n_splits), best, final.model, note)


def _seed(random_state: options.RandomState) -> int:
    """A seed that is given stays as it is, so that `fit` with the same one repeats the refit."""
    if isinstance(random_state, int) and 0 <= random_state < 2**32:
        return random_state
    return int(np.random.default_rng(random_state).integers(2**32))


def _entrants(
    families: Sequence[str] | Mapping[str, Estimator] | None, rows: SplitRows, seed: int
) -> tuple[dict[str, Any], dict[str, str]]:
    """The estimators in their order of running, and why any other family does not apply."""
    if families is None:
        families = [name for name, kinds in FAMILIES.items() if kinds[rows.classifies]]
    if not isinstance(families, Mapping):
        names = [families] if isinstance(families, str) else list(families)
        if unknown := [name for name in names if name not in FAMILIES]:
            raise ValueError(f"families must be among {list(FAMILIES)}, got {unknown[0]!r}")
        names.sort(key=list(CLAIMS).index)
        families = {name: estimator_class(name, classifies=rows.classifies)() for name in names}
    entrants: dict[str, Any] = {
        "linear": Line(classifies=rows.classifies),
        "trees": Trees(classifies=rows.classifies, random_state=seed),
    }
    problems = {}
    for name, estimator in families.items():
        if name in BASELINES:
            raise ValueError(f"an estimator's name must not be a baseline's, got {name!r}")
        if not isinstance(estimator, Estimator) or is_classifier(estimator) != rows.classifies:
            kind = "classifier" if rows.classifies else "regressor"
            raise ValueError(f"{name!r} must be a feedfwd {kind}, got {estimator!r}")
        if rows.sample.targets.shape[1] > 1 and not get_tags(estimator).target_tags.multi_output:
            problems[name] = "does not apply to several targets"
        else:
            own_seed = seed if estimator.random_state is None else estimator.random_state
            entrants[name] = clone(estimator).set_params(random_state=own_seed)
    return entrants, problems


def _refit(schedule: Schedule, name: str, trial: Trial, scored: Result) -> tuple[Result, str]:
    """The fit to all rows, unless the model that was `scored` is the safer one; and a remark."""
    if trial.seconds - schedule.lateness(name) < 0.6 * scored.fit_seconds:
        return scored, ", since there was no time to refit it"
    try:
        result = schedule.run(name, trial)
    except OutOfTime:
        return scored, ", since there was no time to refit it"
    except WorkerError:
        raise
    except Exception as error:
        return scored, f", since its refit {_failure(error)}"
    return result, ", until the time limit" if result.is_cut_short else ""


def _failure(error: Exception) -> str:
    message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    return f"failed: {' '.join(message.split())}"
