"""How many known formulas come back from 2,000 rows, beside Operon.

    python benchmarks/formulas.py --data DIR --set feynman --noise 0.01 --results results.jsonl

A formula is recovered if it has at most `2 * (the truth's nodes) + 4` SymPy nodes and, on fresh
clean rows, its RMSE is at most `max(noise, 0.001) * RMS(y)` as returned, and under 1e-9 of the
target's standard deviation once its decimal constants are refitted there.

Each result is appended to the results file, and a rerun skips those that it finds there.
"""

import json
import time
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import formulas_laws
import numpy as np
import pandas as pd
import sympy
from _common import arguments
from scipy.optimize import least_squares

import feedfwd as ff
from feedfwd.solvers import _monitor

ROWS = 2000


@dataclass(frozen=True)
class Case:
    name: str
    formula: str
    ranges: dict[str, str]

    @property
    def symbols(self):
        return [sympy.Symbol(name) for name in self.ranges]

    @property
    def truth(self):
        return self.parse(self.formula)

    def parse(self, text):
        return sympy.sympify(text, locals=dict(zip(self.ranges, self.symbols, strict=True)))

    def rows(self, rng):
        X = pd.DataFrame({name: draw(span, rng) for name, span in self.ranges.items()})
        return X, sympy.lambdify(self.symbols, self.truth, dummify=True)(*X.to_numpy().T)


def draw(span, rng):
    if "~" in span:
        return np.exp(rng.uniform(*np.log([float(end) for end in span.split("~")]), ROWS))
    return rng.uniform(*map(float, span.split(":")), ROWS)


def cases(name, data):
    if name in ("tuning", "held_out"):
        laws = getattr(formulas_laws, name.upper()).items()
        return [Case(n, f, dict(part.split("=") for part in r.split())) for n, (f, r) in laws]
    return [
        Case(row.id, row.formula, dict(zip(row.variables.split(), row.ranges.split(), strict=True)))
        for row in pd.read_csv(data / f"{name}.csv").itertuples()
    ]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def count_nodes(expression):
    return sum(1 for _ in sympy.preorder_traversal(expression))


@np.errstate(all="ignore")
def is_recovered(found, case, noise, X, y):
    if count_nodes(found) > 2 * count_nodes(case.truth) + 4:
        return False
    decimals = sorted(found.atoms(sympy.Float))
    unknowns = [sympy.Dummy() for _ in decimals]
    template = found.xreplace(dict(zip(decimals, unknowns, strict=True)))
    function = sympy.lambdify([*case.symbols, *unknowns], template, dummify=True)
    columns, start = X.to_numpy().T, np.array(decimals, dtype=float)

    def errors(factors):
        return (function(*columns, *(start * factors)) - y) / y.std()

    factors = np.ones(len(decimals))
    if not rms(errors(factors)) * y.std() <= max(noise, 0.001) * rms(y):
        return False
    if decimals:
        factors = least_squares(errors, factors, method="lm", xtol=1e-15, ftol=1e-15, gtol=1e-15).x
    return rms(errors(factors)) < 1e-9


def ours(case, X, y, options):
    """The returned formula, then any others on the front."""
    model = ff.FormulaRegressor(time_limit=options.time_limit, random_state=options.seed).fit(X, y)
    return lambda: [model.formula_, *(member.expression for member in model.front_)]


def operon(case, X, y, options):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,square,sqrt,exp,log,sin,cos,tanh,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        max_length=30,
        generations=10**6,
        max_evaluations=10**12,
        max_time=round(options.time_limit),
        model_selection_criterion="minimum_description_length",
        uncertainty=[max(options.noise, 1e-5) * rms(y)],
        n_threads=options.threads,
        random_state=options.seed,
    ).fit(np.asfortranarray(X), y)
    trees = [model.model_, *(member["tree"] for member in model.pareto_front_)]
    return lambda: [case.parse(model.get_model_string(t, 9, list(X.columns))) for t in trees]


def run(case, options):
    rng = np.random.default_rng([options.seed, zlib.crc32(case.name.encode())])
    X, y = case.rows(rng)
    noisy = y + options.noise * rms(y) * rng.standard_normal(ROWS)
    wall, cpu = time.perf_counter(), time.process_time()
    formulas = {"feedfwd": ours, "operon": operon}[options.method](case, X, noisy, options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    found, fresh = formulas(), case.rows(rng)
    return {
        "recovered": is_recovered(found[0], case, options.noise, *fresh),
        "on_front": any(is_recovered(member, case, options.noise, *fresh) for member in found),
        "seconds": round(cpu if options.cpu_clock else wall, 2),
        "cpu_seconds": round(cpu, 2),
        "formula": str(found[0]),
    }


def main():
    parser = arguments(__doc__.splitlines()[0], needs_data=False)
    add = parser.add_argument
    add("--set", choices=["feynman", "strogatz", "tuning", "held_out"], default="feynman")
    add("--method", choices=["feedfwd", "operon"], default="feedfwd")
    add("--noise", type=float, default=0.0, help="as a share of the target's RMS")
    add("--time-limit", type=float, default=30.0)
    add("--every", type=int, default=1, help="run only every so-manyth formula")
    add("--only", nargs="+", help="run only these formulas")
    add("--seed", type=int, default=0)
    add("--threads", type=int, default=2, help="for Operon")
    add("--cpu-clock", action="store_true", help="count our limit in CPU time, on a busy machine")
    add("--results", type=Path, help="a file of JSON lines to resume from and append to")
    options = parser.parse_args()
    if options.data is None and options.set in ("feynman", "strogatz"):
        parser.error(f"--set {options.set} needs --data")
    warnings.simplefilter("ignore")
    if options.method == "feedfwd":  # compile the kernels
        ff.FormulaRegressor(max_iter=2).fit(
            *np.split(np.random.default_rng(0).random((50, 3)), [2], 1)
        )
    if options.cpu_clock:
        _monitor.time = SimpleNamespace(monotonic=time.process_time)

    settings = {name: getattr(options, name) for name in ("method", "noise", "time_limit", "seed")}
    lines = options.results.read_text() if options.results and options.results.exists() else ""
    earlier = [json.loads(line) for line in lines.splitlines()]
    known = {entry["name"]: entry for entry in earlier if settings.items() <= entry.items()}
    results = []
    for case in cases(options.set, options.data)[:: options.every]:
        if options.only and case.name not in options.only:
            continue
        entry = known.get(case.name) or {"name": case.name, **settings, **run(case, options)}
        if options.results and case.name not in known:
            with options.results.open("a") as file:
                print(json.dumps(entry), file=file)
        results.append(entry)
        mark = "yes" if entry["recovered"] else "NO"
        print(f"{case.name:18} {mark:3} {entry['seconds']:5.1f} s  {entry['formula'][:150]}")

    table = pd.DataFrame(results)
    print(
        f"{options.method}, {options.set}, noise {options.noise}: recovered "
        f"{table.recovered.sum()} of {len(table)} ({table.on_front.sum()} on the front); median "
        f"{table.seconds[table.recovered].median():.2f} s when recovered; longest "
        f"{table.seconds.max():.1f} s; {table.cpu_seconds.sum():.0f} CPU seconds in all"
    )


if __name__ == "__main__":
    main()
