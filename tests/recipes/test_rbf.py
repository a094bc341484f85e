import numpy as np
import pytest
import torch

from feedfwd.functional.radial import KERNELS
from feedfwd.recipes import rbf_weights
from feedfwd.recipes.rbf_rows import Points, Shape
from feedfwd.recipes.rbf_weights import SparseFit, solve_on_every_row
from feedfwd.recipes.rbf_widths import _Likelihood
from feedfwd.solvers import Monitor


def random_points(*rows, pooled=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(*rows, 2))
    y = np.sin(2 * x) + 0.1 * rng.normal(size=x.shape)
    return Points(*map(torch.from_numpy, (x, y, rng.uniform(0.5, 1.5, rows))), pooled)


def solve(points, centers, kernel):
    shape, generator = Shape(kernel, torch.tensor([0.8, 1.1]).double(), 0.1), torch.Generator()
    fit = SparseFit(
        points, centers, shape, ridges=(0.1, 0.1), generator=generator, monitor=Monitor()
    )
    return fit.solve(prune=False), shape


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("pooled", [False, True])
def test_the_likelihoods_gradient_matches_differences(kernel, pooled):
    likelihood = _Likelihood(kernel, random_points(2, 15, pooled=pooled), torch.ones(2).double())
    logs = torch.tensor([0.1, -0.3, -2.0]).double()
    steps = 1e-5 * torch.eye(3).double()
    slopes = [(likelihood(logs + step)[0] - likelihood(logs - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(likelihood(logs)[1], slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@torch.no_grad()
def test_both_solves_agree_when_every_row_is_a_centre(kernel):
    points = random_points(150)
    sparse, shape = solve(points, points.inputs, kernel)
    x = points.inputs + 0.1
    expected = solve_on_every_row(points, shape)[0](x)
    torch.testing.assert_close(sparse.rbf(x), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kernel", ["gaussian", "thin_plate"])
@torch.no_grad()
def test_leave_one_out_outputs_are_those_of_a_fit_without_the_row(kernel):
    points = random_points(60)
    whole, without = (solve(rows, points.inputs[-12:], kernel)[0] for rows in (points, points[1:]))
    torch.testing.assert_close(whole.left_out(points[:1]), without.rbf(points.inputs[:1]))


@pytest.mark.parametrize("kernel", ["matern", "cubic"])
@torch.no_grad()
def test_refining_a_samples_solution_reaches_the_exact_one(kernel, monkeypatch):
    points = random_points(20_000)
    exact = solve(points, points.inputs[:30], kernel)[0].rbf(points.inputs)
    monkeypatch.setattr(rbf_weights, "_FEWEST_ROWS", 3_000)
    monkeypatch.setattr(rbf_weights, "_REFINING_COST", 0)
    refined = solve(points, points.inputs[:30], kernel)[0].rbf(points.inputs)
    monkeypatch.setattr(rbf_weights, "_MAX_REFINEMENTS", 0)
    sampled = solve(points, points.inputs[:30], kernel)[0].rbf(points.inputs)
    assert (refined - exact).norm() < (sampled - exact).norm() / 5
