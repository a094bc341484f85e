"""The estimators that the shared tests run on.

A family joins with a file in `estimators/families/` that lists `ESTIMATORS` on tiny budgets, and
may give `EXPECTED_FAILURES`: a reason for each scikit-learn check or shared test that cannot hold.
"""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

_FAMILIES = [
    runpy.run_path(str(path))
    for path in sorted((Path(__file__).parent / "estimators" / "families").glob("*.py"))
]
ESTIMATORS = [estimator for family in _FAMILIES for estimator in family["ESTIMATORS"]]


def expected_failures(estimator):
    family = next(f for f in _FAMILIES if type(estimator) in map(type, f["ESTIMATORS"]))
    return family.get("EXPECTED_FAILURES", {})


def numbers(estimator, rows=200, seed=0):
    """Three columns, and a target that every family can learn."""
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    y = 2 * X[:, 0] - X[:, 1]
    return X, (y > 0).astype(int) if is_classifier(estimator) else y


def mixed_table(estimator, rows=200, seed=0):
    """Numbers with gaps, categories with gaps, truth values and dates, and a target."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.uniform(-1, 1, rows),
            "weight": np.where(random.random(rows) < 0.1, np.nan, random.normal(50, 5, rows)),
            "colour": random.choice(np.array(["red", "green", None]), rows),
            "fresh": random.random(rows) < 0.5,
            "picked": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 9**5, rows), "h"),
        }
    )
    y = 2 * X["size"] + (X["colour"] == "red")
    return X, y.gt(0.3).map({True: "ripe", False: "raw"}) if is_classifier(estimator) else y


def outputs(model, X):
    """The most exact thing that `model` gives: probabilities, scores or values."""
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    return getattr(model, method)(X)
