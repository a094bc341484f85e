"""Running exported files as their users do: in ONNX Runtime, and through a C compiler."""

import ctypes
import shutil
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
needs_compiler = pytest.mark.skipif(shutil.which("cc") is None, reason="there is no C compiler")


def session(path):
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_onnx(path, X):
    """Every output, for an array or for a DataFrame's columns as they come."""
    if not isinstance(X, pd.DataFrame):
        return session(path).run(None, {"rows": X})
    runtime, feeds = session(path), {}
    for argument in runtime.get_inputs():
        cells = X[argument.name]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        feeds[argument.name] = cells.to_numpy(object if "string" in argument.type else float)
    return runtime.run(None, feeds)


def compiled(source, *flags):
    library = source.with_suffix(".so")
    command = ["cc", *STRICT, *(flags or ["-O2"]), "-shared", "-fPIC", source, "-o", library, "-lm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return ctypes.CDLL(str(library))


def run_c(source, rows, n_outputs, *flags):
    predict = getattr(compiled(source, *flags), f"{source.stem}_predict")
    rows, outputs = np.ascontiguousarray(rows), np.full((len(rows), n_outputs), np.nan)
    for row, out in zip(rows, outputs, strict=True):
        predict(row.ctypes, out.ctypes)
    return outputs


def assert_close(actual, expected, tolerance=1e-5):
    """To `tolerance` of the outputs' spread, or of a row's own size if it is far beyond that."""
    expected = np.reshape(expected, actual.shape)
    center = np.median(expected)
    spread = np.quantile(np.abs(expected - center), 0.9) or 1
    np.testing.assert_allclose(
        actual - center, expected - center, rtol=tolerance, atol=tolerance * spread, equal_nan=False
    )
