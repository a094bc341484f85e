"""The KAN layer's Triton kernels, against plain torch in float64."""

import copy
import sys

import pytest
import torch
from torch.testing import assert_close

from feedfwd._kernels import kan
from feedfwd.nn import KANLayer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
# rows, inputs, outputs, grid: for the fused kernels, and for those around cuBLAS
NARROW, WIDE = (37, 19, 21, 4), (9001, 131, 517, 6)
TOLERANCE = {torch.float32: 5e-5, torch.bfloat16: 6e-3, torch.float16: 1e-3}


def make(rows, inputs, outputs, grid, dtype=torch.float32, **options):
    """A layer with a grid of its own for each input, and inputs partly outside it."""
    generator = torch.Generator().manual_seed(0)
    layer = KANLayer(inputs, outputs, grid, generator=generator, **options)
    layer.coefficients.data *= 4
    layer.low += 0.5 * torch.rand(inputs, generator=generator)
    x = 0.7 * torch.randn(rows, inputs, generator=generator)
    return layer.to("cuda", dtype), x.to("cuda", dtype).requires_grad_()


def value_and_gradients(layer, x):
    y = layer(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y)
    return y, *torch.autograd.grad(y, [t for t in (x, *layer.parameters()) if t.requires_grad], dy)


def check(layer, x, dtype=torch.float32):
    with torch.autocast("cuda", dtype, enabled=dtype != layer.bias.dtype):
        found = value_and_gradients(layer, x)
    expected = value_and_gradients(copy.deepcopy(layer).double(), x.double())
    assert found[0].grad_fn.name() == "_KernelBackward"
    assert found[0].dtype == dtype
    errors = [((a - b).norm() / b.norm()).item() for a, b in zip(found, expected, strict=True)]
    print(errors)
    assert all(error < TOLERANCE[dtype] for error in errors), errors


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1, 1), NARROW, (9001, 301, 131, 20), (512, 64, 64, 5), WIDE, (4096, 1024, 1024, 20)],
    ids=str,
)
def test_kernels_match_plain_torch(shape, dtype):
    check(*make(*shape, dtype), dtype)


@pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
@pytest.mark.parametrize(
    "options", [{"basis": "gaussian", "order": 1}, {"order": 2}, {"order": 5}], ids=str
)
def test_other_bases(shape, options):
    check(*make(*shape, **options))


@pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(shape, dtype):
    check(*make(*shape), dtype)


@pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
def test_frozen_weights_frozen_inputs_and_a_view_off_alignment(shape):
    layer, x = make(*shape)
    check(layer, x.detach())
    check(layer, torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x))
    check(layer.requires_grad_(False), x)


@pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
def test_results_repeat_and_a_bad_value_spoils_only_its_row(shape):
    layer, x = make(*shape)
    clean = value_and_gradients(layer, x)
    assert_close(value_and_gradients(layer, x), clean, atol=0, rtol=0)
    x.data[:3, 1] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    y, dx, *_ = value_and_gradients(layer, x)
    assert not y[:3].isfinite().any()
    assert_close((y[3:], dx[3:]), (clean[0][3:], clean[1][3:]), atol=0, rtol=0)


def test_second_derivatives():
    def curvature(layer, x):
        (slope,) = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x)[0].float()

    layer, x = make(*NARROW)
    assert_close(curvature(layer, x), curvature(layer.double(), x.double()), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
def test_compile_and_cuda_graphs_keep_the_kernels(shape):
    layer, x = make(*shape)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_close(value_and_gradients(compiled, x), value_and_gradients(layer, x), atol=0, rtol=0)
    with torch.no_grad():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = layer(x)
        x.neg_()
        graph.replay()
        assert_close(y, layer(x))


def test_without_triton_plain_torch_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setattr(kan, "_triton_runs", kan._triton_runs.__wrapped__)
    layer, x = make(*NARROW)
    assert layer(x).grad_fn.name() != "_KernelBackward"
