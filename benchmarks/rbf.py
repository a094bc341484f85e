"""RBF networks beside SciPy's interpolator and scikit-learn's Gaussian process.

python benchmarks/rbf.py interpolate | process | tables | scale | layer --data DIR
"""

import resource
import warnings

import numpy as np
import pandas as pd
import torch
from _common import Split, arguments, geometric_mean, median_seconds, recorded, tables, timed
from scipy.interpolate import RBFInterpolator
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import feedfwd as ff

PROCESS_ROWS = 2_000


def interpolate(args):
    """Thin-plate interpolation: fit, then predict ten times as many points."""
    rng = np.random.default_rng(args.seed)
    for n, dimensions in [(300, 2), (2_000, 3), (5_000, 2)]:
        X, queries = rng.random((n, dimensions)), rng.random((10 * n, dimensions))
        y = np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1]) + 0.01 * rng.normal(size=n)
        model = ff.RBFRegressor(kernel="thin_plate", centers="all", ridge=0, scale=False)
        cold = timed(model.fit, X, y)[1] + timed(model.predict, queries)[1]
        fit = timed(model.fit, X, y)[1]
        ours, predict = timed(model.predict, queries)
        RBFInterpolator(X[:300], y[:300])(queries[:300])
        peer, peer_fit = timed(RBFInterpolator, X, y)
        theirs, peer_predict = timed(peer, queries)
        print(
            f"{n} points in {dimensions}-D: {fit:.3f} + {predict:.3f} s (first time {cold:.2f}), "
            f"SciPy {peer_fit:.3f} + {peer_predict:.3f} s, "
            f"{(peer_fit + peer_predict) / (fit + predict):.1f} times as fast; "
            f"largest difference {np.abs(ours - theirs).max():.1e}"
        )


def fit_process(split):
    """The Gaussian process with one length for each column."""
    lengths = kernels.RBF(np.ones(split.X_train.shape[1]))
    kernel = kernels.ConstantKernel() * lengths + kernels.WhiteKernel(0.1)
    model = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(split.X_train[:PROCESS_ROWS], split.y_train[:PROCESS_ROWS])


def coverage(model, split):
    """The share of test rows inside their 90% interval."""
    mean, std = model.predict(split.X_test, return_std=True)
    return np.mean(np.abs(mean - split.y_test) <= 1.645 * std)


def process(args):
    """The default regressor against the Gaussian process."""
    gauges = pd.read_csv(args.data / "scattered" / "sic97_rainfall.csv")
    X, y, given = gauges[["x", "y"]], gauges["rainfall"], gauges["train"] == 1
    sic97 = Split("SIC97", False, X[given], y[given], X[~given], y[~given])
    model, cold = timed(ff.RBFRegressor(random_state=0).fit, sic97.X_train, sic97.y_train)
    print(
        f"SIC97: RMSE {sic97.error(model):.2f}, 90% intervals cover "
        f"{coverage(model, sic97):.1%}, first fit {cold:.2f} s"
    )
    fit_process(sic97)
    errors, speeds = [], []
    for split in tables(args.data, args.tables or ["concrete", "airfoil", "kin8nm"], args.seed):
        model, seconds = timed(ff.RBFRegressor(random_state=0).fit, split.X_train, split.y_train)
        peer, peer_seconds = timed(fit_process, split)
        errors.append(split.error(model) / split.error(peer))
        speeds.append(peer_seconds / seconds)
        print(
            f"{split.name}: RMSE {split.error(model):.4g} in {seconds:.2f} s, process "
            f"{split.error(peer):.4g} in {peer_seconds:.2f} s; cover {coverage(model, split):.1%}"
        )
    print(f"error ratio {geometric_mean(errors):.3f}, {geometric_mean(speeds):.1f} times as fast")


def on_tables(args):
    """The default estimators on ordinary tables, beside CatBoost's recorded errors."""
    catboost, ratios = recorded(args.data, "catboost")["error"], []
    for split in tables(args.data, args.tables):
        family = ff.RBFClassifier if split.classifies else ff.RBFRegressor
        model, seconds = timed(family(random_state=0).fit, split.X_train, split.y_train)
        ratios.append(split.error(model) / catboost[split.name])
        if split.classifies:
            sure = model.predict_proba(split.X_test).max(1).mean()
            trust = f"{sure:.1%} sure, {model.score(split.X_test, split.y_test):.1%} right"
        else:
            trust = f"cover {coverage(model, split):.1%}"
        print(
            f"{split.name:20}{ratios[-1]:6.3f} of CatBoost's error{seconds:6.2f} s  "
            f"{model.module_.n_centers:5} {model.module_.kernel:9}{trust}"
        )
    print(f"geometric mean {geometric_mean(ratios):.3f}")


def scale(args):
    """The default regressor in 3-D, on a function with a kink that uses every centre allowed."""
    rng = np.random.default_rng(args.seed)

    def truth(X):
        return np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1]) + np.abs(X[:, 2] - X[:, 0])

    test = rng.random((10_000, 3))
    ff.RBFRegressor(random_state=0).fit(test[:300], truth(test[:300]))
    for n in args.rows:
        X = rng.random((n, 3))
        y = truth(X) + 0.01 * rng.normal(size=n)
        model, seconds = timed(ff.RBFRegressor(random_state=0).fit, X, y)
        error = np.sqrt(np.mean((model.predict(test) - truth(test)) ** 2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kB on Linux
        print(
            f"{n:>9,} rows: {seconds:.1f} s, peak {peak:.2f} GB, RMSE {error:.2g}, "
            f"{model.module_.n_centers} {model.module_.kernel} centres"
        )


def layer(args):
    """`nn.RBF`, forward and backward in float32, beside the usual layer on `torch.cdist`."""
    for batch, inputs, centers in [(200, 1, 20), (1_024, 16, 256), (4_096, 64, 1_024)]:
        rbf, x = ff.nn.RBF(inputs, centers, 1), torch.randn(batch, inputs)

        def usual(rbf=rbf, x=x):
            squares = torch.cdist(x, rbf.centers) ** 2
            responses = torch.exp(-squares / (2 * rbf.log_widths.exp() ** 2))
            rbf.linear(responses).sum().backward()

        ours = median_seconds(lambda rbf=rbf, x=x: rbf(x).sum().backward(), 21)
        theirs = median_seconds(usual, 21)
        print(f"{batch}, {inputs}, {centers}: {ours * 1e3:.2f} ms, cdist {theirs * 1e3:.2f} ms")


if __name__ == "__main__":
    topics = {
        "interpolate": interpolate,
        "process": process,
        "tables": on_tables,
        "scale": scale,
        "layer": layer,
    }
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("topic", choices=topics)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.topic in ("process", "tables") and args.data is None:
        parser.error(f"{args.topic} needs --data")
    topics[args.topic](args)
