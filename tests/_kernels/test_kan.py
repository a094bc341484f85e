"""The KAN layer's dispatch and its numba kernel, against plain torch in float64."""

import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.testing import assert_close

from feedfwd._kernels import kan_cpu, lanes
from feedfwd._kernels.kan import kan
from feedfwd.functional.kan import kan as plain_kan

CUBIC = {"order": 3, "basis": "spline"}


def arguments(rows=7, inputs=3, outputs=2, grid=4, order=3, dtype=torch.float64):
    """`x`, partly outside the grid, the three weights, `low` and `high`."""
    generator = torch.Generator().manual_seed(0)
    shapes = (rows, inputs), (inputs, grid + order, outputs), (inputs, outputs), (outputs,)
    leaves = [torch.randn(s, generator=generator, dtype=dtype).requires_grad_() for s in shapes]
    low, high = torch.rand(2, inputs, generator=generator, dtype=dtype) + 0.5
    return [*leaves, -low, high]


def value_and_gradients(function, tensors, order=3):
    y = function(*tensors, order=order, basis="spline")
    dy = torch.arange(y.numel(), dtype=y.dtype).view(y.shape).remainder(7) - 2.5
    return y, *torch.autograd.grad(y, [t for t in tensors if t.requires_grad], dy)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("dtype", "order", "tolerance"),
    [(torch.float32, 3, 1e-5), (torch.float64, 3, 1e-13), (torch.float64, 1, 1e-13)],
)
@settings(max_examples=15)
@given(shape=st.tuples(*(st.integers(1, most) for most in (300, 35, 35, 12))))
@example(shape=(1, 1, 1, 1))
@example(shape=(513, 17, 33, 50))
@example(shape=(100, 16, 80, 5))
def test_kernel_matches_plain_torch(dtype, order, tolerance, shape):
    tensors = arguments(*shape, order, dtype)
    found = value_and_gradients(kan, tensors, order)
    expected = value_and_gradients(plain_kan, [t.double() for t in tensors], order)
    assert found[0].grad_fn.name() == "_KernelBackward"
    for ours, truth in zip(found, expected, strict=True):
        assert (ours - truth).norm() <= tolerance * truth.norm()


@pytest.mark.parametrize(
    "wanted", range(6), ids=["x", "coefficients", "silu", "bias", "low", "high"]
)
def test_each_gradient_alone(wanted):
    tensors = [t.detach().requires_grad_(i == wanted) for i, t in enumerate(arguments())]
    assert_close(value_and_gradients(kan, tensors), value_and_gradients(plain_kan, tensors))


def test_strided_tensors_and_inputs_on_the_knots():
    _, coefficients, silu_weight, bias, low, high = arguments()
    x = torch.lerp(low, high, torch.linspace(0, 1, 5, dtype=low.dtype)[:, None]).requires_grad_()
    tensors = [t.mT.contiguous().mT for t in (x, coefficients, silu_weight)] + [bias, low, high]
    assert_close(value_and_gradients(kan, tensors), value_and_gradients(plain_kan, tensors))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_kernels_silu_is_torchs_at_every_size(dtype):
    _, coefficients, silu_weight, bias, low, high = arguments(1, 1, 1, dtype=dtype)
    sizes = torch.logspace(-30, 30, 2000, dtype=dtype)
    x = torch.cat([-sizes, sizes, torch.linspace(-800, 800, 16001)])[:, None]
    y = kan(x, 0 * coefficients, silu_weight**0, 0 * bias, low, high, **CUBIC)
    eps = torch.finfo(dtype).eps
    assert_close(y, torch.nn.functional.silu(x), rtol=4 * eps, atol=eps / 10)


def test_the_number_of_threads_changes_no_bit(threads):
    tensors = arguments(700, 50, 37, dtype=torch.float32)
    threads(1)
    alone = value_and_gradients(kan, tensors)
    threads(3)
    assert_close(value_and_gradients(kan, tensors), alone, atol=0, rtol=0)


@pytest.mark.parametrize("function", [kan, plain_kan])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_bad_value_spoils_only_its_row(function, bad):
    tensors = arguments(dtype=torch.float32)
    clean = value_and_gradients(function, tensors)
    tensors[0].data[2, 1] = bad
    y, dx, *_ = value_and_gradients(function, tensors)
    others = torch.arange(len(y)) != 2
    assert not y[2].isfinite().any()
    assert_close((y[others], dx[others]), (clean[0][others], clean[1][others]))


@pytest.mark.parametrize("index", range(6))
def test_a_tensor_of_the_wrong_size_never_reaches_the_kernel(index):
    tensors = arguments(inputs=3, outputs=3)
    tensors[index] = tensors[index][..., :2]
    with pytest.raises(RuntimeError):
        kan(*tensors, **CUBIC)


def test_nothing_but_the_arguments_is_kept_for_backward():
    tensors, kept = arguments(grid=50), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.data_ptr()), id):
        kan(*tensors, **CUBIC)
    assert kept == [t.data_ptr() for t in tensors]


def test_second_derivatives_with_weights_used_twice():
    *leaves, low, high = arguments(3, 2, 2, grid=2)

    def twice(x, *weights):
        return kan(kan(x, *weights, low, high, **CUBIC), *weights, low, high, **CUBIC)

    first = torch.autograd.grad(twice(*leaves).sum(), leaves)
    assert_close(torch.autograd.grad(twice(*leaves).sum(), leaves, create_graph=True), first)
    assert torch.autograd.gradgradcheck(twice, leaves, fast_mode=True)


# Forward mode loads torch's own scripted decompositions.
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is")
def test_every_way_to_a_jacobian_agrees():
    x, *rest = arguments()

    def layer(x):
        return kan(x, *rest, **CUBIC)

    row = x[0].detach()
    jacobian = torch.autograd.functional.jacobian(layer, row)
    assert_close(torch.autograd.functional.jacobian(layer, row, vectorize=True), jacobian)
    assert_close(torch.func.vmap(torch.func.jacrev(layer))(x)[0], jacobian)
    assert_close(torch.func.jacfwd(layer)(row), jacobian)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(row, row))).tangent
    assert_close(tangent, jacobian @ row)
    hessian = torch.autograd.functional.hessian(lambda x: layer(x).sum(), row)
    assert_close(torch.func.hessian(lambda x: layer(x).sum())(row), hessian)


def test_compile_keeps_the_kernel_in_one_graph():
    tensors = arguments(dtype=torch.float32)
    compiled = torch.compile(kan, backend="aot_eager", fullgraph=True)
    expected = value_and_gradients(kan, tensors)
    assert_close(value_and_gradients(compiled, tensors), expected, atol=0, rtol=0)


def test_export_holds_only_torchs_own_operators():
    class Layer(torch.nn.Module):
        def forward(self, *tensors):
            return kan(*tensors, **CUBIC)

    tensors = [t.detach() for t in arguments(dtype=torch.float32)]
    program = torch.export.export(Layer(), tuple(tensors))
    assert not any("feedfwd" in str(node.target) for node in program.graph.nodes)
    assert_close(program.module()(*tensors), kan(*tensors, **CUBIC))


def test_a_small_prediction_does_not_load_numba():
    script = (
        "import sys, torch; from feedfwd.nn import KANLayer; torch.set_grad_enabled(False);"
        "KANLayer(8, 5).double()(torch.zeros(100, 8).double()); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_change_to_lanes_reaches_numbas_cache():
    assert zlib.crc32(Path(lanes.__file__).read_text().encode()) == kan_cpu.LANES_CHECKSUM
