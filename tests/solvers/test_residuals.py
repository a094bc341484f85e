import copy
import math

import pytest
import torch
from torch import nn

from feedfwd.nn import KAN, MLP
from feedfwd.solvers import Rows, _residuals, derivatives, levenberg_marquardt, minimize_residuals


def seeded():
    return torch.Generator().manual_seed(0)


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def test_derivatives_of_a_vector_function():
    found = derivatives(lambda p: torch.stack([p[0] * p[1], p[1] ** 3]), torch.tensor([2.0, 3.0]))
    assert found.value.tolist() == [6, 27]
    assert found.gradient.tolist() == [[3, 2], [0, 27]]
    assert found.hessian.tolist() == [[[0, 1], [1, 0]], [[0, 0], [0, 18]]]
    assert found.laplacian.tolist() == [0, 18]


def test_residuals_of_data_take_the_same_steps_as_the_row_solver(monkeypatch):
    table = torch.randn(30, 4, generator=seeded(), dtype=torch.float64)
    by_rows = MLP(2, [3], 2, generator=seeded()).double()
    by_residuals = copy.deepcopy(by_rows)
    expected = levenberg_marquardt(by_rows, Rows(table[:, :2], table[:, 2:]), steps=4)
    monkeypatch.setattr(_residuals, "CHUNK_ENTRIES", 20 * len(flat(by_rows)))
    monkeypatch.setattr(_residuals, "_KEPT_ENTRIES", 0)
    found = minimize_residuals(by_residuals, [(lambda u, p: u(p[:2]) - p[2:], table)], steps=4)
    assert found.loss == pytest.approx(expected.loss)
    torch.testing.assert_close(flat(by_residuals), flat(by_rows))


def test_a_kan_solves_poisson_s_equation():
    def solution(p):
        return (math.pi * p[..., 0]).sin() + p[..., 1] ** 2

    def equation(u, p):
        return derivatives(u, p).laplacian - 2 + math.pi**2 * (math.pi * p[0]).sin()

    line = torch.linspace(-1, 1, 21, dtype=torch.float64)
    points, kan = torch.cartesian_prod(line, line), KAN([2, 1], 8, order=5, generator=seeded())
    boundary = points[points.abs().amax(1) == 1]
    terms = [(equation, points), (lambda u, p: u(p) - solution(p), boundary)]
    minimize_residuals(kan.double(), terms, steps=5, damping=1e-8)
    with torch.no_grad():
        assert (kan(0.9 * points)[:, 0] - solution(0.9 * points)).abs().max() < 1e-3


def test_bent_steps_follow_a_curved_valley_in_fewer_steps(monkeypatch):
    def rosenbrock(u, x):
        a, b = u(x)
        return torch.stack([100 * (b - a**2), 1 - a])

    def steps():
        point = nn.Linear(1, 2, bias=False).double()
        point.weight.data = torch.tensor([[-1.2], [1.0]]).double()
        return minimize_residuals(point, [(rosenbrock, torch.ones(1, 1))], target_loss=1e-12).steps

    bent = steps()
    monkeypatch.setattr(_residuals, "_KEPT_ENTRIES", 0)
    assert bent < steps() / 2


def test_bad_terms_are_refused():
    with pytest.raises(ValueError, match="at least one point"):
        minimize_residuals(nn.Linear(1, 1), [(lambda u, p: u(p), torch.zeros(0, 1))])
    with pytest.raises(TypeError, match="one tensor, got tuple"):
        minimize_residuals(nn.Linear(1, 1), [(lambda u, p: (u(p), u(p)), torch.zeros(3, 1))])
