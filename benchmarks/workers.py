"""What two workers gain in the formula search and in `compare`, and that they agree with one."""

import warnings
from contextlib import contextmanager

import formulas
import joblib
import numpy as np
import pandas as pd
from _common import arguments, timed

import feedfwd as ff


@contextmanager
def workers(kind):
    if kind != "dask":
        with joblib.parallel_config(n_jobs=1 if kind == "one" else 2):
            yield
        return
    from distributed import Client

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, **options), joblib.parallel_config(backend="dask"):
        yield


def search(options):
    """Each equation's rounds and error. The first search includes the workers' start."""
    cases = {case.name: case for case in formulas.cases("feynman", options.data)}
    for name in options.equations:
        X, y = cases[name].rows(np.random.default_rng(0))
        model = ff.FormulaRegressor(max_iter=options.rounds, time_limit=None, random_state=0)
        _, seconds = timed(model.fit, X, y)
        print(f"  {name:10} {seconds:5.1f} s {model.n_iter_:4} rounds  RMSE {model.best_.error!r}")


def comparison(options):
    table = pd.read_csv(options.data / "tabular" / f"{options.table}.csv.gz")
    X, y = table.drop(columns="target"), table["target"]
    found, seconds = timed(ff.compare, X, y, time_limit=options.time_limit)
    errors = found.table.iloc[:, 0].sort_index()
    print(f"  {seconds:5.1f} s ", *(f"{name} {error:.5g} " for name, error in errors.items()))
    print(f"  {found.design} {found.table['cut_short'].sum()} families were cut short.")


def main():
    parser = arguments(__doc__)
    add, kinds = parser.add_argument, ["one", "processes", "dask"]
    add("job", choices=["formulas", "compare"])
    add("--workers", nargs="+", choices=kinds, default=kinds)
    add("--equations", nargs="+", default=["test_3", "test_10"], help="of the Feynman set")
    add("--rounds", type=int, default=80, help="the most for each equation")
    add("--table", default="vehicle")
    add("--time-limit", type=float, help="for compare; by default none")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in options.workers:
        print(kind)
        with workers(kind):
            {"formulas": search, "compare": comparison}[options.job](options)


if __name__ == "__main__":
    main()
