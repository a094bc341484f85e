"""One row through the default MLP's `predict`, and the time to show the command's help."""

import subprocess
import sys
from pathlib import Path

from _common import median_seconds
from sklearn.datasets import make_friedman1
from sklearn.neural_network import MLPRegressor

import feedfwd as ff


def main():
    for columns in (10, 50):
        X, y = make_friedman1(500, n_features=columns, random_state=0)
        models = {
            "MLPRegressor": ff.MLPRegressor(max_iter=5).fit(X, y),
            "MLPClassifier": ff.MLPClassifier(max_iter=5).fit(X, y > y.mean()),
            "scikit-learn's, one layer of 100": MLPRegressor().partial_fit(X, y),
        }
        for name, model in models.items():
            seconds = median_seconds(lambda model=model, row=X[:1]: model.predict(row), 2000)
            print(f"one row of {columns}, {name}: {seconds * 1e6:.0f} us")
    command = [Path(sys.executable).with_name("feedfwd"), "--help"]
    seconds = median_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"feedfwd --help: {seconds:.2f} s")


if __name__ == "__main__":
    main()
