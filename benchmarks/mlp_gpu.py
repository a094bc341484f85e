"""The default MLP on a GPU, beside the same recipe run as a plain eager loop."""

from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from _common import arguments, timed
from sklearn.datasets import make_friedman1

import feedfwd as ff
from feedfwd.recipes.mlp import fit_mlp


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    X, y = make_friedman1(rows, n_features=20, noise=0.1, random_state=0)
    X_test, y_test = make_friedman1(10_000, n_features=20, random_state=1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {rows:,} rows of 20 columns")

    warm_up = ff.MLPRegressor(max_iter=10, device="cuda")
    print(f"cold start: {timed(warm_up.fit, X[:5000], y[:5000])[1]:.1f} s")
    seconds = {}
    for name, capture in (("CUDA graph", True), ("eager", False)):
        with patch("feedfwd.estimators.mlp.fit_mlp", partial(fit_mlp, capture=capture)):
            model = ff.MLPRegressor(dropout=0.05, random_state=0, device="cuda")
            _, seconds[name] = timed(model.fit, X, y)
        error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
        print(f"{name}: {seconds[name]:.1f} s, {model.n_iter_} steps, RMSE {error:.4f}")
    print(f"speed-up: {seconds['eager'] / seconds['CUDA graph']:.2f}")


if __name__ == "__main__":
    main()
