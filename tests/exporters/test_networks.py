"""Each kind of module through each back end, in shapes that a default fit may not choose."""

import numpy as np
import pytest
import torch
from exported import assert_close, needs_compiler, run_c, run_onnx
from onnx import TensorProto, helper

from feedfwd import nn
from feedfwd.exporters.c_function import Function
from feedfwd.exporters.graph import apply, evaluate, rows
from feedfwd.exporters.networks import forward
from feedfwd.exporters.onnx_nodes import Nodes
from feedfwd.functional.radial import KERNELS
from feedfwd.symbolic.module import Expression
from feedfwd.symbolic.tree import FUNCTIONS

RANDOM = {"generator": torch.Generator().manual_seed(0)}
X = np.random.default_rng(0).normal(size=(60, 5)) * np.repeat([0.3, 2, 40], 20)[:, None]
X[0], X[1], X[2] = -1, 0, 1  # on knots
FIRST, SECOND = ["column", 0], ["column", 1]


def shaken(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.3 * torch.randn(parameter.shape, **RANDOM)
    return module.double().eval()


def pruned(kan):
    kan.layers[0].remove_edges(torch.arange(5)[:, None].expand(5, 6) == 2)
    return kan.prune(torch.tensor(X[:20]).float(), 0.05)


MODULES = {
    "ensemble": nn.MLPEnsemble(5, [11, 11, 8], 3, members=3, n_curved=4, **RANDOM),
    "one member": nn.MLPEnsemble(5, [1], 1, members=1, n_curved=1, intervals=7, **RANDOM),
    "no curves": nn.MLPEnsemble(5, [9], 2, members=2, **RANDOM),
    **{
        activation: nn.MLP(5, [10], 2, activation=activation, norm=None, dropout=0, **RANDOM)
        for activation in ("gelu", "relu", "silu", "sigmoid", "tanh")
    },
    **{kernel: nn.RBF(5, 13, 2, kernel=kernel, **RANDOM) for kernel in KERNELS},
    "one centre": nn.RBF(5, 1, 1, **RANDOM),
    "linear splines": nn.KAN([5, 1, 1], grid=1, order=1, **RANDOM),
    "quintic splines": nn.KAN([5, 9, 2], grid=[7, 3], order=5, **RANDOM),
    "gaussian edges": nn.KAN([5, 3, 2], basis="gaussian", **RANDOM),
    "products": nn.KAN([5, (1, 2), (0, 2)], **RANDOM),
    "pruned": pruned(nn.KAN([5, (2, 2), 1], **RANDOM)),
    "a bare number": Expression(["mul", ["pi"], ["ratio", 1, 2]], 5),
    "a bare column": Expression(SECOND, 5),
    "powers": Expression(
        [
            "add",
            ["pow", FIRST, ["ratio", 3, 1]],
            ["pow", ["fitted", 1.5, None], ["sin", SECOND]],
            ["pow", ["cosh", FIRST], ["ratio", 1, 2]],
        ],
        5,
    ),
}
MODULES = {name: shaken(module) for name, module in MODULES.items()}


def in_numpy(output, table, folder):
    return evaluate(output, table)


def in_onnx(output, table, folder):
    nodes = Nodes(reserved=[])
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["n", size])]
        for name, size in (("rows", table.shape[1]), (nodes.compute(output, "rows"), output.size))
    ]
    graph = helper.make_graph(nodes.nodes, "test", *ends, nodes.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return run_onnx(folder / "net.onnx", table)[0]


def in_c(output, table, folder):
    function = Function(output)
    head = "void net_predict(const double *row, double *out)"
    parts = "#include <math.h>\n#include <stdint.h>", *function.definitions, head
    (folder / "net.c").write_text("\n".join([*parts, "{", function.body, "}\n"]))
    return run_c(folder / "net.c", table, output.size, "-O1")


back_ends = pytest.mark.parametrize(
    "back_end", [in_numpy, in_onnx, pytest.param(in_c, marks=needs_compiler)]
)


@back_ends
@pytest.mark.parametrize("name", MODULES)
def test_a_module_keeps_its_function(name, back_end, tmp_path):
    # Under torch.func a KAN takes its plain path, which needs no compiling.
    expected = torch.func.vjp(MODULES[name], torch.tensor(X))[0].detach().numpy()
    assert_close(back_end(forward(MODULES[name], rows(5)), X, tmp_path), expected, 1e-10)


@back_ends
@pytest.mark.parametrize("name", ["ensemble", "products"])
def test_no_row_reads_outside_a_table(name, back_end, tmp_path):
    extreme = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300])[:, None].repeat(5, 1)
    assert np.isnan(back_end(forward(MODULES[name], rows(5)), extreme, tmp_path)[0]).all()


@back_ends
@pytest.mark.parametrize("name", [*FUNCTIONS, "erf", "sigmoid", "silu"])
def test_a_function_has_all_its_digits_and_its_domain(name, back_end, tmp_path):
    sizes = np.concatenate([np.geomspace(1e-12, 600, 90), np.linspace(0, 6, 61), [1 - 1e-9]])
    table = np.concatenate([sizes, -sizes, [np.nan]])[:, None]
    with np.errstate(all="ignore"):
        expected = getattr(torch.nn.functional if name == "silu" else torch, name)(
            torch.tensor(table)
        )
    found = back_end(apply(name, rows(1)), table, tmp_path)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-15 * (name == "cos"))


@needs_compiler
def test_the_fast_exponential_is_exact_to_float32(tmp_path):
    table = np.concatenate([np.linspace(-100, 100, 2001), [1e30, -1e9]]).reshape(-1, 1)
    table = table.astype(np.float32).astype(np.float64)
    silu = apply("silu", rows(1).cast(np.float32)).cast(np.float64)
    expected = torch.nn.functional.silu(torch.tensor(table))
    np.testing.assert_allclose(in_c(silu, table, tmp_path), expected, rtol=3e-7, atol=1e-25)


def test_an_unknown_layer_is_refused():
    with pytest.raises(ValueError, match="LayerNorm"):
        forward(nn.MLP(5, [4], 1), rows(5))
