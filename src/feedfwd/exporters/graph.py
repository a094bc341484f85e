"""The few array operations that every export is made of.

A `Value` is an array of fixed shape that is computed for one row of the table. Arithmetic on it
records a graph, with NumPy's broadcasting. The operations are "rows" (the input), "constant",
"cast", "reshape", "take", "concatenate", "lookup", "dense", "sum", "max", and `ELEMENTWISE`.

Examples:
    >>> x = rows(3)
    >>> total = dense(x * 2, np.ones((3, 1)), 0.5)
    >>> [value.op for value in steps(total) if value.operands]
    ['multiply', 'dense']
    >>> evaluate(total, np.array([[1.0, 2.0, 3.0]]))
    array([[12.5]])
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import special

_NUMPY_NAMES = (
    *("add", "subtract", "multiply", "divide", "fmod", "pow", "minimum", "maximum", "floor"),
    *("sqrt", "exp", "log", "sin", "cos", "tanh", "sinh", "cosh", "asin", "acos", "atan"),
    *("less", "equal", "isnan", "where"),
)
ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES},
    "erf": special.erf,
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
}
_TESTS = ("less", "equal", "isnan")
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """One step of a graph. `data` is a constant's array, the positions of "take", or an axis."""

    op: str
    operands: tuple["Value", ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    data: Any = None

    __array_ufunc__ = None  # so that `array * value` comes to `__rmul__`

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __add__(self, other: "Operand") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return apply("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return apply("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return apply("divide", other, self)

    def __lt__(self, other: Any) -> "Value":
        return apply("less", self, other)

    def __gt__(self, other: Any) -> "Value":
        return apply("less", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def clip(self, low: float | None = None, high: float | None = None) -> "Value":
        """Keeps NaN."""
        value = self if low is None else apply("maximum", self, low)
        return value if high is None else apply("minimum", value, high)

    def cast(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        if self.op == "constant":
            with np.errstate(over="ignore"):  # it shows in the accuracy lost
                return constant(self.data.astype(dtype))
        return Value("cast", (self,), self.shape, np.dtype(dtype))

    def reshape(self, *shape: int) -> "Value":
        shape = np.empty(self.shape, bool).reshape(shape).shape
        if shape == self.shape:
            return self
        if self.op == "constant":
            return constant(self.data.reshape(shape))
        source = self.operands if self.op == "reshape" else (self,)
        return Value("reshape", source, shape, self.dtype)

    def take(self, positions: ArrayLike) -> "Value":
        """These elements of a vector."""
        positions = np.asarray(positions, np.int64)
        if np.array_equal(positions, np.arange(self.size)):
            return self
        return Value("take", (self,), positions.shape, self.dtype, positions)

    def sum(self, axis: int) -> "Value":
        """Keeps the axis, with size 1."""
        return self._reduce("sum", axis)

    def max(self, axis: int) -> "Value":
        """Keeps the axis, with size 1."""
        return self._reduce("max", axis)

    def _reduce(self, op: str, axis: int) -> "Value":
        shape = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        return self if shape == self.shape else Value(op, (self,), shape, self.dtype, axis)


Operand = Value | np.ndarray | float


def rows(n_columns: int) -> Value:
    return Value("rows", (), (n_columns,), np.dtype(np.float64))


def constant(data: Operand) -> Value:
    if isinstance(data, Value):
        return data
    array = np.ascontiguousarray(data)
    array = array if array.dtype.kind == "f" else array.astype(np.float64)
    return Value("constant", (), array.shape, array.dtype, array)


def apply(op: str, *operands: Operand) -> Value:
    """One of `ELEMENTWISE`. Constants take the precision of the other operands."""
    values = [constant(operand) for operand in operands]
    variables = [value for value in values if value.op != "constant"]
    if not variables:
        return constant(ELEMENTWISE[op](*(value.data for value in values)))
    floats = [value.dtype for value in (*variables, *values) if value.dtype != bool]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    values = [
        _with_rank(v.cast(floats[0]) if v.op == "constant" else v, len(shape)) for v in values
    ]
    first, last = values[0], values[-1]
    if first.shape == shape and last.op == "constant" and (last.data == _NEUTRAL.get(op)).all():
        return first
    return Value(op, tuple(values), shape, np.dtype(bool) if op in _TESTS else floats[0])


def concatenate(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    size = sum(vector.size for vector in vectors)
    return Value("concatenate", tuple(vectors), (size,), vectors[0].dtype)


def dense(x: Value, weights: np.ndarray, bias: Operand) -> Value:
    """`x @ weights + bias`, for one network or for several side by side.

    Shape:
        x: (in); weights: (in, out); result: (out). Or
        x: (networks, in) or (in); weights: (networks, in, out); result: (networks, out).
    """
    shape = (*weights.shape[:-2], weights.shape[-1])
    x, start = (_with_rank(value.cast(x.dtype), len(shape)) for value in (x, constant(bias)))
    return Value("dense", (x, constant(weights).cast(x.dtype), start), shape, x.dtype)


def lookup(table: np.ndarray, positions: Value, axis: int) -> Value:
    """The entries of `table` at `positions` along `axis`, as `np.take_along_axis` gives them.

    Nothing checks the positions: they must be whole and in range for any row, even one of NaN.

    Shape:
        table: (*outer, entries, *inner); positions: broadcast to (*outer, points);
        result: (*outer, points, *inner).
    """
    operands = constant(table).cast(positions.dtype), _with_rank(positions, axis + 1)
    shape = (*table.shape[:axis], positions.shape[-1], *table.shape[axis + 1 :])
    return Value("lookup", operands, shape, positions.dtype, axis)


def steps(output: Value) -> list[Value]:
    """Every value that `output` needs, each after its operands."""
    ordered: dict[Value, None] = {}
    pending = [output]
    while pending:
        missing = [operand for operand in pending[-1].operands if operand not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def evaluate(output: Value, table: np.ndarray) -> np.ndarray:
    """`output` for each numeric row of `table`, in the graph's own precision."""
    arrays: dict[Value, np.ndarray] = {}
    with np.errstate(all="ignore"):
        for value in steps(output):
            operands = [arrays[operand] for operand in value.operands]
            arrays[value] = table if value.op == "rows" else _evaluate_step(value, operands)
    return arrays[output]


def _evaluate_step(value: Value, operands: list[np.ndarray]) -> np.ndarray:
    """Arrays have a first axis of rows, which has size 1 in a constant."""
    match value.op, operands:
        case "constant", []:
            return value.data[None]
        case "cast", [x]:
            return x.astype(value.dtype)
        case "reshape", [x]:
            return x.reshape(-1, *value.shape)
        case "take", [x]:
            return x[:, value.data]
        case "concatenate", _:
            return np.concatenate(operands, 1)
        case "dense", [x, weights, bias]:
            return np.moveaxis(np.moveaxis(x, 0, -2) @ weights[0], -2, 0) + bias
        case "lookup", [table, positions]:
            inner = range(positions.ndim, table.ndim)
            whole = np.expand_dims(positions, tuple(inner)).astype(np.intp)
            return np.take_along_axis(table, whole, value.data + 1)
        case "sum" | "max", [x]:
            return getattr(x, value.op)(value.data + 1, keepdims=True)
    return ELEMENTWISE[value.op](*operands)


def _with_rank(value: Value, rank: int) -> Value:
    return value.reshape(*[1] * (rank - len(value.shape)), *value.shape)
