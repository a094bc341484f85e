"""Each example runs on a small generated input, draws its picture, and learns something."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs an example in an empty folder, with options as keywords, and gives its results."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)

    def run(name, **options):
        flags = [f"--{key}={value}" for key, value in options.items()]
        with torch.random.fork_rng(devices=[]):
            results = importlib.import_module(name).main([*flags, "--picture=result.png"])
        assert Path("result.png").read_bytes().startswith(b"\x89PNG")
        return results

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def place(path):
    Path(path).parent.mkdir(exist_ok=True)
    return Path(path)


@pytest.mark.parametrize("name", ["poisson", "helmholtz"])
def test_each_stated_solution_solves_its_equation(example, name):
    pde = importlib.import_module("elliptic_pde")
    coarse, fine = (pde.errors(*pde.finite_differences(pde.PROBLEMS[name], n)) for n in (41, 81))
    assert coarse["relative L2 error"] / fine["relative L2 error"] == pytest.approx(4, rel=0.05)


def test_elliptic_pde(example):
    results = example("elliptic_pde", problem="poisson", side=12, steps=3, starts=1)
    assert results.loc["KAN", "relative L2 error"] < 0.5


def test_burgers(example):
    errors = example("burgers", points=150, steps=10)["relative L2 error"]
    assert errors["KAN"] < 0.7
    assert errors["finite differences"] < 0.03  # so the exact solution is right, too


def test_knots(example, rng, capsys):
    table = pd.DataFrame(rng.uniform(-1, 1, (200, 3)), columns=["volume", "slope", "twist"])
    table["target"] = rng.choice([-2, 2], 200) * (4 * table["slope"] ** 2).round()
    table.to_csv(place("knots/knotinfo_signature.csv.gz"), index=False)
    scores = example("knots", data=".", steps=100, threshold=0.1)["R^2"]
    assert "Pruning keeps slope\n" in capsys.readouterr().out
    assert scores["pruned KAN"] > 0.8 > 0.2 > scores["linear regression"]


def test_mnist(example):
    digits = load_digits()
    x, y = digits.images.astype(np.uint8), digits.target
    np.savez("mnist.npz", x_train=x[200:], y_train=y[200:], x_test=x[:200], y_test=y[:200])
    assert example("mnist", data=".", steps=30).loc["MLP", "accuracy"] > 0.8


def test_nettalk(example, rng):
    words = ["".join(letters) for letters in rng.choice([*"cceat"], (300, 6))]
    lines = [f"{w}\t{w.replace('ce', 's-').replace('c', 'k')}\t000000\t0" for w in words]
    place("nettalk/nettalk.data").write_text("\n".join(["\t\tA notice", "", *lines]))
    right = example("nettalk", data=".", hidden=12, steps=150)["phonemes right"]
    assert right["one hidden layer"] > 0.98 > right["commonest phoneme"]


def test_alvinn(example):
    driven = example("alvinn", pictures=600, steps=150, roads=5, metres=100)["metres driven"]
    assert driven["with shifted views"] == driven["the driver"] == 100
    assert driven["straight ahead"] < 50


def test_branch_predictor(example):
    """A loop of 25 rounds, whose end lies beyond gshare's history of 14 outcomes."""
    trace = pd.DataFrame({"address": "0x40a0", "taken": ([1] * 24 + [0]) * 400})
    for name in ("int_1", "fp_1", "mm_2"):
        trace.to_csv(place(f"branch/{name}.txt.bz2"), sep=" ", header=False, index=False)
    missed = example("branch_predictor", data=".")["all"]
    assert missed.tolist() == pytest.approx([0, 4], abs=0.5)


def test_text_stream(example, rng):
    topics = rng.choice(["sport", "trade", "world"], 300)
    texts = [" ".join(f"{w}{rng.integers(9)}" for w in [t, t, *["filler"] * 4]) for t in topics]
    table = pd.DataFrame({"text": texts, "target": topics})
    table.to_csv(place("text/ag_news_test.csv.gz"), index=False)
    assert example("text_stream", data=".", batch=50).loc["averaged", "last quarter"] > 0.8


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_robot_arm(example, rng):
    x = rng.uniform(-1, 1, (400, 3))
    torques = pd.DataFrame(x**2 @ rng.normal(size=(3, 7))).add_prefix("torque")
    table = pd.DataFrame(x).add_prefix("pos").join(torques)
    table.to_csv(place("robot/sarcos_inv_test.csv.gz"), index=False)
    errors = example("robot_arm", data=".", hidden=16, steps=300)
    assert (errors.loc["network"] < 0.2 * errors.loc["linear regression"]).all()
    np.testing.assert_allclose(errors.loc["network in C"], errors.loc["network"], rtol=1e-3)


def test_coordinate_network(example):
    psnr = example("coordinate_network", side=64, steps=120)["PSNR in dB"]
    assert psnr["Fourier features"] > psnr["positions"]


def test_control(example):
    pytest.importorskip("gymnasium")
    returns = example("control", rounds=5)["return"]
    assert returns["PPO"] > 2 * returns["at random"]


def test_behaviour_cloning(example):
    crashes = example("behaviour_cloning", cars=60, steps=120)["hit the wall"]
    assert crashes["Demonstrations"] == 0
    assert crashes["Classifier"] < 0.2 < 0.5 < crashes["Regressor"]


def test_parts(example):
    losses = example("parts", rows=2000, steps=60)["test loss"]
    assert np.isfinite(losses).all()
    assert losses["Wide & Deep", "both"] < losses["Wide & Deep", "deep"]
    assert losses["Mixture of experts", "routed experts"] < 0.5  # of a variance of 1
