import copy
import io
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from feedfwd.nn import KAN
from feedfwd.solvers import Rows, gradient_descent, levenberg_marquardt


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def uniform(*shape, seed=0):
    return torch.rand(shape, generator=seeded(seed), dtype=torch.float64) * 2 - 1


def network(widths, seed=0, **options):
    return KAN(widths, generator=seeded(seed), **options).double()


def size(module):
    return sum(p.numel() for p in module.parameters())


@torch.no_grad()
def make_linear(layer, slopes):
    """Turn every edge into `slope * x`."""
    peaks = (torch.arange(layer.n_basis).double() - 1) * 2 / layer.grid - 1
    layer.coefficients.copy_(torch.tensor(slopes).double()[:, None] * peaks[:, None])
    layer.silu_weight.zero_()
    layer.bias.zero_()


def test_leading_dimensions_work_as_in_linear():
    kan, x = network([3, (2, 1), 2]), uniform(4, 5, 3)
    torch.testing.assert_close(kan(x), kan(x.flatten(0, 1)).view(4, 5, 2))
    torch.testing.assert_close(kan(x[0, 0]), kan(x)[0, 0])


def test_a_multiplication_node_multiplies():
    kan, x = network([2, (1, 1)]), uniform(20, 2)
    make_linear(kan.layers[0], [[1, 1, 0], [1, 0, 1]])
    torch.testing.assert_close(kan(x), torch.stack([x.sum(1), x.prod(1)], 1))


def test_refining_the_grids_keeps_the_function():
    kan, x = network([2, (2, 1), 1]), uniform(200, 2)
    kan.fit_grid(x, margin=0.1)
    before = kan(x)
    kan.fit_grid(x, [10, 20], margin=0.1)
    assert [layer.grid for layer in kan.layers] == [10, 20]
    torch.testing.assert_close(kan(x), before)
    hidden = list(kan.layer_inputs(x))[1]
    assert (kan.layers[1].low < hidden.amin(0)).all()
    assert (kan.layers[1].high > hidden.amax(0)).all()


@pytest.mark.parametrize(
    "x",
    [torch.full((50, 2), 0.3), uniform(50, 2).sign(), uniform(3, 2), uniform(1, 2)],
    ids=["constant", "two values", "fewer rows than knots", "one row"],
)
def test_a_grid_update_on_degenerate_columns_keeps_the_function(x):
    kan, x = network([2, 3, 1]), x.double()
    before = kan(x)
    kan.fit_grid(x, 20)
    assert all(p.isfinite().all() for p in kan.parameters())
    torch.testing.assert_close(kan(x), before, atol=1e-3, rtol=0)


def test_roughness_is_the_mean_squared_derivative():
    kan, x = network([1, 1], grid=100), torch.linspace(-1, 1, 400).double()[:, None]
    kan.layers[0].silu_weight.requires_grad_(False).zero_()
    levenberg_marquardt(kan, Rows(x, x**2))
    assert kan.roughness(1).item() == pytest.approx(4 / 3, rel=0.1)
    assert kan.roughness(2).item() == pytest.approx(4, rel=0.1)
    assert kan.roughness(3).item() == pytest.approx(0, abs=1e-3)


def test_the_roughness_matrix_gives_the_roughness():
    kan = network([2, 3, 2], grid=[4, 7])
    kan.layers[0].bias.requires_grad_(False)
    w = nn.utils.parameters_to_vector(p for p in kan.parameters() if p.requires_grad)
    torch.testing.assert_close(w @ kan.roughness_matrix(3) @ w, kan.roughness(3))


def test_importance_of_a_linear_network_is_each_part_s_share():
    kan, x = network([3, 2, 1]), uniform(500, 3)
    make_linear(kan.layers[0], [[1, 0], [0, 2], [0, 0]])
    make_linear(kan.layers[1], [[3], [2]])
    shares = x.std(0) * torch.tensor([3, 4, 0]) / kan(x).std().detach()
    found = kan.importance(x)
    torch.testing.assert_close(found.inputs, shares)
    torch.testing.assert_close(found.nodes[0], shares[:2])
    torch.testing.assert_close(found.edges[0], shares.diag()[:, :2])


