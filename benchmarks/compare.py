"""Whether `compare` keeps its time limit on whole tables, and what it finds there."""

import pandas as pd
from _common import arguments, timed

import feedfwd as ff


def main():
    parser = arguments(__doc__)
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--tables", nargs="*", help="by default all")
    parser.add_argument("--verbose", action="store_true", help="print each comparison")
    options = parser.parse_args()
    folder, compare, ratios = options.data / "tabular", ff.compare, []
    for entry in pd.read_csv(folder / "index.csv").sort_values("rows").itertuples():
        if options.tables and entry.name not in options.tables:
            continue
        table = pd.read_csv(folder / f"{entry.name}.csv.gz")
        found, seconds = timed(
            compare,
            table.drop(columns="target"),
            table["target"],
            time_limit=options.time_limit,
            task="regression" if entry.task == "regression" else "classification",
        )
        ratios.append(seconds / options.time_limit)
        problems = found.table["problem"]
        print(
            f"{entry.name:20} {seconds:5.1f} s  first: {found.table.index[0]:10} "
            f"scored {(problems == '').sum()} of {len(problems)}, "
            f"cut short {found.table['cut_short'].sum()}",
            *(f" [{name}: {problem}]" for name, problem in problems.items() if problem),
        )
        if options.verbose:
            print(f"\n{found}\n{found.best_family}: {found.best_model_note}\n")
    print(f"time / limit: {min(ratios):.3f} to {max(ratios):.3f} on {len(ratios)} tables")


if __name__ == "__main__":
    main()
