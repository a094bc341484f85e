"""The ONNX model: its inputs, its outputs and its own documentation."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from feedfwd.exporters.accuracy import Accuracy
from feedfwd.exporters.description import (
    describe_columns,
    describe_outputs,
    describe_values,
    label_texts,
    quoted,
)
from feedfwd.exporters.onnx_nodes import Nodes
from feedfwd.exporters.pipeline import Pipeline
from feedfwd.storage.atomic import replacing
from feedfwd.tables.columns import UNSEEN, Category, FreeText

# The versions of ONNX 1.12 (2022), so that runtimes of that age can load the file.
_IR_VERSION, _OPSET, _ML_OPSET = 8, 17, 2
_ML = "ai.onnx.ml"
_ROWS = "n_rows"
# An ONNX string cannot be null. ONNX Runtime's Python interface turns gaps into the last three.
_GAPS = ("", "nan", "None", "<NA>")


def write_onnx(pipeline: Pipeline, path: Path, accuracy: Accuracy | None) -> int:
    """Write the model, and return the bytes of its constants."""
    model = _model(pipeline, accuracy)
    with replacing(path) as temporary:
        temporary.write_bytes(model.SerializeToString())
    return sum(len(constant.raw_data) for constant in model.graph.initializer)


def _model(pipeline: Pipeline, accuracy: Accuracy | None) -> ModelProto:
    encoding = pipeline.encoding
    nodes = Nodes(reserved=encoding.names)
    inputs, rows = (_named_inputs if encoding.named else _one_input)(pipeline, nodes)
    outputs = _outputs(pipeline, nodes, nodes.compute(pipeline.output, rows))
    graph = helper.make_graph(nodes.nodes, pipeline.estimator, inputs, outputs, nodes.constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    if any(node.domain == _ML for node in nodes.nodes):
        opsets.append(helper.make_opsetid(_ML, _ML_OPSET))
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="feedfwd"
    )
    model.doc_string = f"A fitted {pipeline.estimator}, in {pipeline.precision}. "
    model.doc_string += describe_values(pipeline) + (f" Measured {accuracy}." if accuracy else "")
    facts = {
        "columns": encoding.names,
        "categories": {c.name: c.levels for c in encoding.columns if isinstance(c, Category)},
        "targets": pipeline.targets.names,
        "labels": [] if pipeline.classes is None else label_texts(pipeline.classes),
    }
    helper.set_model_props(model, {name: json.dumps(fact) for name, fact in facts.items()})
    return model


def _one_input(pipeline: Pipeline, nodes: Nodes) -> tuple[list[ValueInfoProto], str]:
    lines = []
    for position, (column, meaning) in enumerate(describe_columns(pipeline)):
        if isinstance(column, Category) and column.levels:
            codes = (f"{code} for {quoted(level)}" for code, level in enumerate(column.levels))
            meaning += f": {', '.join(codes)}, {UNSEEN:.0f} for any other"
        lines.append(f"column {position}: {meaning}")
    shape = _ROWS, len(lines)
    rows = helper.make_tensor_value_info("rows", TensorProto.DOUBLE, shape, "\n".join(lines))
    return [rows], rows.name


def _named_inputs(pipeline: Pipeline, nodes: Nodes) -> tuple[list[ValueInfoProto], str]:
    inputs, columns = [], []
    for position, (column, meaning) in enumerate(describe_columns(pipeline)):
        if not column.name:
            raise ValueError(f"ONNX needs a name for each input, but column {position} has none")
        numbers, kind = column.name, TensorProto.DOUBLE
        if isinstance(column, Category | FreeText):
            codes = _codes(column)
            gaps = [quoted(text) for text, code in codes.items() if math.isnan(code)]
            meaning += f"; a gap is {' or '.join(gaps)}"
            encoded = nodes.add(
                "LabelEncoder",
                column.name,
                domain=_ML,
                keys_strings=list(codes),
                values_floats=list(codes.values()),
                default_float=UNSEEN,
            )
            numbers, kind = nodes.add("Cast", encoded, to=TensorProto.DOUBLE), TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(column.name, kind, [_ROWS], meaning))
        columns.append(nodes.add("Unsqueeze", numbers, nodes.constant([1])))
    return inputs, nodes.add("Concat", *columns, axis=1)


def _codes(column: Category | FreeText) -> dict[str, float]:
    """The code of each spelling that a level is likely to have.

    ONNX cannot trim text, and folds its case only through a locale that may not be installed.
    """
    levels = column.levels if isinstance(column, Category) else ()
    spellings = []
    for level in levels:
        whole = level.partition(".")[0].lstrip("0") or "0"
        cases = level, level.lower(), level.upper(), level.title(), level.capitalize()
        spellings += [*cases, f" {level}", f"{level} ", whole, f"{whole}.0"]
    codes = column.read(pd.Series(spellings, dtype=object)).tolist()
    known = {text: code for text, code in zip(spellings, codes, strict=True) if code != UNSEEN}
    return known | {text: math.nan for text in _GAPS if text not in levels}


def _outputs(pipeline: Pipeline, nodes: Nodes, values: str) -> list[ValueInfoProto]:
    """With the axes that `predict`, `predict_proba` or `decision_function` gives."""

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in pipeline.encoding.names else name

    classes, name = pipeline.classes, unused(pipeline.output_kind)
    is_flat = pipeline.targets.flat if classes is None else pipeline.is_lead
    if is_flat:
        nodes.add("Squeeze", values, nodes.constant([1]), output=name)
    else:
        nodes.add("Identity", values, output=name)
    shape = (_ROWS,) if is_flat else (_ROWS, pipeline.output.size)
    meaning = "\n".join(describe_outputs(pipeline))
    outputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape, meaning)]
    if classes is None:
        return outputs

    labels = pd.Series(classes).infer_objects().to_numpy()
    if labels.dtype.kind not in "biuf":
        labels = np.array(label_texts(classes), dtype=object)
    if pipeline.is_lead:
        leads = nodes.add("Greater", name, nodes.constant(0.0))
        best, labels = nodes.add("Cast", leads, to=TensorProto.INT64), labels[[0, -1]]
    else:
        best = nodes.add("ArgMax", name, axis=1, keepdims=0)
    label = nodes.add("Gather", nodes.constant(labels), best, output=unused("label"))
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    return [*outputs, helper.make_tensor_value_info(label, kind, [_ROWS])]
