"""The network with one hidden layer: XOR and parity over many seeds, smooth functions beside
scikit-learn's L-BFGS, and with --data real tables beside recorded peers.

    python benchmarks/shallow.py [--data DIR] [--only puzzles smooth tables]
"""

import gc
import itertools
import warnings
from functools import partial

import numpy as np
from _common import arguments, geometric_mean, median_seconds, recorded, tables, timed
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import feedfwd as ff

FUNCTIONS = {
    "sin(6a) + a^2": lambda a: np.sin(6 * a) + a**2,
    "sin(3a) cos(2b)": lambda a, b: np.sin(3 * a) * np.cos(2 * b),
    "exp(sin(pi a) + b^2)": lambda a, b: np.exp(np.sin(np.pi * a) + b**2),
    "exp(-a^2 - b^2) + a c": lambda a, b, c: np.exp(-(a**2) - b**2) + a * c,
    "Friedman 1": lambda a, b, c, d, e: (
        10 * np.sin(np.pi * (a + 1) * (b + 1) / 4) + 5 * c**2 + 5 * d + 2.5 * e
    ),
}


def puzzles(given):
    for bits in (2, 4):
        X = np.array(list(itertools.product([0, 1], repeat=bits)))
        y = X.sum(1) % 2
        models = [ff.ShallowClassifier(hidden=bits, random_state=seed) for seed in range(100)]
        models[0].fit(X, y)
        gc.collect()  # or one fit pays for the sweep that importing torch has made due
        seconds = [timed(model.fit, X, y)[1] for model in models]
        print(
            f"{bits}-bit parity, {bits} units: {sum(m.score(X, y) == 1 for m in models)} of 100 "
            f"solved, {sum(m.n_starts_ == 1 for m in models)} by the first start; "
            f"median {np.median(seconds):.3f} s, slowest {max(seconds):.3f} s"
        )


def smooth(given):
    """Test RMSE over the target's deviation. Rows are standardised for scikit-learn's sake."""
    for (name, function), n_rows in itertools.product(FUNCTIONS.items(), given.rows):
        X = np.random.default_rng(1).uniform(-1, 1, (n_rows + 5000, function.__code__.co_argcount))
        y = function(*X.T)
        X, y = X / X.std(0), (y - y.mean()) / y.std()
        peer = partial(MLPRegressor, hidden_layer_sizes=(20,), solver="lbfgs", random_state=0)
        models = {
            "feedfwd": ff.ShallowRegressor(hidden=20, random_state=0),
            "scikit-learn": peer(),
            "with tanh": peer(activation="tanh"),
        }
        line = f"{name}, {n_rows} rows"
        for label, model in models.items():
            seconds = median_seconds(partial(model.fit, X[:n_rows], y[:n_rows]), 3)
            error = np.sqrt(np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2))
            line += f" | {label} {error:.1e} in {seconds * 1e3:.0f} ms"
        print(line)


def real_tables(given):
    if given.data is None:
        return
    peer, ratios = recorded(given.data, "sklearn_mlp"), []
    for split in tables(given.data, given.tables):
        model = (ff.ShallowClassifier if split.classifies else ff.ShallowRegressor)(random_state=0)
        _, seconds = timed(model.fit, split.X_train, split.y_train)
        ratios.append(
            (split.error(model) / peer.error[split.name], seconds / peer.seconds[split.name])
        )
        print(f"{split.name}: error {ratios[-1][0]:.2f} of scikit-learn's MLP, in {seconds:.2f} s")
    errors, times = map(geometric_mean, zip(*ratios, strict=True))
    print(f"geometric means over {len(ratios)} tables: error {errors:.3f}, time {times:.2f}")


if __name__ == "__main__":
    parts = {"puzzles": puzzles, "smooth": smooth, "tables": real_tables}
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[1000], help="for smooth functions")
    parser.add_argument("--tables", nargs="+", help="names of real tables; by default all")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in given.only:
        parts[part](given)
