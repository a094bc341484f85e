"""The time and the size of the whole command `feedfwd report` on 100,000 rows, for each family."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import arguments, timed

from feedfwd.estimators.loading import FAMILIES, estimator_class


def table(rows):
    """Friedman's first function on ten numbers, with two categories and some gaps."""
    random = np.random.default_rng(0)
    x = random.random((10, rows))
    frame = pd.DataFrame(x.T, columns=[f"x{i}" for i in range(10)])
    frame["x9"] = frame["x9"].mask(random.random(rows) < 0.05)
    frame["site"], frame["batch"] = (
        random.choice(list(levels), rows) for levels in ("NESW", "ABCDEFGH")
    )
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    y += 2 * (frame["site"] == "N") + random.normal(size=rows)
    return frame.assign(y=y, grade=pd.qcut(y, 4, ["poor", "fair", "good", "best"])).round(5)


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--classify", action="store_true", help="where the family can")
    options = parser.parse_args()
    frame = table(options.rows)
    warnings.simplefilter("ignore")  # a fit this short is poor, but has the usual size
    with tempfile.TemporaryDirectory() as folder:
        data, saved, page = (Path(folder, name) for name in ("t.csv", "m.ffwd", "r.html"))
        frame.to_csv(data, index=False)
        for family in options.families:
            regressor, classifier = FAMILIES[family]
            classifies = regressor is None or bool(options.classify and classifier)
            model = estimator_class(family, classifies=classifies)(time_limit=2, random_state=0)
            train = frame[:10_000]
            model.fit(train.drop(columns=["y", "grade"]), train["grade" if classifies else "y"])
            model.save(saved)
            command = [sys.executable, "-m", "feedfwd", "report", saved, data, "--output", page]
            _, seconds = timed(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
            print(f"{type(model).__name__:22} {seconds:4.1f} s  {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
