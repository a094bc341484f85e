"""Time and memory of `read_table` beside `pandas.read_csv`, on clean CSV files of 20 columns.

Each reading runs in a fresh process, after the imports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from _common import arguments, timed

from feedfwd.tables.reading import read_table

READERS = {"pandas": pd.read_csv, "feedfwd": read_table}
WORDS = pa.array(["north", "south", "east", "west", "not known", "Île-de-France"])


def columns(kind, rows, rng):
    if kind == "full":
        return [rng.normal(size=rows) for _ in range(20)]
    if kind == "short":
        return [rng.normal(50, 20, rows).round(2) for _ in range(20)]
    if kind == "whole":
        return [rng.integers(0, 256, rows) for _ in range(20)]
    return [
        np.arange(rows),
        np.datetime64("2015-01-01") + rng.integers(0, 3000, rows),
        *(pa.array(rng.normal(size=rows).round(4), mask=rng.random(rows) < 0.02) for _ in range(9)),
        *(rng.integers(0, 5000, rows) for _ in range(5)),
        *(WORDS.take(rng.integers(0, len(WORDS), rows)) for _ in range(4)),
    ]


def write(path, kind, rows):
    table = pa.table(columns(kind, rows, np.random.default_rng(0)), [f"x{i}" for i in range(20)])
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def resident_megabytes(field):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def measure(reader, path):
    before = resident_megabytes("VmRSS")
    table, seconds = timed(READERS[reader], path)
    print(json.dumps([len(table), seconds, resident_megabytes("VmHWM") - before]))


def best_of(repeats, reader, path, rows):
    command = [sys.executable, __file__, "--measure", reader, path]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    assert all(count == rows for count, *_ in runs)
    return min(seconds for _, seconds, _ in runs), max(memory for *_, memory in runs)


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--kinds", nargs="+", default=["full", "short", "whole", "mixed"])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--measure", nargs=2, metavar=("READER", "FILE"), help="time one reading")
    args = parser.parse_args()
    if args.measure:
        return measure(*args.measure)
    print("cells       rows  file MB  pandas s  feedfwd s  ratio  pandas MB  feedfwd MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind in args.kinds:
            for rows in args.rows:
                write(path, kind, rows)
                (theirs, their_memory), (ours, our_memory) = (
                    best_of(args.repeats, reader, path, rows) for reader in READERS
                )
                print(
                    f"{kind:5} {rows:10,} {path.stat().st_size / 2**20:8.0f} {theirs:9.2f} "
                    f"{ours:10.2f} {ours / theirs:6.2f} {their_memory:10.0f} {our_memory:11.0f}",
                    flush=True,
                )
    return None


if __name__ == "__main__":
    main()
