"""Time, peak memory and error of `feedfwd fit` and `predict` on a table larger than memory allows.

The table has 20 columns and is sorted by its target, which is the hardest order for a stream.
Each step runs in a process of its own. The files are kept in `--folder`, for the next run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from _common import arguments

COLUMNS = 20
TEST_ROWS = 200_000
CLASSES = 4
STEPS = ("fit", "predict", "memory", "workers")
FEEDFWD = [sys.executable, "-m", "feedfwd"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]


def write_table(path, n_rows, classifies, seed):
    """Rows are drawn again for each range of the target, so that sorting takes no memory."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    def chunks():
        random = np.random.default_rng(seed)
        for start in range(0, n_rows, 500_000):
            x = random.normal(size=(COLUMNS, min(500_000, n_rows - start))).round(4)
            y = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + np.abs(x[4] - x[5]) + (x[6] > 0.5)
            y += 0.5 * x[7:13].sum(0) + 0.5 * random.normal(size=len(y))
            yield x, y.round(4), np.digitize(y, [0, 1.5, 3])

    def pieces():
        for label in range(CLASSES):
            for x, y, labels in chunks():
                chosen = labels == label
                columns = {f"x{i}": column[chosen] for i, column in enumerate(x)}
                yield pa.table(columns | {"y": (labels if classifies else y)[chosen]})

    schema = next(pieces()).schema
    kind = pyarrow.parquet.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with kind(path, schema) as writer:
        for piece in pieces():
            writer.write_table(piece)


def fit_in_memory(table, family, classifies, output):
    import feedfwd as ff
    from feedfwd.estimators.loading import estimator_class

    X = ff.read_table(table)
    y = X.pop("y")
    estimator_class(family, classifies=classifies)(random_state=0).fit(X, y).save(output)


def print_error(path, test):
    """RMSE; for classes the root of the Brier score, or without probabilities the error rate."""
    from _common import Split

    import feedfwd as ff

    model, X = ff.load(path), ff.read_table(test)
    y, classifies = X.pop("y"), hasattr(model, "classes_")
    if classifies and not hasattr(model, "predict_proba"):
        print(f"  error rate {1 - model.score(X, y):.5f}")
    else:
        print(f"  error {Split('', classifies, X, y, X, y).error(model):.5f}")


def call(function, *args):
    """The command that calls a function of this file."""
    program = f"from pathlib import *; import scale; scale.{function.__name__}(*{args!r})"
    return [sys.executable, "-c", program]


def measure(label, command):
    start = time.perf_counter()
    process = subprocess.Popen(map(str, command), cwd=Path(__file__).parent)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    if label:
        seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
        print(f"{label}: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--folder", type=Path, default=Path("build/scale"))
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--model", choices=["mlp", "perceptron"], default="mlp")
    parser.add_argument("--classify", action="store_true", help="always so for the perceptron")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--steps", choices=STEPS, nargs="+", default=STEPS[:3])
    parser.add_argument("--score", action="store_true", help="also run the command's second fit")
    args = parser.parse_args()
    classifies = args.classify or args.model == "perceptron"
    (folder := args.folder.resolve()).mkdir(parents=True, exist_ok=True)

    def table_of(n_rows, seed):
        path = folder / f"{'classes' if classifies else 'values'}-{n_rows}-{seed}.{args.format}"
        if not path.exists():
            measure("", call(write_table, path, n_rows, classifies, seed))
        return path

    test = table_of(TEST_ROWS, 1)
    for n_rows in args.rows:
        table = table_of(n_rows, 0)
        for step in args.steps:
            model = folder / f"{table.stem}-{args.model}-{step.replace('predict', 'fit')}.ffwd"
            fit = ["fit", table, "-t", "y", "--model", args.model, "-o", model]
            fit.append("--score" if args.score else "--no-score")
            commands = {
                "fit": [*FEEDFWD, *fit],
                "predict": [*FEEDFWD, "predict", model, table, "-o", folder / "predictions.csv"],
                "memory": call(fit_in_memory, table, args.model, classifies, model),
                "workers": [*TORCHRUN, "-m", "feedfwd", *fit],
            }
            measure(f"{n_rows:,} rows, {step}", commands[step])
            if step != "predict":
                measure("", call(print_error, model, test))


if __name__ == "__main__":
    main()
