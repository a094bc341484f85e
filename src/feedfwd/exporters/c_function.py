"""A graph as the body of one C function.

Most values are never stored: they are spelled out inside the loop that reads them. The others
share a few arrays on the stack, each of which is reused once its last reader has run.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from feedfwd.exporters import c_syntax as c
from feedfwd.exporters.c_syntax import Index
from feedfwd.exporters.graph import Value, steps

_ALWAYS_STORED = ("concatenate", "dense", "sum", "max")
_NEVER_STORED = ("rows", "constant", "reshape", "take")
# Inputs that a dense layer adds to its sums in one pass over them. Eight is no faster.
_TERMS = 4


@dataclass(eq=False)
class _Array:
    name: str
    dtype: np.dtype
    size: int = 0
    is_free: bool = True


class Function:
    """The statements that fill `double *out` from `const double *row`, and what they refer to.

    Attributes:
        definitions: The tables and helper functions that must come first.
        weight_bytes: The size of those tables.
        array_bytes: The size of the arrays on the stack.
    """

    def __init__(self, output: Value) -> None:
        self.weight_bytes = 0
        self._helpers: dict[str, None] = {}
        self._tables: dict[tuple[np.dtype, bytes], tuple[str, str]] = {}
        self._arrays: list[_Array] = []
        self._homes: dict[Value, _Array] = {}

        order = steps(output)
        stored = _stored(order)
        last_readers = _last_readers(order, stored)
        statements = []
        for value in filter(stored.__contains__, order):
            is_last = value is output
            self._homes[value] = _Array("out", value.dtype) if is_last else self._claim(value)
            statements.append(self._compute(value))
            for source, reader in last_readers.items():
                if reader is value:
                    self._homes[source].is_free = True
        arrays = [f"{c.type_name(a.dtype)} {a.name}[{a.size}];" for a in self._arrays]
        self.body = "\n".join([*arrays, *statements])
        self.definitions = [*self._helpers, *(text for _, text in self._tables.values())]
        self.array_bytes = sum(a.size * a.dtype.itemsize for a in self._arrays)

    def _claim(self, value: Value) -> _Array:
        free = [a for a in self._arrays if a.is_free and a.dtype == value.dtype]
        if not free:
            free.append(_Array(f"v{len(self._arrays)}", value.dtype))
            self._arrays += free
        array = min(free, key=lambda a: (max(value.size - a.size, 0), a.size))
        array.size, array.is_free = max(array.size, value.size), False
        return array

    def _compute(self, value: Value) -> str:
        """The loops that store `value`."""
        cell = partial(self._read, value)
        if value.op == "dense":
            return self._dense(value)
        if value.op == "concatenate":
            parts = value.operands
            starts = np.cumsum([0, *(part.size for part in parts[:-1])])
            return "\n".join(map(partial(self._place, value), parts, starts))
        if value.op not in ("sum", "max"):
            return c.for_each(value.shape, lambda i: f"{cell(i)} = {self._spell(value, i)};")

        def accumulate(index: Index) -> str:
            total, term = cell(index), self._read(value.operands[0], index)
            if value.op == "sum":
                return f"{total} += {term};"
            return f"{total} = {self._call('maximum', value.dtype, total, term)};"

        start = c.literals(np.array([0 if value.op == "sum" else -np.inf], value.dtype))[0]
        clearing = c.for_each(value.shape, lambda i: f"{cell(i)} = {start};")
        return f"{clearing}\n{c.for_each(value.operands[0].shape, accumulate)}"

    def _place(self, whole: Value, part: Value, start: int) -> str:
        def copy(index: Index) -> str:
            place = f"{start} + {index[0]}" if start else index[0]
            return f"{self._read(whole, (place,))} = {self._read(part, index)};"

        return c.for_each(part.shape, copy)

    def _dense(self, value: Value) -> str:
        """The inner loop runs over the outputs, so it vectorises with no sum reordered."""
        x, weights, bias = value.operands
        n_inputs, n_outputs = weights.shape[-2:]
        whole = n_inputs - n_inputs % _TERMS

        def product(source: Index, output: Index) -> str:
            return f"{self._read(x, source)} * {self._read(weights, source + output)}"

        def network(which: Index) -> str:
            def each_output(assignment: str, inputs: list[str]) -> str:
                def statement(output: Index) -> str:
                    terms = [product((*which, k), output) for k in inputs]
                    total = "\n    + ".join(terms) or self._read(bias, which + output)
                    return f"{self._read(value, which + output)} {assignment} {total};"

                return c.for_each([n_outputs], statement, outer=1)

            passes = [each_output("=", [])]
            if whole:
                inputs = ["k", *(f"k + {term}" for term in range(1, _TERMS))]
                passes.append(c.loop("k", 0, whole, each_output("+=", inputs), _TERMS))
            if whole < n_inputs:
                passes.append(each_output("+=", [str(k) for k in range(whole, n_inputs)]))
            return "\n".join(passes)

        return c.for_each(value.shape[:-1], network)

    def _read(self, value: Value, index: Index) -> str:
        """One element, as an expression that can stand beside any operator."""
        if value in self._homes:
            return f"{self._homes[value].name}[{c.offset(index, value.shape)}]"
        text = self._spell(value, index)
        return f"({text})" if value.op in (*c.INFIX, "where") else text

    def _spell(self, value: Value, index: Index) -> str:
        index = tuple(i if size > 1 else "0" for i, size in zip(index, value.shape, strict=True))
        match value.op, value.operands:
            case "rows", []:
                return f"row[{index[0]}]"
            case "constant", []:
                return self._constant(value.data, c.offset(index, value.shape))
            case "reshape", [source] if _only_adds_axes(value):
                moving = (i for i, size in zip(index, value.shape, strict=True) if size > 1)
                return self._read(
                    source, tuple(next(moving) if n > 1 else "0" for n in source.shape)
                )
            case "reshape", [source]:
                return f"{self._homes[source].name}[{c.offset(index, value.shape)}]"
            case "take", [source]:
                return self._read(source, (self._position(value.data, index[0]),))
            case "lookup", [table, positions]:
                axis = value.data
                entry = f"(int32_t){self._read(positions, index[: axis + 1])}"
                return self._read(table, (*index[:axis], entry, *index[axis + 1 :]))
        operands = [self._read(operand, index) for operand in value.operands]
        if value.op == "cast":
            return f"({c.type_name(value.dtype)}){operands[0]}"
        if value.op == "where":
            return "{} ? {} : {}".format(*operands)
        if value.op in c.INFIX:
            return f" {c.INFIX[value.op]} ".join(operands)
        return self._call(value.op, value.operands[0].dtype, *operands)

    def _call(self, op: str, dtype: np.dtype, *arguments: str) -> str:
        name, definitions = c.function(op, dtype)
        self._helpers |= dict.fromkeys(definitions)
        return f"{name}({', '.join(arguments)})"

    def _constant(self, numbers: np.ndarray, place: str) -> str:
        flat = numbers.ravel()
        if place.isdecimal():
            return c.literals(flat[int(place), None])[0]
        if flat.min() == flat.max():
            return c.literals(flat[:1])[0]
        return f"{self._table(flat)}[{place}]"

    def _position(self, positions: np.ndarray, place: str) -> str:
        if place.isdecimal():
            return str(positions[int(place)])
        if (np.diff(positions) == 1).all():
            return f"{positions[0]} + {place}" if positions[0] else place
        return f"{self._table(positions.astype(np.int32))}[{place}]"

    def _table(self, numbers: np.ndarray) -> str:
        key = numbers.dtype, numbers.tobytes()
        if key not in self._tables:
            name = f"w{len(self._tables)}"
            self._tables[key] = name, c.table(name, numbers)
            self.weight_bytes += numbers.nbytes
        return self._tables[key][0]


def _stored(order: list[Value]) -> set[Value]:
    """The values that need an array: among them, any that would else be computed twice."""
    stored = {order[-1]}
    reads: Counter[Value] = Counter()
    for value in reversed(order):
        is_shared = reads[value] > value.size and value.op not in _NEVER_STORED
        if is_shared or value.op in _ALWAYS_STORED:
            stored.add(value)
        if value.op == "reshape" and not _only_adds_axes(value):
            stored.add(value.operands[0])
        count = value.size if value in stored else reads[value]
        for position, operand in enumerate(value.operands):
            if value.op == "dense" and position == 0:  # spelled out once for each of `_TERMS`
                reads[operand] += count * operand.size * _TERMS
            else:
                reads[operand] += operand.size if value.op in _ALWAYS_STORED else count
    return stored


def _last_readers(order: list[Value], stored: set[Value]) -> dict[Value, Value]:
    """For each stored value, the last stored value whose loops read it."""
    sources: dict[Value, set[Value]] = {}
    readers: dict[Value, Value] = {}
    for value in order:
        sources[value] = set().union(*({v} if v in stored else sources[v] for v in value.operands))
        if value in stored:
            readers |= dict.fromkeys(sources[value], value)
    return readers


def _only_adds_axes(reshaped: Value) -> bool:
    """Whether only axes of size 1 come or go."""
    before, after = reshaped.operands[0].shape, reshaped.shape
    return [size for size in before if size > 1] == [size for size in after if size > 1]
