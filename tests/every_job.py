"""Fits every estimator and runs every module: in threads, then alone, then in a forked worker.

`test_environments.py` runs this file in a fresh process, and reads the pickle that it prints.
"""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from every_estimator import ESTIMATORS, numbers, outputs
from sklearn.base import clone

import feedfwd as ff

# Wide enough, on 512 rows, for the KAN's kernel to share out its work. In float64, as a fit's.
MODULES = {
    "MLP": lambda generator: ff.nn.MLP(32, [64], 2, dropout=0.0, generator=generator),
    "KAN": lambda generator: ff.nn.KAN([32, 64, 2], generator=generator),
    "RBF": lambda generator: ff.nn.RBF(32, 100, 2, generator=generator),
    "Perceptron": lambda generator: ff.nn.Perceptron(32),
}


def fit_and_predict(estimator):
    # The perceptron's kernels share out their work from 8,192 rows.
    X, y = numbers(estimator, 9000 if isinstance(estimator, ff.PerceptronClassifier) else 100)
    return outputs(clone(estimator).fit(X, y), X[:100])


def gradient(build):
    generator = torch.Generator().manual_seed(0)
    module = build(generator).double()
    x = torch.randn(512, 32, generator=generator, dtype=torch.float64)
    (module(x) - x[:, :1]).square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in module.parameters()]).numpy()


JOBS = {type(estimator).__name__: partial(fit_and_predict, estimator) for estimator in ESTIMATORS}
JOBS |= {name: partial(gradient, build) for name, build in MODULES.items()}


def run(name):
    return JOBS[name]()


def global_state():
    seed = torch.get_rng_state().tolist()
    return torch.get_num_threads(), torch.get_default_device(), torch.is_grad_enabled(), seed


def main():
    torch.set_num_threads(2)
    warnings.simplefilter("ignore", ff.NoShortFormulaWarning)
    # Python's own caution against any fork beside threads.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    before = global_state()
    with ThreadPoolExecutor(len(JOBS)) as pool:  # first, so that they import and compile at once
        found = {"threads": dict(zip(JOBS, pool.map(run, JOBS), strict=True))}
    found["alone"] = {name: run(name) for name in JOBS}
    found["state"] = before, global_state()
    worker = torch.utils.data.DataLoader(
        list(JOBS),
        batch_size=None,
        collate_fn=run,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=120,
    )
    found["fork"] = dict(zip(JOBS, worker, strict=True))
    torch.set_num_threads(1)  # as the worker did; a fit can amplify another order of sums
    found["one thread"] = {name: run(name) for name in JOBS}
    pickle.dump(found | {"package": ff.__file__}, sys.stdout.buffer)


if __name__ == "__main__":
    main()
