"""Each interface of feedfwd and of its peer, behind the same five methods."""

import os
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import _paths_peers as peers
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from sklearn.linear_model import Perceptron
from torch import nn

import feedfwd as ff
from feedfwd.solvers import Rows, gradient_descent, least_squares, perceptron_rule

ESTIMATORS = {
    "mlp": "MLPRegressor",
    "shallow": "ShallowRegressor",
    "kan": "KANRegressor",
    "rbf": "RBFRegressor",
    "perceptron": "PerceptronClassifier",
    "formula": "FormulaRegressor",
}
# Modules get equal work on both sides: so many steps of Adam, centres or epochs.
_STEPS, _CENTERS, _EPOCHS = 300, 100, 5
_TEST_ROWS = 5000


class Table:
    """A noisy law of five columns, whose constants follow the seed. Other columns are idle.

    The perceptron's labels are the sign of a noisy sum of all columns.
    """

    def __init__(self, family, rows, columns, seed, folder):
        rng = np.random.default_rng(seed)
        a, b, c, d = rng.uniform(0.8, 1.6, 4)
        normal = rng.normal(size=columns)
        X = rng.uniform(-1.7, 1.7, (_TEST_ROWS + rows, columns)).round(4)
        noise = rng.normal(0, 0.1, len(X))
        noise[:_TEST_ROWS] = 0
        if family == "perceptron":
            y = (X @ normal / np.linalg.norm(normal) + noise > 0).astype(np.int64)
        else:
            y = np.sin(a * X[:, 0]) + b * X[:, 1] * X[:, 2] / 2 + c * X[:, 3] ** 2 / 2 + d * X[:, 4]
            y = (y - y.mean()) / y.std() + noise
        self.X, self.y = X[_TEST_ROWS:], y[_TEST_ROWS:]
        self._X_test, self._y_test = X[:_TEST_ROWS], y[:_TEST_ROWS]
        self.family, self.folder = family, Path(folder)

    @cached_property
    def csv(self):
        path = self.folder / "table.csv"
        columns = {f"x{i}": column for i, column in enumerate(self.X.T)}
        pyarrow.csv.write_csv(pa.table(columns | {"target": self.y}), path)
        return path

    def error(self, predict):
        """On other rows, without noise: the RMSE, or the share of wrong labels."""
        predicted = np.ravel(predict(self._X_test))
        if self.family == "perceptron":
            return float(np.mean(predicted != self._y_test))
        return float(np.sqrt(np.mean((predicted - self._y_test) ** 2)))


class Side:
    """One way to do a table's job. `fit` sets `model`, and `load` reads what `save` wrote."""

    model = None

    def __init__(self, table, time_limit):
        self.table, self.family, self.time_limit = table, table.family, time_limit
        self.file = table.folder / f"{type(self).__name__}.ffwd"
        self.onnx = self.file.with_suffix(".onnx")

    def prepare(self, operation):
        """Do what `operation` needs and must not be timed with."""
        if operation != "fit" and self.model is None:
            self.fit()
        if operation == "load":
            self.save()

    def predict(self):
        return self.outputs(self.table.X)

    def outputs(self, X):
        return self.model.predict(X)

    def error(self):
        return self.table.error(self.outputs)


class OurEstimator(Side):
    def fit(self):
        limit = {} if self.time_limit is None else {"time_limit": self.time_limit}
        model = getattr(ff, ESTIMATORS[self.family])(random_state=0, **limit)
        self.model = model.fit(self.table.X, self.table.y)

    def save(self):
        self.model.save(self.file)

    def load(self):
        ff.load(self.file)

    def export(self):
        ff.export(self.model, self.onnx)


class PeerEstimator(Side):
    def fit(self):
        self.model = peers.fit(self.family, self.table.X, self.table.y, self.time_limit)

    def save(self):
        peers.save(self.model, self.file)

    def load(self):
        peers.load(self.file)

    def export(self):
        peers.export(self.model, self.onnx)


class _Module(Side):
    """Saving, loading and exporting a module are torch's own, on both sides."""

    def __init__(self, table, time_limit):
        super().__init__(table, time_limit)
        self.x, self.y = torch.tensor(table.X, dtype=torch.float32), torch.tensor(table.y)
        self.y = self.y if self.family == "perceptron" else self.y.float()[:, None]
        self.columns = self.x.shape[1]

    def predict(self):
        return self.outputs(self.x)

    @torch.inference_mode()
    def outputs(self, X):
        parts = torch.as_tensor(X, dtype=torch.float32).split(4096)
        outputs = torch.cat([self.model(part) for part in parts]).numpy()
        return outputs > 0 if self.family == "perceptron" else outputs

    def save(self):
        torch.save(self.model.state_dict(), self.file)

    def load(self):
        self.build().load_state_dict(torch.load(self.file))

    def export(self):
        torch.export.export(self.model, (self.x[:2],))


