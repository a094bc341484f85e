"""Times every family's fit, predict, save, load and export, through each interface, beside a peer.

    pip install inkan pyoperon skl2onnx
    python benchmarks/paths.py --results paths.csv
    python benchmarks/paths.py --family kan rbf --rows 100 --interface estimator

Each result is appended to the results file, and a rerun skips those that it finds there.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import tempfile
import warnings
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import _paths_peers as peers
import _paths_sides as sides
import pandas as pd
from _common import timed

COLUMNS = {"narrow": 5, "wide": 50}
SIDES = {
    "module": (sides.OurModule, sides.PeerModule),
    "estimator": (sides.OurEstimator, sides.PeerEstimator),
    "command": (sides.OurCommand, sides.PeerCommand),
}
OPERATIONS = ("fit", "predict", "save", "load", "export", "first_fit")
# Quick operations are repeated for this many seconds, and their median is taken.
_REPEAT_FOR = 0.1
_MOST_ROWS_WITHOUT_LIMIT = 10_000


class Cell(NamedTuple):
    family: str
    rows: int
    shape: str
    interface: str
    operation: str
    seed: int

    def exists(self):
        if self.interface == "command":  # which saves and loads within its other operations
            return self.operation not in ("save", "load")
        is_formula_module = (self.family, self.interface) == ("formula", "module")
        return self.operation != "first_fit" and not is_formula_module

    def peer(self):
        """The peer's name, or None if it has no such operation."""
        if self.interface == "module":
            fits_by_rule = (self.family, self.operation) == ("perceptron", "fit")
            return "inkan" if self.family == "kan" else "scikit-learn" if fits_by_rule else "torch"
        if self.operation == "export":
            return "skl2onnx" if peers.can_export(self.family) else None
        return None if self.operation == "first_fit" else peers.name(self.family, self.rows)

    def time_limit(self, options):
        """Both sides' limit, for fits that would take minutes."""
        is_long = self.rows > _MOST_ROWS_WITHOUT_LIMIT or self.family == "formula"
        return options.time_limit if is_long and self.interface != "module" else None


# These run in a worker process, which keeps a table and its fitted models between operations.


@lru_cache(maxsize=1)
def _table(family, rows, shape, seed, folder):
    folder = tempfile.mkdtemp(dir=folder)
    return sides.Table(family, rows, COLUMNS[shape], seed, folder), {}


def _side(cell, kind, options):
    table, made = _table(cell.family, cell.rows, cell.shape, cell.seed, options.folder)
    if kind not in made:
        made[kind] = kind(table, cell.time_limit(options))
        made[kind].cap = options.cap
    return made[kind]


@lru_cache
def _warm_up(kind, family, rows, shape, folder):
    """Import and compile whatever a fit needs."""
    table = sides.Table(family, rows, COLUMNS[shape], 0, folder)
    kind(table, 1.0 if family == "formula" else None).fit()


def prepare(cell, kind, options):
    warnings.simplefilter("ignore")
    if cell.interface != "command":
        _warm_up(kind, cell.family, min(cell.rows, 400), cell.shape, options.folder)
    _side(cell, kind, options).prepare(cell.operation)


def measure(cell, kind, options):
    """The median seconds of a cell's operation, and the error if it is a fit."""
    side = _side(cell, kind, options)
    operation = getattr(side, cell.operation)
    if cell.interface != "command" and cell.operation != "fit" and cell.rows <= 10_000:
        operation()  # a first call may import or compile
    times = []
    while len(times) < options.repeats or sum(times) < _REPEAT_FOR:
        times.append(timed(operation)[1])
    return statistics.median(times), side.error() if cell.operation == "fit" else None


class Worker:
    """A process for the measurements, which is replaced when one passes the cap."""

    def __init__(self, options):
        self._options, self._pool, self._unfitted = options, None, set()

    def result(self, cell, kind):
        """The seconds, or why there are none, and the error."""
        model = cell.family, cell.rows, cell.shape, kind
        if model in self._unfitted:
            return "no model", None
        cap = self._options.cap * self._options.repeats
        if self._call(prepare, cell, kind, 3 * cap) is TimeoutError:
            self._unfitted.add(model)
            return "no model", None
        # A command is ended by the worker itself, which must outlive it.
        result = self._call(measure, cell, kind, cap + 5 * (cell.interface == "command"))
        if result is not TimeoutError:
            return result
        if cell.operation == "fit":
            self._unfitted.add(model)
        return f">{self._options.cap:g}", None

    def close(self):
        if self._pool is not None:
            self._pool.terminate()
            self._pool = None

    def _call(self, function, cell, kind, seconds):
        self._pool = self._pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self._pool.apply_async(function, (cell, kind, self._options)).get(seconds)
        except multiprocessing.TimeoutError:
            self.close()
        except subprocess.TimeoutExpired:
            pass
        return TimeoutError


