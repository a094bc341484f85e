import pytest
import torch

from feedfwd.nn import KAN
from feedfwd.solvers import Rows, levenberg_marquardt
from feedfwd.solvers._spline_jacobian import SplineJacobian, is_spline_kan


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def network(widths, **options):
    return KAN(widths, generator=torch.Generator().manual_seed(0), **options).double()


def masked():
    kan = network([3, 4, 2], columns=[2, 0])
    kan.layers[1].remove_edges(torch.eye(4, 2, dtype=torch.bool))
    return kan


def frozen(*names):
    kan = network([3, 2, 2])
    for name, parameter in kan.named_parameters():
        parameter.requires_grad_(not name.endswith(names))
    return kan


NETWORKS = {
    "additive": lambda: network([3, 1]),
    "products": lambda: network([3, (2, 2), (0, 1), (1, 1)], grid=[3, 7, 1]),
    "lines": lambda: network([3, 2, 2], order=1),
    "quintic": lambda: network([3, 2, 2], order=5),
    "masked": masked,
    "frozen SiLU": lambda: frozen("silu_weight"),
    "frozen expansions": lambda: frozen("coefficients", "0.bias"),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_it_matches_torch_func_inside_and_outside_the_grids(name):
    kan, x = NETWORKS[name](), 2 * normal(9, 3)
    outputs, along = SplineJacobian(kan)(x)
    directions = normal(*outputs.shape, seed=1)

    def projections(parameters):
        return (torch.func.functional_call(kan, parameters, x) * directions).sum(1)

    trainable = {name: p for name, p in kan.named_parameters() if p.requires_grad}
    blocks = torch.func.jacrev(projections)(trainable).values()
    torch.testing.assert_close(along(directions).T, torch.cat([b.flatten(1) for b in blocks], 1))
    with torch.no_grad():
        torch.testing.assert_close(outputs, kan(x))


def test_a_hook_that_alters_the_output_is_fitted_through():
    kan, x = network([1, 1]), torch.linspace(-1, 1, 20, dtype=torch.float64)[:, None]
    assert is_spline_kan(kan)
    kan.register_forward_hook(lambda module, arguments, result: result + 5)
    levenberg_marquardt(kan, Rows(x, x**2), steps=5)
    with torch.no_grad():
        torch.testing.assert_close(kan(x), x**2, atol=1e-3, rtol=0)
