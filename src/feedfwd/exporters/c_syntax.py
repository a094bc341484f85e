"""How C spells numbers, operations and loops."""

import textwrap
from collections.abc import Callable, Sequence
from string import Template

import numpy as np

Index = tuple[str, ...]
"""One C expression for each axis."""

INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}

# At -O2, GCC vectorises only loops whose length is a multiple of the vector's. AVX has 8 floats.
_LANES = 8
_COUNTERS = "ijklm"
_NUMBERS_PER_LINE = 6
_NOT_FINITE = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}

_FLOAT_BITS = "typedef union { float value; uint32_t bits; } float_bits;"

_IS_GAP = """\
/* By its bits, since -ffast-math turns isnan into 0. */
static inline int is_gap(double x)
{
    float_bits number;
    number.value = (float)x;
    return (number.bits & 0x7fffffffu) > 0x7f800000u;
}"""

# The polynomial is a Chebyshev fit of (exp(r) - 1 - r) / r^2, and gives exp(r) within 1e-8.
_BOUNDED_EXP = """\
/* expf with |x| held below 80. It has no call and no branch, so that loops over it vectorise. */
static inline float bounded_exp(float x)
{
    float_bits number, power;
    int32_t size, n;
    float r;
    number.value = x;
    size = (int32_t)(number.bits & 0x7fffffffu);
    size = size < 0x42a00000 ? size : 0x42a00000;
    number.bits = (number.bits & 0x80000000u) | (uint32_t)size;
    n = (int32_t)(number.value * 1.442695f + 127.5f);
    power.bits = (uint32_t)n << 23;
    r = number.value - (float)(n - 127) * 0.693359375f + (float)(n - 127) * 2.1219444e-4f;
    return power.value * (1.0f + r + r * r * (0.5f + r * (0.16666576f
        + r * (0.041666556f + r * (0.008363195f + r * 0.0013926204f)))));
}"""

_BODIES = {
    "minimum": "($type x, $type y) { return x > y ? y : x; }",
    "maximum": "($type x, $type y) { return x < y ? y : x; }",
    "sigmoid": "($type x) { return 1 / (1 + $exp(-x)); }",
    "silu": "($type x) { return x / (1 + $exp(-x)); }",
}


def type_name(dtype: np.dtype) -> str:
    return {"float32": "float", "float64": "double", "bool": "char"}[dtype.name]


def literals(numbers: np.ndarray) -> list[str]:
    """The shortest spellings that read back exactly."""
    cast, suffix = ("", "f") if numbers.dtype == np.float32 else ("(double)", "")
    texts = numbers.astype(str).tolist()
    return [cast + _NOT_FINITE[text] if text in _NOT_FINITE else text + suffix for text in texts]


def table(name: str, numbers: np.ndarray) -> str:
    if numbers.dtype.kind == "i":
        element, texts = "int32_t", list(map(str, numbers.tolist()))
    else:
        element, texts = type_name(numbers.dtype), literals(numbers)
    starts = range(0, len(texts), _NUMBERS_PER_LINE)
    lines = ",\n    ".join(", ".join(texts[i : i + _NUMBERS_PER_LINE]) for i in starts)
    return f"static const {element} {name}[{len(texts)}] = {{\n    {lines}\n}};"


def function(op: str, dtype: np.dtype) -> tuple[str, list[str]]:
    """The name of an elementwise function, and the definitions that it needs, in order."""
    is_single = dtype == np.float32
    name = op + "f" * is_single
    if op == "isnan":
        return "is_gap", [_FLOAT_BITS, _IS_GAP]
    if op not in _BODIES:
        return name, []
    body = Template(f"static inline $type {name}{_BODIES[op]}")
    text = body.substitute(type=type_name(dtype), exp="bounded_exp" if is_single else "exp")
    return name, [_FLOAT_BITS, _BOUNDED_EXP, text] if "bounded_exp" in text else [text]


def offset(index: Index, shape: Sequence[int]) -> str:
    """Where `index` lies in a flat array. An axis of size 1 is broadcast."""
    terms, stride = [], 1
    for position, size in zip(reversed(index), reversed(shape), strict=True):
        if size > 1 and position != "0":
            terms.append(position if stride == 1 else f"{grouped(position)} * {stride}")
        stride *= size
    return " + ".join(reversed(terms)) or "0"


def grouped(term: str) -> str:
    return term if term.isalnum() else f"({term})"


def loop(counter: str, start: int, stop: int, body: str, step: int = 1) -> str:
    advance = f"{counter}++" if step == 1 else f"{counter} += {step}"
    head = f"for (int32_t {counter} = {start}; {counter} < {stop}; {advance})"
    return f"{head} {{\n{textwrap.indent(body, '    ')}\n}}"


def for_each(shape: Sequence[int], body: Callable[[Index], str], *, outer: int = 0) -> str:
    """`body` at every index of `shape`, inside `outer` other loops."""
    index = tuple(c if n > 1 else "0" for c, n in zip(_COUNTERS[outer:], shape, strict=False))
    text = body(index)
    for counter, size in zip(reversed(index), reversed(shape), strict=True):
        whole = size - size % _LANES
        if 0 < whole < size and not text.endswith("}"):
            text = f"{loop(counter, 0, whole, text)}\n{loop(counter, whole, size, text)}"
        elif size > 1:
            text = loop(counter, 0, size, text)
    return text
