"""A graph as ONNX nodes, over tensors whose first axis is the table's rows."""

import math
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from feedfwd.exporters.graph import Value, apply, steps

_OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "isnan": "IsNaN",
}
"""Any other elementwise operation has its own name, with a capital."""


class Nodes:
    """The nodes and constants of one ONNX graph. Their names avoid those in `reserved`."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        taken = set(reserved)
        self._unused_names = (name for n in count() if (name := f"t{n}") not in taken)
        self._constant_names: dict[tuple[Any, ...], str] = {}
        self._names: dict[Value, str] = {}

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or next(self._unused_names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, data: ArrayLike) -> str:
        array = np.asarray(data)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constant_names:
            self._constant_names[key] = next(self._unused_names)
            self.constants.append(numpy_helper.from_array(array, self._constant_names[key]))
        return self._constant_names[key]

    def compute(self, output: Value, rows: str) -> str:
        """The name of the tensor that holds `output`, given that of the numeric rows."""
        for value in steps(output):
            if value in self._names or value.op == "constant":
                continue
            if value.op == "rows":
                self._names[value] = rows
            elif value.op in _SUBSTITUTES and (value.dtype == np.float64 or value.op == "silu"):
                self._names[value] = self.compute(_SUBSTITUTES[value.op](*value.operands), rows)
            else:
                self._names[value] = self._render(value)
        return self._names[output]

    def _name(self, value: Value) -> str:
        return self.constant(value.data) if value.op == "constant" else self._names[value]

    def _render(self, value: Value) -> str:
        if value.op == "dense":
            return self._dense(*value.operands)
        if value.op == "lookup":
            return self._lookup(*value.operands, axis=value.data)
        inputs = [self._name(operand) for operand in value.operands]
        match value.op:
            case "cast":
                return self.add("Cast", *inputs, to=helper.np_dtype_to_tensor_dtype(value.dtype))
            case "reshape":
                return self.add("Reshape", *inputs, self.constant([-1, *value.shape]))
            case "take":
                return self.add("Gather", *inputs, self.constant(value.data), axis=1)
            case "concatenate":
                return self.add("Concat", *inputs, axis=1)
            case "sum":
                return self.add("ReduceSum", *inputs, self.constant([value.data + 1]))
            case "max":
                return self.add("ReduceMax", *inputs, axes=[value.data + 1])
            case "fmod":
                return self.add("Mod", *inputs, fmod=1)
        return self.add(_OPERATORS.get(value.op, value.op.capitalize()), *inputs)

    def _dense(self, x: Value, weights: Value, bias: Value) -> str:
        if len(weights.shape) == 2:
            return self.add("Gemm", self._name(x), self._name(weights), self._name(bias))
        # With the networks first, each multiplies all rows at once.
        stacked = self.add("Transpose", self._name(x), perm=[1, 0, 2])
        product = self.add("MatMul", stacked, self._name(weights))
        return self.add("Add", self.add("Transpose", product, perm=[1, 0, 2]), self._name(bias))

    def _lookup(self, table: Value, positions: Value, *, axis: int) -> str:
        """One Gather, from the table with its outer axes laid end to end."""
        outer, inner = table.shape[:axis], table.shape[axis + 1 :]
        starts = np.arange(math.prod(outer)).reshape(*outer, 1) * table.shape[axis]
        whole = self.add("Cast", self._name(positions), to=TensorProto.INT64)
        places = self.add("Add", whole, self.constant(starts))
        return self.add("Gather", self.constant(table.data.reshape(-1, *inner)), places)


def _silu(x: Value) -> Value:
    return x * apply("sigmoid", x)


def _cos(x: Value) -> Value:
    sine = apply("sin", x * 0.5)
    return 1 - sine * sine * 2


def _cosh(x: Value) -> Value:
    return (apply("exp", x) + apply("exp", x * -1)) * 0.5


def _atan(x: Value) -> Value:
    """The float32 angle, plus the tangent of what it lacks, which leaves an error of 1e-21."""
    x = x.clip(-1e30, 1e30)
    rough = apply("atan", x.cast(np.float32)).cast(np.float64)
    sine, cosine = apply("sin", rough), apply("sin", math.pi / 2 - rough)
    return rough + (x * cosine - sine) / (cosine + x * sine)


def _erf(x: Value) -> Value:
    """The integral itself, by Gauss-Legendre: half of a 36-point rule, within 1e-12."""
    points, weights = (half[18:] for half in np.polynomial.legendre.leggauss(36))
    column = x.clip(-5.2, 5.2).reshape(-1, 1)
    mean = (apply("exp", column * column * -(points**2)) * weights).sum(1)
    return (mean * column * (2 / math.sqrt(math.pi))).reshape(*x.shape)


# ONNX has no SiLU. ONNX Runtime lacks the others in float64, or did until lately, or (the sigmoid)
# fuses it with a product into an operator that it has only in float32.
_SUBSTITUTES: dict[str, Callable[[Value], Value]] = {
    "silu": _silu,
    "sigmoid": lambda x: 1 / (1 + apply("exp", (x * -1).clip(high=700))),
    "cos": _cos,
    "cosh": _cosh,
    "sinh": lambda x: apply("tanh", x) * _cosh(x),
    "atan": _atan,
    "asin": lambda x: _atan(x / apply("sqrt", (1 - x) * (1 + x))),
    "acos": lambda x: _atan(apply("sqrt", (1 - x) / (1 + x))) * 2,
    "erf": _erf,
}
