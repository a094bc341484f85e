"""Training on a real card."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from every_estimator import ESTIMATORS, mixed_table, outputs
from numpy.testing import assert_allclose
from sklearn.base import clone

import feedfwd as ff
from feedfwd.solvers import Rows, gradient_descent, levenberg_marquardt

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")

ON_CUDA = [
    clone(estimator).set_params(device="cuda")
    for estimator in ESTIMATORS
    if type(estimator).__name__.startswith(("MLP", "Shallow", "KAN", "RBF"))
]


@pytest.fixture
def tf32():
    """The setting with which many programs trade precision for speed."""
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


def smooth_rows(count, dtype=torch.float64):
    x = torch.rand(count, 2, generator=torch.Generator().manual_seed(0), dtype=dtype) * 2 - 1
    return x, torch.exp(torch.sin(torch.pi * x[:, :1]) + x[:, 1:] ** 2)


@pytest.mark.parametrize("estimator", ON_CUDA, ids=lambda estimator: type(estimator).__name__)
def test_learns_on_the_card(estimator):
    X, y = mixed_table(estimator, rows=600)
    weights = np.linspace(1, 2, 600)
    before, generator_state = (
        torch.cuda.memory_stats().get("allocation.all.allocated", 0),
        torch.cuda.get_rng_state(),
    )
    for validation in (
        {},
        dict(zip(("X_val", "y_val"), mixed_table(estimator, seed=1), strict=True)),
    ):
        model = clone(estimator).fit(X, y, weights, **validation)
        assert model.score(*mixed_table(estimator, seed=2)) > 0.85
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 100
    assert torch.equal(torch.cuda.get_rng_state(), generator_state)


def test_models_load_and_predict_without_a_card(tmp_path):
    expected = []
    for number, estimator in enumerate(ON_CUDA):
        X, y = mixed_table(estimator)
        model = clone(estimator).fit(X, y)
        model.save(tmp_path / f"{number}.ffwd")
        torch.save(model, tmp_path / f"{number}.pt")
        expected += [outputs(model, X).ravel()] * 2
    X.to_pickle(tmp_path / "X.pkl")
    program = f"""
import feedfwd as ff, numpy, pandas, pathlib, torch
assert not torch.cuda.is_available()
folder, results = pathlib.Path({str(tmp_path)!r}), []
X = pandas.read_pickle(folder / "X.pkl")
for n in range({len(ON_CUDA)}):
    pickled = torch.load(folder / f"{{n}}.pt", weights_only=False)
    for model in ff.load(folder / f"{{n}}.ffwd"), pickled:
        results.append(getattr(model, "predict_proba", model.predict)(X).ravel())
numpy.save(folder / "results.npy", numpy.concatenate(results))
"""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert_allclose(np.load(tmp_path / "results.npy"), np.concatenate(expected), atol=1e-5)


def test_a_captured_step_trains_as_an_eager_one_does():
    rows = Rows(*(tensor.cuda() for tensor in smooth_rows(500)))
    losses = []
    for capture in (False, True):
        generator = torch.Generator().manual_seed(0)
        mlp = ff.nn.MLP(2, [16], 1, dropout=0, generator=generator).to("cuda", torch.float64)
        options = {"steps": 200, "batch_size": 64, "learning_rate": 0.03, "capture": capture}
        losses.append(gradient_descent(mlp, rows, generator=generator, **options).loss)
    assert losses[1] == pytest.approx(losses[0], rel=1e-6)
    assert losses[1] < 0.1 * rows.targets.var()


def test_the_mlp_streams_on_the_card():
    x, y = smooth_rows(2000)
    model = ff.MLPRegressor(random_state=0, device="cuda")
    for _ in range(5):
        model.partial_fit(x.numpy(), y.numpy())
    assert model.score(x.numpy(), y.numpy()) > 0.9


@pytest.mark.usefixtures("tf32")
def test_tf32_does_not_reach_levenberg_marquardt():
    x, _ = smooth_rows(4096, torch.float32)
    x = torch.cat([x, x.square(), x.sin(), x.exp()], 1)
    rows = Rows(x.cuda(), (x @ torch.linspace(1, 2, 8)[:, None].expand(8, 8)).cuda())
    line = torch.nn.Linear(8, 8).cuda()
    levenberg_marquardt(line, rows, steps=30)
    errors = line.double()(rows.inputs.double()) - rows.targets
    assert errors.square().mean().sqrt() < 1e-5  # TF32 would leave 1e-3


@pytest.mark.usefixtures("tf32")
def test_tf32_does_not_reach_an_interpolation():
    x, y = (tensor.numpy() for tensor in smooth_rows(500))
    model = ff.RBFRegressor(kernel="thin_plate", centers="all", ridge=0, device="cuda").fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-7)