class OurModule(_Module):
    def build(self):
        match self.family:
            case "mlp":
                return ff.nn.MLP(self.columns, [128, 128], 1)
            case "shallow":
                return ff.nn.MLP(self.columns, [32], 1, activation="tanh", norm=None, dropout=0)
            case "kan":
                return ff.nn.KAN([self.columns, 16, 1], grid_range=(-2, 2))
            case "rbf":
                return ff.nn.RBF(self.columns, _CENTERS, 1)
        return ff.nn.Perceptron(self.columns)

    def fit(self):
        torch.manual_seed(0)
        self.model, rows = self.build(), Rows(self.x, self.y)
        if self.family == "rbf":
            least_squares(self.model, rows, ridge=1e-3)
        elif self.family == "perceptron":
            perceptron_rule(self.model, rows, epochs=_EPOCHS, average=False)
        else:
            options = {"steps": _STEPS, "batch_size": 256, "learning_rate": 0.01}
            gradient_descent(self.model, rows, generator=torch.default_generator, **options)


class PlainRBF(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.centers = nn.Parameter(torch.randn(_CENTERS, columns))
        self.linear = nn.Linear(_CENTERS, 1)

    def features(self, x):
        return torch.cdist(x, self.centers).square().div(-2 * x.shape[1]).exp()

    def forward(self, x):
        return self.linear(self.features(x))

    @torch.no_grad()
    def solve(self, x, y):
        """By normal equations in float64."""
        gram = 1e-3 * torch.eye(_CENTERS + 2, dtype=torch.float64)
        for rows, targets in zip(x.split(4096), y.split(4096), strict=True):
            block = torch.cat([self.features(rows), torch.ones_like(targets), targets], 1).double()
            gram.addmm_(block.T, block)
        weights = torch.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        self.linear.weight[0], self.linear.bias[0] = weights[:-1], weights[-1]


class PeerModule(_Module):
    def build(self):
        def block(inputs):
            return nn.Linear(inputs, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(0.1)

        match self.family:
            case "mlp":
                return nn.Sequential(*block(self.columns), *block(128), nn.Linear(128, 1))
            case "shallow":
                return nn.Sequential(nn.Linear(self.columns, 32), nn.Tanh(), nn.Linear(32, 1))
            case "kan":
                return peers.inkan_network(self.columns, compiled=True)
            case "rbf":
                return PlainRBF(self.columns)
        return nn.Linear(self.columns, 1)

    def fit(self):
        torch.manual_seed(0)
        self.model = self.build()
        if self.family == "rbf":
            self.model.solve(self.x, self.y)
        elif self.family == "perceptron":
            rule = Perceptron(max_iter=_EPOCHS, tol=None, shuffle=False).fit(self.x.numpy(), self.y)
            state = {"weight": rule.coef_, "bias": rule.intercept_}
            self.model.load_state_dict({name: torch.tensor(part) for name, part in state.items()})
        else:
            peers.train_by_adam(self.model, self.x, self.y, steps=_STEPS)


class _Command(Side):
    """A new process for each operation. `fit` includes saving, and the others loading."""

    cap = None

    def prepare(self, operation):
        self.csv = self.table.csv
        if operation in ("predict", "export") and not self.file.exists():
            self.fit()

    def first_fit(self):
        """As after installing, with nothing compiled."""
        with tempfile.TemporaryDirectory() as empty:
            self.fit(NUMBA_CACHE_DIR=empty)

    def run(self, *arguments, **environment):
        command = [*self.program, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": self.cap}
        done = subprocess.run(command, env=os.environ | environment, check=False, **options)
        if done.returncode:
            raise RuntimeError(f"{command} failed: {done.stderr}")


class OurCommand(_Command):
    program = (Path(sys.executable).with_name("feedfwd"),)

    def fit(self, **environment):
        options = ["--target", "target", "--model", self.family, "--no-score"]
        options += ["--time-limit", self.time_limit] if self.time_limit else []
        self.run("fit", self.csv, *options, "--output", self.file, **environment)

    def predict(self):
        self.run("predict", self.file, self.csv, "--output", self.file.with_suffix(".csv"))

    def export(self):
        self.run("export", self.file, self.onnx)

    def outputs(self, X):
        return ff.load(self.file).predict(pd.DataFrame(X).add_prefix("x"))


class PeerCommand(_Command):
    program = sys.executable, peers.__file__

    def fit(self, **environment):
        limit = [self.time_limit] if self.time_limit else []
        self.run("fit", self.csv, self.file, self.family, *limit, **environment)

    def predict(self):
        self.run("predict", self.file, self.csv, self.file.with_suffix(".csv"))

    def export(self):
        self.run("export", self.file, self.onnx)

    def outputs(self, X):
        return peers.load(self.file).predict(X)


class Imports(_Command):
    """What any command that uses these libraries must pay."""

    program = sys.executable, "-c", "import torch, sklearn, pandas"

    def prepare(self, operation):
        pass

    def start(self):
        self.run()
