"""A warm fit of each family, with default options, on different tables of 150 rows."""

import argparse
import warnings

import numpy as np
import pandas as pd
from _common import timed
from sklearn import datasets

import feedfwd as ff

ROWS = 150
FAMILIES = ("MLP", "Shallow", "KAN", "RBF", "Perceptron", "Formula")


def tables(rng):
    """Each table's name, inputs and target. Text or integer targets are labels."""
    for name in ("iris", "breast_cancer", "digits", "diabetes"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        rows = rng.permutation(len(y))[:ROWS]
        yield name, X[rows], y[rows]
    X, noise = rng.uniform(1, 2, (ROWS, 30)), rng.normal(0, 0.1, ROWS)
    a, b, c, d = X.T[:4]
    yield "a b + c", X[:, :3], a * b + c
    yield "a b + c, noisy", X[:, :3], a * b + c + noise
    yield "a sqrt(b^2 + c) / d", X[:, :4], a * np.sqrt(b**2 + c) / d
    yield "30 columns", X, X[:, :10] @ rng.normal(size=10) + np.sin(6 * a) + noise
    frame = pd.DataFrame({"a": a, "b": b, "town": rng.choice(list("pqrstu"), ROWS)})
    y = a * b + frame["town"].isin(["p", "q"]).to_numpy() + noise
    yield "with text", frame, y
    yield "with text, labels", frame, np.where(y > np.median(y), "high", "low")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # that no short formula fits
    for family in options.family:
        seconds = {}
        for name, X, y in tables(np.random.default_rng(options.seed)):
            kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
            if (estimator := getattr(ff, family + kind, None)) is None:
                continue
            if not seconds:  # imports, and numba's kernels
                estimator(random_state=0).fit(X, y)
            seconds[name] = timed(estimator(random_state=0).fit, X, y)[1]
        figures = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items())
        median, slowest = np.median(list(seconds.values())), max(seconds.values())
        print(f"{family}: median {median:.2f} s, slowest {slowest:.2f} s ({figures})")


if __name__ == "__main__":
    main()