def test_pruning_removes_idle_edges_nodes_and_inputs_and_keeps_the_function():
    kan, x = network([3, (2, 2), 1]), uniform(100, 3)
    make_linear(kan.layers[0], [[1, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]])
    make_linear(kan.layers[1], [[1], [1], [0], [2]])
    with torch.no_grad():
        kan.layers[0].coefficients += 0.25
    pruned = kan.prune(x)
    assert pruned.config()["widths"] == [3, [1, 1], 1]
    assert pruned.columns == [0, 2]
    assert pruned.layers[0].mask.sum() == 3
    assert size(pruned) < size(kan) / 2
    torch.testing.assert_close(pruned(x), kan(x))
    assert pruned.importance(x).inputs[1] == 0
    assert kan.layers[0].mask is None


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)).filter(sum), min_size=1, max_size=3),
    st.sampled_from([0.0, 0.1, 0.5, 1e9]),
)
def test_pruning_leaves_a_path_and_training_goes_on_without_the_removed_edges(nodes, threshold):
    x = uniform(40, 3)
    pruned = network([3, *nodes]).prune(x, threshold).prune(x, threshold)
    assert (pruned(x).std(0) > 0).all()
    rows = Rows(x, x.sum(1, keepdim=True).expand(-1, pruned.out_features))
    gradient_descent(pruned, rows, steps=2, batch_size=40, learning_rate=0.01, generator=seeded())
    levenberg_marquardt(pruned, rows, steps=2, penalty=1e-6 * pruned.roughness_matrix())
    assert pruned(x).isfinite().all()
    for layer in pruned.layers:
        assert not layer.coefficients.transpose(1, 2)[~layer.mask].any()
        assert not layer.silu_weight[~layer.mask].any()


def test_the_sparsity_penalty_lets_idle_inputs_be_pruned():
    kan, x = network([3, 3, 1]), uniform(100, 3)
    gradient_descent(
        kan,
        Rows(x, x[:, :1] ** 2),
        steps=150,
        batch_size=100,
        learning_rate=0.03,
        penalty=lambda: 3e-3 * kan.sparsity(x),
        generator=seeded(),
    )
    assert kan.prune(x).columns == [0]


def test_an_edge_curve_is_the_edge_s_function():
    kan = network([2, 3, 1])
    positions, values = kan.edge_curve(0, 1, 2, points=7)
    torch.testing.assert_close(positions, torch.linspace(-1, 1, 7).double())
    expected = kan.layers[0].edge_values(positions[:, None].expand(-1, 2))[:, 1, 2]
    torch.testing.assert_close(values, expected)


def test_a_pruned_network_is_rebuilt_from_its_config_and_copies_after_a_forward_pass():
    x = uniform(30, 4)
    kan = network([4, (3, 1), 1], grid=[3, 6]).prune(x, 0.4)
    expected = kan(x)
    with torch.device("meta"):
        rebuilt = KAN(**kan.config())
    rebuilt.load_state_dict(kan.state_dict(), assign=True)
    torch.save(kan, io.BytesIO())
    for twin in (rebuilt, copy.deepcopy(kan), pickle.loads(pickle.dumps(kan))):
        torch.testing.assert_close(twin(x), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KAN([2]), "widths must be"),
        (lambda: KAN([2, 0, 1]), "a width must be"),
        (lambda: KAN([2, 3, 1], grid=[5]), "grid must be one number or 2"),
        (lambda: KAN([2, 1], columns=[2]), "columns must lie"),
        (lambda: KAN([2, 1], columns=[0])(torch.zeros(3)), "must have size 2"),
        (lambda: KAN([2, 1]).prune(torch.full((3, 2), torch.nan)), "only finite"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_config_follows_a_mask_on_one_layer_only():
    kan = KAN([2, 3, 1], generator=torch.Generator().manual_seed(0))
    kan.layers[1].remove_edges(torch.tensor([[True], [False], [False]]))
    twin = KAN(**kan.config())
    twin.load_state_dict(kan.state_dict())
    assert twin.layers[0].mask is None
    assert twin.layers[1].mask.flatten().tolist() == [False, True, True]
