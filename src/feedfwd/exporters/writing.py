"""`feedfwd.export`."""

import os
import warnings
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from feedfwd.exporters.accuracy import Accuracy, measure
from feedfwd.exporters.c_files import Files
from feedfwd.exporters.pipeline import Pipeline, Precision

# A loss beyond this share of the outputs' scale is no longer mere rounding.
_LARGE_LOSS = 1e-3


class PrecisionWarning(UserWarning):
    """An export's outputs are clearly not the model's."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """What `export` wrote.

    Attributes:
        paths: The ONNX file, or the C source and its header.
        precision: That of the network's weights and arithmetic.
        stack_bytes: What one prediction needs in C; None for ONNX.
        accuracy: What was lost, if float32 was asked for or rows were given.
    """

    paths: tuple[Path, ...]
    precision: Precision
    weight_bytes: int
    stack_bytes: int | None
    accuracy: Accuracy | None


def export(
    model: Any, path: str | os.PathLike[str], *, precision: Precision | None = None, X: Any = None
) -> Export:
    """Write a fitted model, from its columns to its targets or labels, as ONNX or as C.

    Args:
        model: Any fitted estimator of this package.
        path: Ends in ".onnx" or ".c". C also gets a header, and "model.c" defines
            `void model_predict(const double *row, double *out)`.
        precision: "float32" or "float64", for the network; by default, what it was fitted in.
            Columns and targets are scaled in float64 either way.
        X: Rows on which to measure the accuracy lost. Without them, float32 is measured on rows
            drawn from the training ranges.

    Warns:
        PrecisionWarning: If more than a thousandth of the outputs' scale is lost.

    Examples:
        >>> from feedfwd import ShallowRegressor
        >>> model = ShallowRegressor(2, random_state=0).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
        >>> written = export(model, getfixture("tmp_path") / "square.c")
        >>> [path.name for path in written.paths], written.precision
        (['square.c', 'square.h'], 'float64')
    """
    path = Path(path)
    writes_c = path.suffix == ".c"
    if not writes_c and path.suffix.lower() != ".onnx":
        raise ValueError(f"the file's name must end in .onnx or .c, got {path.name!r}")
    if precision not in (None, *get_args(Precision)):
        raise ValueError(f"precision must be 'float32', 'float64' or None, got {precision!r}")
    if not writes_c and find_spec("onnx") is None:
        raise ImportError("writing ONNX needs the onnx package: pip install onnx")

    pipeline = Pipeline.of(model, precision)
    accuracy = measure(pipeline, model, X) if precision == "float32" or X is not None else None
    if accuracy and accuracy.relative_error > _LARGE_LOSS:
        message = f"{pipeline.precision} is too coarse for this model: {accuracy}"
        warnings.warn(message, PrecisionWarning, stacklevel=2)
    written = partial(Export, precision=pipeline.precision, accuracy=accuracy)
    if writes_c:
        files = Files(pipeline, path)
        files.write(accuracy)
        paths = path, files.header
        return written(paths=paths, weight_bytes=files.weight_bytes, stack_bytes=files.stack_bytes)

    from feedfwd.exporters.onnx_file import write_onnx

    weight_bytes = write_onnx(pipeline, path, accuracy)
    return written(paths=(path,), weight_bytes=weight_bytes, stack_bytes=None)
