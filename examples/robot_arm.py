"""The seven torques that move a robot arm, learned by one network and exported as C.

The data is robot/sarcos_inv_test.csv.gz: positions, speeds and accelerations of the SARCOS arm's
joints, by Vijayakumar and Schaal. There are two tests: the last quarter of the recording, which
the network must reach by extrapolating, and a random quarter, whose rows lie among the training
rows. The C file is compiled with `cc`, and scored too.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _shared import BLUE, ORANGE, finish, options, panels
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import feedfwd as ff


def predict_in_c(source, rows, n_outputs):
    rows, outputs = np.ascontiguousarray(rows, np.float64), np.empty((len(rows), n_outputs))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "model.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        predict = getattr(ctypes.CDLL(library), f"{source.stem}_predict")
        for row, output in zip(rows, outputs, strict=True):
            predict(row.ctypes, output.ctypes)
    return outputs


def errors_by_joint(args, X, X_test, y, y_test):
    """Each model's test MSE over each torque's variance."""
    model = ff.ShallowRegressor(
        args.hidden, solver="backprop", max_iter=args.steps, random_state=args.seed
    ).fit(X, y)
    written = ff.export(model, args.output, precision="float32", X=X_test)
    print(f"Wrote {args.output}: {written.weight_bytes:,} bytes of weights; {written.accuracy}")
    predicted = {
        "network": model.predict(X_test),
        "network in C": predict_in_c(args.output, X_test, y.shape[1]),
        "linear regression": LinearRegression().fit(X, y).predict(X_test),
    }
    return pd.DataFrame(
        {n: ((y_test - p) ** 2).mean() / y_test.var() for n, p in predicted.items()}
    )


def main(arguments=None):
    args = options(__doc__, arguments, data=True, hidden=64, steps=4000, output=Path("arm.c"))
    table = ff.read_table(args.data / "robot" / "sarcos_inv_test.csv.gz")
    y = table.filter(like="torque")
    X = table.drop(columns=y.columns)
    splits = {
        "last quarter": train_test_split(X, y, shuffle=False),
        "random quarter": train_test_split(X, y, random_state=args.seed),
    }
    errors = {name: errors_by_joint(args, *split) for name, split in splits.items()}

    def draw():
        for ax, found in zip(panels(*map(str.capitalize, errors)), errors.values(), strict=True):
            found.iloc[:, 1:].plot.bar(ax=ax, color=[BLUE, ORANGE], ylabel="MSE over variance")
            ax.legend(fontsize=8, frameon=False)
        return ax

    print("Test MSE over variance, the mean of the torques:")
    means = pd.DataFrame({name: found.mean() for name, found in errors.items()})
    return finish(args, means.to_dict("index"), draw)


if __name__ == "__main__":
    main()
