import copy

import pytest
import torch
from torch import nn

from feedfwd.functional.losses import mean_loss
from feedfwd.nn import MLP, KANLayer
from feedfwd.solvers import Monitor, Rows, StopReason, _levenberg_marquardt, levenberg_marquardt
from feedfwd.solvers._damped_steps import NormalEquations
from feedfwd.solvers._jacobian import Jacobian


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=seeded(seed), dtype=torch.float64)


def tanh_network(inputs, hidden, outputs):
    return MLP(inputs, [hidden], outputs, activation="tanh", norm=None, generator=seeded())


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


class Reused(nn.Module):
    """One layer called twice, one weight used outside its layer, and one layer never used."""

    def __init__(self):
        super().__init__()
        self.twice, self.tied, self.idle = nn.Linear(3, 3), nn.Linear(3, 2), nn.Linear(1, 1)

    def forward(self, x):
        x = self.twice(self.twice(x).tanh())
        return self.tied(x) * (x @ self.tied.weight.T)


MODULES = {
    "mlp": lambda: MLP(3, [4, 5], 2),
    "kan": lambda: nn.Sequential(KANLayer(3, 4), KANLayer(4, 2, basis="gaussian")),
    "in_place": lambda: nn.Sequential(nn.Linear(3, 4, bias=False), nn.ReLU(True), nn.Linear(4, 2)),
    "sequence": lambda: nn.Sequential(nn.Unflatten(1, (3, 1)), nn.Linear(1, 2), nn.Flatten()),
    "reused": Reused,
}


@pytest.mark.parametrize("name", MODULES)
def test_the_jacobian_matches_torch_func(name):
    module, x = MODULES[name]().double().eval(), normal(7, 3)
    outputs, along = Jacobian(module, x[:4])(x)
    directions = normal(*outputs.shape, seed=1)

    def projections(parameters):
        return (torch.func.functional_call(module, parameters, x) * directions).sum(1)

    blocks = torch.func.jacrev(projections)(dict(module.named_parameters()))
    expected = torch.cat([block.flatten(1) for block in blocks.values()], 1)
    torch.testing.assert_close(along(directions), expected.T)


@pytest.mark.parametrize("name", ["kan", "in_place"])
def test_dense_and_kan_layers_need_no_torch_func(name, monkeypatch):
    module, x = MODULES[name]().double(), normal(7, 3)
    monkeypatch.delattr(torch, "vmap")
    assert Jacobian(module, x)(x)[1](torch.ones(7, 2)).any()


@pytest.mark.parametrize(("outputs", "classes"), [(2, None), (1, 2), (2, 2), (4, 4)])
def test_the_normal_equations_of_a_linear_model_are_its_true_derivatives(outputs, classes):
    module, x = nn.Linear(60, outputs, bias=False).double(), normal(30, 60)
    targets = normal(30, outputs, seed=1) if classes is None else torch.arange(30) % classes
    rows = Rows(x, targets, normal(30, seed=2).exp())
    equations = NormalEquations(60 * outputs, x.device)
    _levenberg_marquardt.RowLoss(module, rows, 60 * outputs).add_to(equations)

    def loss(vector):
        return mean_loss(x @ vector.view(outputs, 60).T, targets, rows.weights)

    gradient = torch.func.grad(loss)
    torch.testing.assert_close(2 * equations.gradient, gradient(flat(module)))
    torch.testing.assert_close(2 * equations.curvature, torch.func.jacrev(gradient)(flat(module)))


def test_penalties_give_the_ridge_solution():
    x, y, module = normal(50, 4), normal(50, 1, seed=1), nn.Linear(4, 1, bias=False).double()
    penalty = torch.tensor([0.0, 1.0, 2.0, 3.0]).diag()
    levenberg_marquardt(module, Rows(x, y), weight_decay=0.5, penalty=penalty, tolerance=0)
    expected = torch.linalg.solve(x.T @ x / 50 + penalty + 0.5 * torch.eye(4), x.T @ y / 50)
    torch.testing.assert_close(module.weight, expected.T)


def test_chunks_do_not_change_the_fit(monkeypatch):
    rows, whole = Rows(normal(50, 2), normal(50, 2, seed=1)), tanh_network(2, 3, 2).double()
    chunked = copy.deepcopy(whole)
    levenberg_marquardt(whole, rows, steps=5)
    monkeypatch.setattr(_levenberg_marquardt, "CHUNK_ENTRIES", 7 * len(flat(whole)))
    levenberg_marquardt(chunked, rows, steps=5)
    torch.testing.assert_close(flat(chunked), flat(whole))


def test_it_solves_xor_and_stops_at_the_target():
    rows = Rows(torch.tensor([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), torch.tensor([0, 1, 1, 0]))
    solution = levenberg_marquardt(tanh_network(2, 4, 1), rows, target_loss=1e-3)
    assert solution.stop_reason == StopReason.CONVERGED
    assert solution.loss <= 1e-3 < solution.history[-2].loss


def test_the_best_weights_on_validation_rows_are_kept():
    module = tanh_network(2, 10, 1).double().eval()
    train, held = (Rows(normal(20, 2, seed=s), normal(20, 1, seed=s + 1)) for s in (0, 2))
    solution = levenberg_marquardt(module, train, validation=held, patience=3)
    assert solution.stop_reason == StopReason.NO_IMPROVEMENT
    assert solution.loss == pytest.approx(mean_loss(module(held.inputs), held.targets).item())
    assert solution.loss < solution.history[-1].validation_loss


def test_dtype_mode_and_frozen_parameters_are_left_alone():
    module, x = tanh_network(2, 3, 1), normal(20, 2).float()
    frozen = module.linear.weight.requires_grad_(False).clone()
    before = mean_loss(module.eval()(x), x[:, :1])
    assert levenberg_marquardt(module.train(), Rows(x, x[:, :1]), steps=5).loss < before
    assert module.training
    assert {p.dtype for p in module.parameters()} == {torch.float32}
    assert torch.equal(module.linear.weight, frozen)


def test_a_callback_can_end_the_fit():
    rows = Rows(normal(20, 2), normal(20, 1, seed=1))
    monitor = Monitor(callback=lambda progress: progress.step == 2)
    solution = levenberg_marquardt(tanh_network(2, 3, 1), rows, monitor=monitor)
    assert (solution.stop_reason, solution.steps) == (StopReason.INTERRUPTED, 2)


def test_a_loss_that_starts_non_finite_is_reported():
    rows = Rows(normal(5, 2), torch.full((5, 1), torch.nan))
    assert levenberg_marquardt(nn.Linear(2, 1), rows).stop_reason == StopReason.DIVERGED


@pytest.mark.parametrize(
    ("module", "targets", "options", "message"),
    [
        (nn.Linear(2, 1), torch.zeros(5), {}, r"shape \(rows, outputs\)"),
        (nn.Linear(2, 1), torch.zeros(4, 1), {}, "one target for each input"),
        (nn.Linear(2, 3000), torch.zeros(5, 3000), {}, "gradient_descent"),
        (nn.Linear(2, 1), torch.ones(5, 1), {"penalty": torch.eye(2)}, "each of the 3"),
    ],
)
def test_bad_arguments_are_refused(module, targets, options, message):
    with pytest.raises(ValueError, match=message):
        levenberg_marquardt(module, Rows(normal(5, 2), targets), **options)