def record(cell, worker, options):
    ours, theirs = SIDES[cell.interface]
    seconds, error = worker.result(cell, ours)
    peer_seconds, peer_error = worker.result(cell, theirs) if cell.peer() else (None, None)
    floor = None
    if (cell.interface, cell.operation, cell.rows) == ("command", "predict", 100):
        floor, _ = worker.result(cell._replace(operation="start"), sides.Imports)
    return cell._asdict() | {
        "time_limit": cell.time_limit(options),
        "seconds": seconds,
        "error": error,
        "peer": cell.peer(),
        "peer_seconds": peer_seconds,
        "peer_error": peer_error,
        "import_seconds": floor,
    }


def describe(result):
    def figure(seconds, error):
        text = seconds if isinstance(seconds, str) else f"{seconds:.3g}"
        return f"{text} s" * (text != "no model") or text, pd.notna(error) and f"error {error:.3f}"

    parts = list(figure(result["seconds"], result["error"]))
    if pd.notna(result["peer"]):
        parts += [f"| {result['peer']}", *figure(result["peer_seconds"], result["peer_error"])]
    if pd.notna(result["import_seconds"]):
        parts.append(f"| imports {result['import_seconds']:.3g} s")
    cell = "{family:10} {rows:>9,} {shape:6} {interface:9} {operation:9}".format(**result)
    return " ".join([cell, *filter(None, parts)])


def print_gaps(results, count=12):
    """Where we are furthest behind. A peer's fit with a tenth more error than ours is no rival."""

    def lower_bound(column):
        return pd.to_numeric(results[column].astype(str).str.lstrip(">"), errors="coerce")

    ours, theirs = lower_bound("seconds"), lower_bound("peer_seconds")
    errors, peer_errors = (pd.to_numeric(results[name]) for name in ("error", "peer_error"))
    rivals = ~(peer_errors > 1.1 * errors)
    rankings = {
        "Most seconds behind": (ours - theirs)[rivals & (ours > theirs)],
        "Most times as slow": (ours / theirs)[rivals & (ours > theirs)],
        "Most times the error": (errors / peer_errors)[errors > 1.1 * peer_errors],
    }
    for title, gaps in rankings.items():
        print(f"\n{title}")
        for index, gap in gaps.nlargest(count).items():
            print(f"{gap:8.3g}  {describe(results.loc[index])}")


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--family", nargs="+", choices=sides.ESTIMATORS, default=list(sides.ESTIMATORS))
    add("--rows", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    add("--shape", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    add("--interface", nargs="+", choices=SIDES, default=list(SIDES))
    add("--operation", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    add("--seed", type=int, default=0, help="of the tables' rows and laws")
    add("--cap", type=float, default=60, help="seconds after which an operation is given up")
    add("--time-limit", type=float, default=5, help="for formulas, and fits on over 10,000 rows")
    add("--repeats", type=int, default=1, help="the fewest runs of each operation")
    add("--results", type=Path, help="a CSV file to resume from and append to")
    return parser.parse_args()


def main():
    options = parse()
    path = options.results
    results = pd.read_csv(path).to_dict("records") if path and path.exists() else []
    done = {Cell(*(result[name] for name in Cell._fields)) for result in results}
    axes = options.family, options.rows, options.shape, options.interface, options.operation
    cells = [Cell(*values, options.seed) for values in product(*axes)]
    worker = Worker(options)
    with tempfile.TemporaryDirectory() as options.folder:
        try:
            for cell in (cell for cell in cells if cell.exists() and cell not in done):
                results.append(record(cell, worker, options))
                print(describe(results[-1]), flush=True)
                if path:
                    row = pd.DataFrame(results[-1:])
                    row.to_csv(path, mode="a", header=not path.exists(), index=False)
        finally:
            worker.close()
    if results:
        print_gaps(pd.DataFrame(results))


if __name__ == "__main__":
    main()
