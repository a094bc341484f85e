"""Levenberg-Marquardt for regression with one hidden layer, with the output layer solved for.

Given the hidden layer W, the best output layer V is a linear least-squares solution. Searching
over W alone (variable projection) straightens the narrow valleys along which the two must otherwise
move together. With features F, let G hold each unit's slope times each input. The curvature in W
is GᵀG less the part that F explains, times VᵀV, so several targets cost little more than one.

The loss is `error * exp(a |V|² + b |W|²)`, which follows from normal priors on the weights when
the noise is unknown. It acts as weight decay in proportion to the error: firm on noisy rows, and
vanishing on exact ones.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from feedfwd.nn import MLP
from feedfwd.solvers._damped_steps import (
    CHUNK_ENTRIES,
    NormalEquations,
    Weights,
    damped_steps,
    exact,
)
from feedfwd.solvers._levenberg_marquardt import RowLoss
from feedfwd.solvers._monitor import Monitor, Solution
from feedfwd.solvers._rows import Rows

# Each activation's slope, from its value.
_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": lambda unit: 1 - unit * unit,
    "sigmoid": lambda unit: unit * (1 - unit),
    "relu": torch.sign,
}
# The prior standard deviation of W, on standardised rows. That of V is the starting error to the
# power -1/4: noisy tables did best near 1 and exact functions near 10.
_HIDDEN_PRIOR = 0.6
# The priors weigh no more than they do against this many rows, or a handful could not be fitted.
_FEWEST_ROWS = 64
# Keeps the normal equations of nearly equal units solvable.
_LEAST_RIDGE = 1e-12


def variable_projection(
    module: MLP,
    train: Rows,
    *,
    validation: Rows | None = None,
    steps: int,
    target_loss: float = 0.0,
    damping: float = 3e-2,
    monitor: Monitor | None = None,
) -> Solution:
    """Fit one plain hidden layer to float64 rows. The options are `levenberg_marquardt`'s."""
    weights = Weights(module.body)
    with exact(module), torch.no_grad():
        objective = _Projected(module, train)
        judge = RowLoss(module, validation or train, weights.size)
        solution = damped_steps(
            weights,
            objective,
            validation=None if validation is None else judge,
            steps=steps,
            weight_decay=0.0,
            penalty=None,
            target_loss=target_loss,
            tolerance=1e-4,
            patience=10,
            damping=damping,
            monitor=monitor,
        )
        objective.loss()  # the output layer of the hidden layer that was kept
        return replace(solution, loss=judge.loss())


class _Projected:
    """The loss of the hidden layer, under the output layer that is best for it."""

    def __init__(self, module: MLP, rows: Rows) -> None:
        self._hidden, self._activation = cast(nn.Linear, module.body[0]), module.body[1]
        self._output, self._slope = module.linear, _SLOPES[module.activation]
        weights = rows.inputs.new_ones(len(rows)) if rows.weights is None else rows.weights
        self._roots = (weights / (weights.sum() * module.out_features)).sqrt()
        self._inputs = rows.inputs.T.contiguous()  # rows run along the last axis throughout
        self._targets = rows.targets.T * self._roots
        count = max(rows.targets.numel(), _FEWEST_ROWS)
        self._rates = [0.0, 1 / (count * _HIDDEN_PRIOR**2)]  # a and b
        self._ridge, self._error = 1e-3 / count, 1.0
        self.loss()
        self._rates[0] = self._error**0.5 / count
        self._set_ridge(self._error)

    def loss(self) -> float:
        hidden, output = self._hidden, self._output
        sums = torch.addmm(hidden.bias[:, None], hidden.weight, self._inputs)
        self._units = self._activation(sums)
        self._features = features = torch.cat([self._units * self._roots, self._roots[None]])
        gram = features @ features.T
        gram.diagonal().add_(self._ridge)
        self._factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            return math.inf
        self._v = torch.cholesky_solve(features @ self._targets.T, self._factor)
        output.weight.copy_(self._v[:-1].T)
        output.bias.copy_(self._v[-1])
        self._residuals = torch.addmm(self._targets, self._v.T, features, beta=-1)
        self._w = torch.cat([hidden.weight.flatten(), hidden.bias])
        norms = [torch.linalg.vector_norm(t) for t in (self._residuals, self._v, self._w)]
        self._error, v_size, w_size = torch.stack(norms).square().tolist()
        self._prior = math.exp(min(self._rates[0] * v_size + self._rates[1] * w_size, 100))
        return self._error * self._prior

    def add_to(self, equations: NormalEquations) -> None:
        """Model the loss around the weights for which it was last computed."""
        size, (width, n_inputs) = len(self._w), self._hidden.weight.shape
        slopes = self._slope(self._units) * self._roots
        sums = NormalEquations(size, slopes.device)
        others = torch.cat([self._features, self._residuals])
        crossed = slopes.new_zeros(len(others), size)
        chunk = max(CHUNK_ENTRIES // size, 1)
        for start in range(0, len(self._roots), chunk):
            rows = slice(start, start + chunk)
            part = slopes[:, rows]
            g = part.new_empty(size, part.shape[1])
            torch.mul(
                part[:, None], self._inputs[:, rows], out=g[:-width].view(width, n_inputs, -1)
            )
            g[-width:] = part
            sums.add(g, self._residuals[0, rows])
            crossed.addmm_(others[:, rows], g.T)
        shared, pulls = crossed[: width + 1], crossed[width + 1 :]
        explained = torch.linalg.solve_triangular(self._factor, shared, upper=False)
        v = torch.cat([self._v[:-1].repeat_interleave(n_inputs, 0), self._v[:-1]])
        curvature = sums.curvature.addmm_(explained.T, explained, alpha=-1).mul_(v @ v.T)
        decay = self._error * self._rates[1]
        curvature.diagonal().add_(decay)
        gradient = (pulls.T * v).sum(1).add_(self._w, alpha=decay)
        equations.add_sums(curvature.mul_(self._prior), gradient.mul_(self._prior))
        self._set_ridge(self._error)

    def _set_ridge(self, error: float) -> None:
        self._ridge = max(error * self._rates[0], _LEAST_RIDGE)
