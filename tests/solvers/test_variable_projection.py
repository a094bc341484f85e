import pytest
import torch

from feedfwd.nn import MLP
from feedfwd.solvers import Rows
from feedfwd.solvers._damped_steps import NormalEquations, Weights
from feedfwd.solvers.variable_projection import _Projected, variable_projection


def network_and_rows(activation="tanh"):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(200, 2, generator=generator, dtype=torch.float64)
    targets = torch.stack([x[:, 0].sin(), x.prod(1).tanh()], 1)
    module = MLP(2, [7], 2, activation=activation, norm=None, dropout=0, generator=generator)
    return module.double(), Rows(x, targets, 0.5 + x[:, 0].sigmoid())


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu"])
@torch.no_grad()
def test_the_gradient_is_that_of_the_loss(activation, monkeypatch):
    monkeypatch.setattr("feedfwd.solvers.variable_projection.CHUNK_ENTRIES", 1500)  # several
    module, rows = network_and_rows(activation)
    objective, weights = _Projected(module, rows), Weights(module.body)
    for _ in range(30):  # until the ridge agrees with the error that it leads to
        objective.loss()
        equations = NormalEquations(weights.size, torch.device("cpu"))
        objective.add_to(equations)

    point, slopes = weights.get(), []
    for step in 1e-6 * torch.eye(weights.size, dtype=torch.float64):
        weights.set(point + step)
        above = objective.loss()
        weights.set(point - step)
        slopes.append((above - objective.loss()) / 2e-6)
    assert (2 * equations.gradient).tolist() == pytest.approx(slopes, rel=1e-4, abs=1e-7)


def test_the_reported_loss_belongs_to_the_weights_that_are_kept():
    module, rows = network_and_rows()
    held = Rows(rows.inputs[150:], rows.targets[150:])
    solution = variable_projection(module, rows[:150], validation=held, steps=30)
    assert solution.loss == pytest.approx(
        (module(held.inputs) - held.targets).square().mean().item()
    )
    assert solution.loss < 0.05
