"""Formulas for real tables, and the formula in a fitted KAN.

python benchmarks/formulas_tables.py --data DIR
"""

import warnings

import numpy as np
import pandas as pd
from _common import arguments, tables, timed
from sklearn.linear_model import LinearRegression

import feedfwd as ff


def through_a_kan(seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (1000, 2)), columns=["x", "y"])
    z = np.exp(np.sin(np.pi * X.x) + X.y**2)
    kan, fitting = timed(ff.KANRegressor(random_state=seed).fit, X, z)
    model, reading = timed(ff.FormulaRegressor.from_kan, kan, X, z)
    print(f"seed {seed}: {model.formula_} ({model.verdict_}), {fitting:.2f} s + {reading:.2f} s")


def main():
    parser = arguments(__doc__.splitlines()[0], needs_data=False)
    parser.add_argument("--tables", nargs="+", default=["airfoil", "concrete", "power_plant"])
    parser.add_argument("--time-limit", type=float, default=30.0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    print("exp(sin(pi x) + y^2): fitting a KAN + reading its formula; the first loads the kernels")
    for seed in range(4):
        through_a_kan(seed)
    for split in tables(options.data, options.tables) if options.data else ():
        model = ff.FormulaRegressor(time_limit=options.time_limit, random_state=0)
        _, seconds = timed(model.fit, split.X_train, split.y_train)
        line = LinearRegression().fit(split.X_train, split.y_train)
        print(f"\n{split.name}: {seconds:.1f} s; a line has test RMSE {split.error(line):.4g}")
        print(model.summary())
        for position, member in enumerate(model.front_):
            error = split.error(model.choose(position))
            mark = "*" if member == model.best_ else " "
            print(f"{mark} size {member.size:2}, test RMSE {error:.4g}: {member}")


if __name__ == "__main__":
    main()
