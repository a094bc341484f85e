"""Which rows and columns of a problem the search works on."""

import math
from dataclasses import replace

import numpy as np
import torch

from feedfwd._kernels.expressions import Floats
from feedfwd.recipes.problem import Problem
from feedfwd.solvers import Rows
from feedfwd.symbolic.fitting import Sample, rms

# More rows make every step slower, and hardly move a few constants.
MAX_ROWS = 5000
# The library's size grows as the fourth power of this, and no short formula has more columns.
MAX_COLUMNS = 14
# Squares of the target and of its reciprocal must stay well inside float64.
_MAX_SIZE = 1e120


class Split:
    """Shuffled samples of a problem, on the columns at `positions`.

    Attributes:
        train: Rows for the search.
        held: Validation rows, which the search never sees.
        both: All of those, to choose by.
        final: Rows for the last fit of the constants: not the user's own validation rows.
    """

    def __init__(self, problem: Problem, *, keeps_columns: bool = False) -> None:
        self.rng = np.random.default_rng(int(torch.randint(2**62, (), generator=problem.generator)))
        train, held = problem.hold_out()
        parts = [self._some(train, MAX_ROWS * 4 // 5)]
        if held is not train:
            parts.append(self._some(held, MAX_ROWS // 5))
        self.positions = list(range(problem.n_inputs))
        if not keeps_columns:
            self.positions = _useful_columns(parts[0], self.rng)

        columns = torch.cat([part.inputs[:, self.positions] for part in parts]).numpy().T
        target = torch.cat([part.targets[:, 0] for part in parts]).numpy()
        if (size := np.abs(target).max()) and not 1 / _MAX_SIZE < size < _MAX_SIZE:
            raise ValueError(
                f"a formula needs a target whose largest size lies between {1 / _MAX_SIZE:g} and "
                f"{_MAX_SIZE:g}, got {size:g}; change its unit"
            )
        weights = [torch.ones(len(p)) if p.weights is None else p.weights for p in parts]
        both = Sample.of(columns, target, torch.cat(weights).double().sqrt().numpy())
        lowest = problem.train.inputs.amin(0)[self.positions].numpy()
        self.both = replace(both, lowest=np.minimum(both.lowest, lowest))
        self.train = self.both[: len(parts[0])]
        self.held = self.both[len(self.both) - len(parts[-1]) :]
        self.final = self.both if problem.validation is None else self.train

    def _some(self, rows: Rows, count: int) -> Rows:
        return rows[torch.from_numpy(self.rng.permutation(len(rows))[:count])]

    def error(self, predicted: Floats | float) -> float:
        """The root mean square error of predictions for `held`."""
        error = rms((predicted - self.held.target) * self.held.weights) / rms(self.held.weights)
        return error if math.isfinite(error) else math.inf


def _useful_columns(rows: Rows, rng: np.random.Generator) -> list[int]:
    """Those that vary; and of too many, the ones on which randomised trees split most."""
    inputs = rows.inputs.numpy()
    varying = np.flatnonzero(np.ptp(inputs, axis=0) > 0)
    if len(varying) > MAX_COLUMNS:
        from scipy.stats import rankdata
        from sklearn.ensemble import ExtraTreesRegressor

        count = max(200, min(2000, 200_000 // len(varying)))  # about a third of a second
        trees = ExtraTreesRegressor(24, min_samples_leaf=3, random_state=int(rng.integers(2**31)))
        trees.fit(rankdata(inputs[:count, varying], axis=0), rankdata(rows.targets[:count, 0]))
        varying = np.sort(varying[np.argsort(-trees.feature_importances_)[:MAX_COLUMNS]])
    return varying.tolist() or [0]
