"""The quickest usual way to do each family's job without feedfwd.

As a script it is the least that a user would write in place of the command:

    python _paths_peers.py fit TABLE MODEL FAMILY [SECONDS]
    python _paths_peers.py predict MODEL TABLE OUTPUT
    python _paths_peers.py export MODEL OUTPUT

Each peer imports only what it needs, since the script's start-up counts.
"""

import math
import pickle
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np

# SciPy's interpolator is cubic in the rows.
_MOST_INTERPOLATED_ROWS = 2000


def name(family, rows):
    if family == "rbf":
        return "SciPy" if rows <= _MOST_INTERPOLATED_ROWS else "scikit-learn Nystroem"
    return {"kan": "inkan", "formula": "Operon"}.get(family, "scikit-learn")


def fit(family, X, y, time_limit=None):
    """A fitted model with a `predict` method. The tables need no scaling."""
    with warnings.catch_warnings(action="ignore"):
        return _FITS[family](X, y, time_limit)


def save(model, path):
    Path(path).write_bytes(pickle.dumps(model))


def load(path):
    return pickle.loads(Path(path).read_bytes())


def can_export(family):
    return family in ("mlp", "shallow", "perceptron")


def export(model, path):
    from skl2onnx import to_onnx

    row = np.zeros((1, model.n_features_in_), np.float32)
    Path(path).write_bytes(to_onnx(model, row).SerializeToString())


def train_by_adam(module, x, y, *, steps, time_limit=None):
    """The plain torch loop, on batches of 256."""
    import torch

    optimizer = torch.optim.Adam(module.parameters(), 0.01, fused=True)
    generator, deadline = torch.Generator().manual_seed(0), time.monotonic()
    deadline += time_limit or math.inf
    module.train()
    for step in range(steps):
        batch = torch.randint(len(x), (min(len(x), 256),), generator=generator)
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(module(x[batch]), y[batch]).backward()
        optimizer.step()
        if time.monotonic() > deadline:
            break
    module.eval()


def inkan_network(columns, *, compiled):
    import inkan
    import torch

    options = {"grid_range": (-2.0, 2.0), "compile_basis": compiled}
    layers = inkan.KANLayer(columns, 16, **options), inkan.KANLayer(16, 1, **options)
    return torch.nn.Sequential(*layers)


class Inkan:
    """Uncompiled, because compiling takes longer than these fits."""

    def __init__(self, X, y, time_limit):
        import torch

        self.module = inkan_network(X.shape[1], compiled=False)
        x, y = torch.tensor(X).float(), torch.tensor(y).float()[:, None]
        steps = 300 if len(X) < 1000 else 2000
        train_by_adam(self.module, x, y, steps=steps, time_limit=time_limit)

    def predict(self, X):
        import torch

        with torch.inference_mode():
            parts = [self.module(part.float()) for part in torch.tensor(X).split(4096)]
        return torch.cat(parts)[:, 0].numpy()


class Interpolator:
    def __init__(self, X, y):
        from scipy.interpolate import RBFInterpolator

        self.predict = RBFInterpolator(X, y, smoothing=0.1)


def _network(hidden, X, y, time_limit):
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(hidden_layer_sizes=hidden, random_state=0)
    if len(X) < 1000:  # as its guide recommends
        return model.set_params(solver="lbfgs").fit(X, y)
    if time_limit is None:
        return model.set_params(early_stopping=True).fit(X, y)
    # It has no time limit, but takes an interrupt as the end of training.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, time_limit)
    try:
        return model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _rbf(X, y, time_limit):
    if len(X) <= _MOST_INTERPOLATED_ROWS:
        return Interpolator(X, y)
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    features = Nystroem(n_components=300, random_state=0)
    return make_pipeline(features, Ridge(1e-3, copy_X=False)).fit(X, y)


def _perceptron(X, y, time_limit):
    """Averaged, as ours is by default."""
    from sklearn.linear_model import SGDClassifier

    options = {"penalty": None, "learning_rate": "constant", "eta0": 1.0, "average": True}
    return SGDClassifier("perceptron", random_state=0, **options).fit(X, y)


def _formula(X, y, time_limit):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,square,exp,sin,tanh,constant,variable",
        optimizer_iterations=3,
        max_length=30,
        max_time=time_limit and math.ceil(time_limit),
        n_threads=2,
        random_state=0,
    ).fit(X, y)
    del model.individuals_  # the last population, which cannot be pickled
    return model


_FITS = {
    "mlp": lambda *arguments: _network((128, 128), *arguments),
    "shallow": lambda *arguments: _network((32,), *arguments),
    "kan": Inkan,
    "rbf": _rbf,
    "perceptron": _perceptron,
    "formula": _formula,
}


def main(operation, *arguments):
    if operation == "export":
        export(load(arguments[0]), arguments[1])
        return
    import pandas as pd

    if operation == "fit":
        table, path, family, *limit = arguments
        X = pd.read_csv(table)
        y = X.pop("target").to_numpy(copy=True)
        save(fit(family, X.to_numpy(), y, *map(float, limit)), path)
    else:
        path, table, output = arguments
        predictions = load(path).predict(pd.read_csv(table).drop(columns="target").to_numpy())
        pd.DataFrame({"prediction": predictions}).to_csv(output, index=False)


if __name__ == "__main__":
    import _paths_peers  # so that pickled classes belong to this module and not to `__main__`

    _paths_peers.main(*sys.argv[1:])
