import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from feedfwd.functional.bases import expand

LOW, HIGH = -0.5, 2.0


def bases(x, *, grid, order, basis="spline"):
    x = torch.as_tensor(x, dtype=torch.float64)[:, None]
    low, high = x.new_tensor([LOW]), x.new_tensor([HIGH])
    return expand(x, low, high, grid=grid, order=order, basis=basis)[:, 0]


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("grid", [1, 7])
def test_splines_are_scipys_inside_the_grid_and_their_tangents_outside(grid, order):
    knots = LOW + np.arange(-order, grid + order + 1) * (HIGH - LOW) / grid
    splines = BSpline(knots, np.eye(grid + order), order)
    x = np.linspace(-3, 5, 161)
    inside = x.clip(LOW, HIGH)
    expected = splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)
    np.testing.assert_allclose(bases(x, grid=grid, order=order), expected, atol=1e-13)


@given(x=st.floats(-1e3, 1e3), grid=st.integers(1, 40), order=st.integers(1, 6))
def test_splines_reproduce_any_line_everywhere(x, grid, order):
    values = bases([x], grid=grid, order=order)[0].numpy()
    peaks = LOW + (np.arange(grid + order) - (order - 1) / 2) * (HIGH - LOW) / grid
    assert np.count_nonzero(values) <= order + 1
    assert values @ (3 * peaks + 1) == pytest.approx(3 * x + 1, abs=1e-8)


def test_gaussians_of_order_one_sit_on_the_knots():
    x, knots = np.linspace(-1, 3, 50), np.linspace(LOW, HIGH, 8)
    expected = np.exp(-(((x[:, None] - knots) / (knots[1] - knots[0])) ** 2))
    np.testing.assert_allclose(bases(x, grid=7, order=1, basis="gaussian"), expected, atol=1e-15)


def test_the_curvature_at_a_grids_ends_is_that_just_inside():
    x = torch.tensor([LOW, HIGH, LOW + 1e-9, HIGH - 1e-9], dtype=torch.float64, requires_grad=True)
    low, high = x.new_tensor([LOW]), x.new_tensor([HIGH])
    values = expand(x[:, None], low, high, grid=5, order=3, basis="spline")
    (slopes,) = torch.autograd.grad(values[..., [0, -1]].sum(), x, create_graph=True)
    (curvatures,) = torch.autograd.grad(slopes.sum(), x)
    assert curvatures.tolist() == pytest.approx([4.0] * 4)
