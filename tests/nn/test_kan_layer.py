import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from feedfwd.nn import KANLayer

both_bases = pytest.mark.parametrize("basis", ["spline", "gaussian"])


def make(inputs=3, outputs=2, *args, dtype=torch.float64, **options):
    generator = torch.Generator().manual_seed(0)
    return KANLayer(inputs, outputs, *args, generator=generator, **options).to(dtype)


def rows(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(1))


def by_edges(layer, x):
    return layer.edge_values(x).sum(-2) + layer.bias


def test_the_chapters_network_has_141_parameters():
    options = {"order": 1, "basis": "gaussian", "grid_range": (-2, 2)}
    network = nn.Sequential(make(2, 5, 7, **options), make(5, 1, 7, **options))
    assert sum(p.numel() for p in network.parameters()) == 141


@both_bases
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(), (1,), (0,), (4, 5), (2, 0, 3)])
def test_output_is_the_sum_of_the_edges_for_any_leading_axes(leading, dtype, basis):
    layer, x = make(dtype=dtype, basis=basis), rows(*leading, 3, dtype=dtype)
    assert layer(x).shape == (*leading, 2)
    assert_close(layer(x), by_edges(layer, x))


@both_bases
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_lowers_the_output_but_not_the_gradients(dtype, basis):
    layer, x = make(dtype=torch.float32, basis=basis), rows(9, 3, dtype=dtype).requires_grad_()
    with torch.autocast("cpu"):
        y = layer(x)
    y.sum().backward()
    assert (y.dtype, x.grad.dtype) == (torch.bfloat16, dtype)
    assert layer.coefficients.grad.dtype == torch.float32
    assert_close(y.float(), layer(x.float()), atol=0.03, rtol=0.02)


def test_output_can_be_changed_in_place():
    layer, x = make(), rows(2, 4, 3)
    gradient = torch.autograd.grad(layer(x).relu_().sum(), layer.coefficients)
    assert_close(gradient, torch.autograd.grad(by_edges(layer, x).relu().sum(), layer.coefficients))


def test_copies_agree_after_a_forward_pass():
    layer, x = make(basis="gaussian", order=2), rows(20, 3)
    layer.fit_grid(x, grid=9)
    layer.remove_edges(torch.eye(3, 2, dtype=torch.bool))
    expected = layer(x)
    with torch.device("meta"):
        rebuilt = KANLayer(**layer.config())
    rebuilt.load_state_dict(layer.state_dict(), assign=True)
    torch.save(layer, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), rebuilt, loaded:
        assert torch.equal(other(x), expected)


def test_a_generator_leaves_the_global_one_alone():
    state = torch.get_rng_state()
    make().select([0], [0])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("order", [1, 3, 4])
def test_subdividing_keeps_a_spline_inside_and_outside_its_grid(order):
    layer, x = make(3, 2, 3, order=order), rows(50, 3)
    layer.fit_grid(x)
    before = by_edges(layer, 3 * x)
    layer.fit_grid(None, grid=12)
    assert layer.coefficients.shape == (3, 12 + order, 2)
    assert_close(by_edges(layer, 3 * x), before, atol=1e-10, rtol=0)


@both_bases
def test_a_moved_grid_spans_the_data_and_nearly_keeps_the_function(basis):
    layer, x = make(basis=basis), rows(500, 3) / 4 + 0.3
    before = layer(x)
    layer.fit_grid(x, grid=23)
    assert_close((layer.low, layer.high), tuple(x.aminmax(dim=0)))
    assert_close(layer(x), before, atol=1e-3, rtol=0)


def test_moving_the_grid_keeps_the_parameter_that_an_optimiser_holds():
    layer = make()
    held = layer.coefficients
    layer.fit_grid(rows(10, 3))
    assert layer.coefficients is held


@both_bases
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "column",
    [[0.3] * 9, [7.0] * 9, [0.0, 1.0] * 9, [0.5], [-2.0, 0.1, 3.0], [1.0, 1 + 1e-7], [0.0, 1e-44]],
    ids=["constant", "constant outside", "two values", "one row", "few rows", "rounding", "tiny"],
)
def test_degenerate_columns_keep_the_function(column, dtype, basis):
    layer, x = make(1, 2, dtype=dtype, basis=basis), torch.tensor(column, dtype=dtype)[:, None]
    before = layer(x)
    layer.fit_grid(x, grid=17)
    assert (layer.high > layer.low).all()
    assert layer.coefficients.abs().max() < 10
    assert_close(layer(x), before, atol=1e-5, rtol=0)


def test_fit_grid_names_a_bad_value_and_changes_nothing():
    layer, x = make(), rows(5, 3)
    x[3, 1] = torch.nan
    with pytest.raises(ValueError, match="nan in row 3, column 1"):
        layer.fit_grid(x, grid=10)
    assert_close(layer.state_dict(), make().state_dict())


def test_select_copies_the_chosen_edges():
    layer, x = make(4, 3), rows(20, 4)
    layer.fit_grid(x)
    layer.remove_edges(torch.eye(4, 3, dtype=torch.bool))
    small = layer.select([3, 0], torch.tensor([True, False, True]))
    assert_close(small.edge_values(x[:, [3, 0]]), layer.edge_values(x)[:, [3, 0]][..., [0, 2]])
    assert small.mask.tolist() == [[True, True], [False, True]]
    small.coefficients.data.zero_()
    assert layer.coefficients[3].all()


def test_removed_edges_stay_dead_in_training():
    layer, x, removed = make(), rows(20, 3), torch.eye(3, 2, dtype=torch.bool)
    layer.remove_edges(removed)
    layer(x).square().sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.1).step()
    assert torch.equal(layer.silu_weight == 0, removed)
    assert torch.equal((layer.coefficients == 0).all(1), removed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": 0}, "grid must be at least 1, got 0"),
        ({"order": 0}, "order must be at least 1, got 0"),
        ({"basis": "fourier"}, "basis must be one of"),
        ({"grid_range": (1, 1)}, "grid_range must be"),
        ({"grid_range": (0, float("inf"))}, "grid_range must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


def test_a_narrow_input_is_not_broadcast():
    with pytest.raises(ValueError, match=r"size 3, got shape \(5, 1\)"):
        make()(rows(5, 1))
