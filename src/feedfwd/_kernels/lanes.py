"""A numba type for one cache line of floats, held in vector registers.

numba vectorises a loop over an array, but cannot be made to keep several vectors in registers
across a loop, which is what makes a matrix kernel fast. `Lanes` is LLVM's own vector type, so it
compiles to whichever of AVX2, AVX-512 or NEON the processor has. It supports `+ - * /`, with
another `Lanes` or a number on the right.

Arrays must be contiguous, `at` counts their elements as if flat, and nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import lower_builtin, models, register_model, type_callable

_LINE_BITS = 512

# What an intrinsic returns: its signature, and a function that emits its instructions.
Intrinsic = tuple[Any, Callable[..., Any]]
# Callers leave out the first argument, numba's typing context.
intrinsic: Callable[[Callable[..., Intrinsic]], Callable[..., Any]] = extending.intrinsic
# `replace(lines, k, line)`: a copy of a tuple with another item `k`.
replace: Callable[..., Any] = tuple_setitem


class Lanes(types.Type):
    """Sixteen float32 or eight float64."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.count = _LINE_BITS // dtype.bitwidth
        element = ir.FloatType() if dtype == types.float32 else ir.DoubleType()
        self.vector = ir.VectorType(element, self.count)
        self.suffix = f"v{self.count}f{dtype.bitwidth}"
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


@intrinsic
def lane_count(_: Any, array: Any) -> Intrinsic:
    """How many of the array's elements make one line."""
    return types.intp(array), lambda *_: cgutils.intp_t(Lanes(array.dtype).count)


@intrinsic
def lane_numbers(_: Any, array: Any) -> Intrinsic:
    """The line 0, 1, 2 and so on, of the array's type."""
    lanes = Lanes(array.dtype)
    return lanes(array), lambda *_: lanes.vector([float(i) for i in range(lanes.count)])


@intrinsic
def splat(_: Any, array: Any, at: Any) -> Intrinsic:
    """One element in every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args, lanes.vector.element))
        return _broadcast(builder, value, lanes)

    return lanes(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Intrinsic:
    """A line from `at` on, of which only the first `count` lanes are read; the others are zero."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, lanes.vector)
        line = cgutils.alloca_once(builder, lanes.vector)
        with _if_whole(builder, args[2], lanes) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), line)
            with part:
                masked = [
                    address,
                    *_alignment_and_mask(builder, args[2], lanes),
                    lanes.vector(None),
                ]
                name = f"llvm.masked.load.{lanes.suffix}.p0"
                builder.store(_call(builder, name, lanes.vector, masked), line)
        return builder.load(line)

    return lanes(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> Intrinsic:
    """Write at most the first `count` lanes, from `at` on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args, lanes.vector)
        with _if_whole(builder, args[2], lanes) as (whole, part):
            with whole:
                builder.store(args[3], address, align=1)
            with part:
                masked = [args[3], address, *_alignment_and_mask(builder, args[2], lanes)]
                _call(builder, f"llvm.masked.store.{lanes.suffix}.p0", ir.VoidType(), masked)

    return types.void(array, types.intp, types.intp, Lanes(array.dtype)), emit


@intrinsic
def total(_: Any, lanes: Any) -> Intrinsic:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zero, name = lanes.vector.element(-0.0), f"llvm.vector.reduce.fadd.{lanes.suffix}"
        return _call(builder, name, zero.type, [zero, *args], fastmath=["reassoc"])

    return lanes.dtype(lanes), emit


@intrinsic
def floor(_: Any, lanes: Any) -> Intrinsic:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _call(builder, f"llvm.floor.{lanes.suffix}", lanes.vector, args)

    return lanes(lanes), emit


@intrinsic
def clamp(_: Any, lanes: Any, limit: Any) -> Intrinsic:
    """Each lane brought into [0, limit]. NaN becomes 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _clamp(builder, args[0], lanes.vector(None), _broadcast(builder, args[1], lanes))

    return lanes(lanes, lanes.dtype), emit


@intrinsic
def exp2(_: Any, lanes: Any) -> Intrinsic:
    """Two to the power of each lane, to a few rounding errors; LLVM's own is not vectorised."""
    # The exponent's place and offset, and a degree at which the series has converged.
    place, offset, degree = (23, 127, 7) if lanes.dtype == types.float32 else (52, 1023, 13)
    integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def constant(value: float, vector: Any = lanes.vector) -> Any:
            return vector([value] * lanes.count)

        power = _clamp(builder, args[0], constant(-offset), constant(offset + 1))
        whole = _call(builder, f"llvm.rint.{lanes.suffix}", lanes.vector, [power])
        fraction, series = builder.fsub(power, whole), constant(0)
        for k in range(degree, -1, -1):
            term = [series, fraction, constant(math.log(2) ** k / math.factorial(k))]
            series = _call(builder, f"llvm.fmuladd.{lanes.suffix}", lanes.vector, term)
        exponent = builder.fptosi(builder.fadd(whole, constant(offset)), integers)
        scale = builder.bitcast(builder.shl(exponent, constant(place, integers)), lanes.vector)
        return builder.fmul(series, scale)

    return lanes(lanes), emit


@intrinsic
def repeat(_: Any, lanes: Any, like: Any) -> Intrinsic:
    """A tuple of copies of one line, as long as the tuple `like`."""
    lines = types.UniTuple(lanes, len(like))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_tuple(builder, lines, [args[0]] * len(like))

    return lines(lanes, like), emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Callable[..., Any]:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(function, Lanes, types.Any)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (lanes, other), (left, right) = signature.args, args
        if other != lanes:
            right = _broadcast(builder, context.cast(builder, right, other, lanes.dtype), lanes)
        # "contract" lets a product and a sum become one instruction.
        return getattr(builder, instruction)(left, right, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, array: Any, args: Any, pointee: ir.Type) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _broadcast(builder: Any, value: Any, lanes: Lanes) -> Any:
    empty = ir.VectorType(value.type, lanes.count)(None)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _clamp(builder: Any, line: Any, low: Any, high: Any) -> Any:
    for comparison, bound in ((">", low), ("<", high)):
        line = builder.select(builder.fcmp_ordered(comparison, line, bound), line, bound)
    return line


def _if_whole(builder: Any, count: Any, lanes: Lanes) -> Any:
    """Branch around the masked instructions, which are slow on AVX2."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(lanes.count)), likely=True)


def _alignment_and_mask(builder: Any, count: Any, lanes: Lanes) -> list[Any]:
    indices = ir.VectorType(cgutils.int32_t, lanes.count)(list(range(lanes.count)))
    counts = _broadcast(builder, builder.trunc(count, cgutils.int32_t), lanes)
    return [cgutils.int32_t(1), builder.icmp_signed("<", indices, counts)]


def _call(builder: Any, name: str, result: ir.Type, args: list[Any], **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **options)
