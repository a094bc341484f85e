"""What the benchmarks share: the table protocol, and timing."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Split:
    name: str
    classifies: bool
    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    def error(self, model):
        """RMSE, or for a classifier the root of the Brier score summed over classes."""
        if not self.classifies:
            return float(np.sqrt(np.mean((model.predict(self.X_test) - self.y_test) ** 2)))
        truth = self.y_test.to_numpy()[:, None] == np.asarray(model.classes_)
        squares = ((model.predict_proba(self.X_test) - truth) ** 2).sum(1) + ~truth.any(1)
        return float(np.sqrt(squares.mean()))


def split(name, table, classifies, seed=0):
    """Shuffle; train on three quarters, at most 10,000 rows; test on up to 10,000 after them."""
    order = np.random.RandomState(seed).permutation(len(table))
    n_train = min(3 * len(table) // 4, 10_000)
    X, y = table.drop(columns="target"), table["target"]
    train, test = order[:n_train], order[n_train : n_train + 10_000]
    return Split(name, classifies, X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])


def tables(data, names=None, seed=0):
    """The split of each table in `data/tabular/index.csv`, smallest first."""
    folder = Path(data) / "tabular"
    for entry in pd.read_csv(folder / "index.csv").sort_values("rows").itertuples():
        if not names or entry.name in names:
            table = pd.read_csv(folder / f"{entry.name}.csv.gz")
            yield split(entry.name, table, entry.task != "regression", seed)


def recorded(data, peer):
    """A peer's recorded `error` and `seconds` on the seed-0 splits, indexed by table."""
    peers = pd.read_csv(Path(data) / "tabular" / "peers.csv")
    return peers[peers["peer"] == peer].set_index("table")


def arguments(description, *, needs_data=True):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=needs_data, help="folder of the data sets")
    return parser


def timed(function, *args, **kwargs):
    """The function's result and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def median_seconds(function, repeats=5):
    """The median time of `function()`, after one warm-up call."""
    function()
    return float(np.median([timed(function)[1] for _ in range(repeats)]))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
