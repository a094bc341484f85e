"""One row through the exported C, beside ONNX Runtime on the same network."""

import ctypes
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from _common import arguments, timed
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import make_friedman1

import feedfwd as ff

FLAGS = ["-O2", "-O3 -march=native"]
# Successive rows differ, so that the branches of a search are not learned.
N_ROWS = 500
EACH_ROW = """
#include "model.h"
void each_row(const double *rows, double *out, int n)
{
    for (int i = 0; i < n; i++) model_predict(rows + i * MODEL_N_COLUMNS, out + i);
}
"""
MODELS = {
    "10-64-64-1": lambda: ff.MLPRegressor((64, 64), members=1, curves=0, max_iter=100),
    "default MLP": lambda: ff.MLPRegressor(max_iter=20),
    "shallow, 32 units": lambda: ff.ShallowRegressor(32, n_init=1, max_iter=5),
    "KAN [10, 5, 1]": lambda: ff.KANRegressor((5,), max_iter=10),
    "RBF, 500 centres": lambda: ff.RBFRegressor(kernel="gaussian", centers="all", width=3.0),
}


def microseconds_a_row(each_row):
    once = timeit.timeit(each_row, number=1)
    number = max(1, int(0.02 / once))
    return np.median(timeit.repeat(each_row, number=number, repeat=7)) / number / N_ROWS * 1e6


def in_onnx_runtime(graph, X):
    """The better of one thread and the runtime's default."""
    times, feeds = [], [{"rows": row[None]} for row in X]
    for threads in (1, 0):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        run = onnxruntime.InferenceSession(graph, options).run
        times.append(microseconds_a_row(lambda run=run: [run(None, feed) for feed in feeds]))
    return min(times)


def bare_layers(ensemble):
    """Only the dense layers and SiLUs, in float32: the least that any ONNX of them must do."""
    nodes, constants, x = [], [], "rows"
    for i, (weight, bias) in enumerate(zip(ensemble.weights, ensemble.biases, strict=True)):
        if i:
            nodes.append(helper.make_node("Sigmoid", [x], [f"gate{i}"]))
            nodes.append(helper.make_node("Mul", [x, f"gate{i}"], [x := f"active{i}"]))
        for name, tensor in ((f"w{i}", weight), (f"b{i}", bias)):
            constants.append(numpy_helper.from_array(tensor.detach().squeeze(0).numpy(), name))
        nodes.append(helper.make_node("MatMul", [x, f"w{i}"], [f"product{i}"]))
        nodes.append(helper.make_node("Add", [f"product{i}", f"b{i}"], [x := f"sums{i}"]))
    width = ensemble.weights[0].shape[1]
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [1, width])
    out = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "bare", [rows], [out], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString(), np.ones((N_ROWS, width), np.float32)


def in_c(folder, compiler, flags, X, expected):
    """Microseconds a row when called from C and from Python, and the seconds to compile."""
    library = folder / f"model{FLAGS.index(flags)}.so"
    (folder / "loop.c").write_text(EACH_ROW)
    command = [compiler, "-std=c99", *flags.split(), "-shared", "-fPIC", "model.c", "loop.c"]
    _, seconds = timed(subprocess.run, [*command, "-o", library, "-lm"], cwd=folder, check=True)
    model, out = ctypes.CDLL(str(library)), np.empty(N_ROWS)
    rows, first = [ctypes.c_void_p(row.ctypes.data) for row in X], ctypes.c_void_p(out.ctypes.data)
    from_c = microseconds_a_row(lambda: model.each_row(rows[0], first, N_ROWS))
    assert np.abs(out - expected).max() < 1e-5 * expected.std()
    predict = model.model_predict
    return from_c, microseconds_a_row(lambda: [predict(row, first) for row in rows]), seconds


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--compiler", default="cc")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    X, y = make_friedman1(N_ROWS, random_state=0)
    for name in options.models:
        model = MODELS[name]().set_params(random_state=0).fit(X, y)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            written, seconds = timed(ff.export, model, folder / "model.c")
            print(
                f"{name}: {written.weight_bytes:,} bytes of weights, {written.stack_bytes:,} of "
                f"stack, written in {seconds:.2f} s"
            )
            ff.export(model, folder / "model.onnx")
            print(f"  ONNX Runtime, the export: {in_onnx_runtime(folder / 'model.onnx', X):.1f} us")
            if isinstance(model, ff.MLPRegressor):
                bare = in_onnx_runtime(*bare_layers(model.module_))
                print(f"  ONNX Runtime, bare layers: {bare:.1f} us")
            for flags in FLAGS:
                from_c, from_python, seconds = in_c(
                    folder, options.compiler, flags, X, model.predict(X)
                )
                print(
                    f"  C, {flags}: {from_c:.2f} us, {from_python:.2f} us through ctypes; "
                    f"compiled in {seconds:.1f} s"
                )


if __name__ == "__main__":
    main()
