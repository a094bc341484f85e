"""The perceptron rule, on dense or CSR rows where they lie.

Rows come as `values, indices, indptr`: a CSR matrix with unsigned indices, or a 2-D array and two
Nones. numba keeps only the branch of `values.ndim == 2` that applies.

Weights are float64 and (outputs, features + 1), with the bias last. They are in C order for dense
rows, and in Fortran order for sparse ones, so that one cache line serves a word's every class.

The rule acts as if on scaled rows `z = (x - center) * sqrt(gain)`, but weights stay in the units of
x. Scoring then needs no scaling, and only a mistake pays for it. `center` and `gain` cover the
leading features; `centered` lists those whose centre is not zero.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from feedfwd._kernels.jit import REORDER, kernel

Array = np.ndarray

CLOCK, MASS, LEAST_LEAD, FALLS = range(4)
"""The places in `counters`, which `solvers.PerceptronState` describes."""

# Nothing here allocates, so no references are counted; counting would cost more than a short row.
_OPTIONS = {"fastmath": REORDER, "_nrt": False, "no_cfunc_wrapper": True}
_kernel = kernel(**_OPTIONS)
# Python never calls a helper, and its wrapper would take longer to compile than it does.
_helper = kernel(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)

# A row is fetched from memory this many rows before its turn, up to this many bytes of it.
_AHEAD = 12
_FETCHED_BYTES = 1024
_CACHE_LINE = 64


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, keep_close, is_data = flag(0), flag(3), flag(1)
        target = builder.inttoptr(arguments[0], pointer)
        builder.call(function, [target, for_reading, keep_close, is_data])

    return types.void(types.int64), generate


@_helper
def _fetch(array: Array, start: int, stop: int) -> None:
    first = np.int64(array.ctypes.data) + start * array.itemsize
    reach = min((stop - start - 1) * array.itemsize, _FETCHED_BYTES) + _CACHE_LINE
    for offset in range(0, reach, _CACHE_LINE):
        _prefetch(first + offset)  # type: ignore[call-arg]


@_helper
def _fetch_ahead(
    values: Array, indices: Array, indptr: Array, labels: Array, order: Array, done: int, w: Array
) -> None:
    """Ask for the memory that coming rows need, which cut a third from an epoch of 20 classes."""
    if done + 2 * _AHEAD >= (len(order) if len(order) else len(labels)):
        return
    row = order[done + _AHEAD] if len(order) else done + _AHEAD
    _fetch(labels, row, row + 1)
    if values.ndim == 2:
        _fetch(values, row * values.shape[1], (row + 1) * values.shape[1])
    else:
        if len(order):
            _fetch(indptr, order[done + 2 * _AHEAD], order[done + 2 * _AHEAD] + 2)
            _fetch(values, np.int64(indptr[row]), np.int64(indptr[row + 1]))
            _fetch(indices, np.int64(indptr[row]), np.int64(indptr[row + 1]))
        if len(w) > 1:
            row = order[done + 1] if len(order) else done + 1
            for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                first = np.int64(indices[p]) * len(w)
                _fetch(w, first, first + len(w))


@_helper
def _score(values: Array, indices: Array, indptr: Array, row: int, w: Array, out: int) -> float:
    total = 0.0
    if values.ndim == 2:
        for j in range(values.shape[1]):
            total += values[row, j] * w[out, j]
    else:
        for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += values[p] * w[out, indices[p]]
    return total + w[out, -1]


@_helper
def _score_all(
    values: Array, indices: Array, indptr: Array, row: int, w: Array, scores: Array
) -> None:
    if values.ndim == 2:
        for k in range(len(scores)):
            scores[k] = _score(values, indices, indptr, row, w, k)
    else:
        for k in range(len(scores)):
            scores[k] = w[k, -1]
        # Four entries at a time, because a loop over a few classes is mostly overhead.
        p, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
        while p + 4 <= stop:
            a, b, c, d = values[p], values[p + 1], values[p + 2], values[p + 3]
            ja, jb, jc, jd = indices[p], indices[p + 1], indices[p + 2], indices[p + 3]
            for k in range(len(scores)):
                scores[k] += a * w[k, ja] + b * w[k, jb] + c * w[k, jc] + d * w[k, jd]
            p += 4
        while p < stop:
            a, ja = values[p], indices[p]
            for k in range(len(scores)):
                scores[k] += a * w[k, ja]
            p += 1


@_helper
def _lead(
    values: Array,
    indices: Array,
    indptr: Array,
    row: int,
    label: int,
    w: Array,
    scores: Array,
    tie: float,
) -> tuple[float, int]:
    """How far the row's own class is ahead of its best rival, and that rival."""
    if len(scores) == 1:
        return (2 * label - 1) * _score(values, indices, indptr, row, w, np.int64(0)), 1 - label
    _score_all(values, indices, indptr, row, w, scores)
    own, best, rival = scores[label], -np.inf, 0
    scores[label] = -np.inf
    for k in range(len(scores)):
        if scores[k] > best + tie:
            best, rival = scores[k], k
    return own - best, rival


@_helper
def _add_row(
    values: Array,
    indices: Array,
    indptr: Array,
    row: int,
    scaling: tuple[Array, Array, Array],
    w: Array,
    out: int,
    step: float,
) -> None:
    """`w += step * z` and `b += step`, in the units of x."""
    center, gain, centered = scaling
    drift = 0.0  # the change of score at the centre, which the bias must take back
    if values.ndim == 2:
        for j in range(len(gain)):
            change = step * gain[j] * (values[row, j] - center[j])
            w[out, j] += change
            drift += change * center[j]
        for i in range(np.uint64(len(gain)), np.uint64(values.shape[1])):
            w[out, i] += step * values[row, i]
    else:
        for j in centered:
            drift -= w[out, j] * center[j]
            w[out, j] -= step * gain[j] * center[j]
        for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            i = indices[p]
            w[out, i] += step * values[p] * (gain[i] if i < len(gain) else 1.0)
        for j in centered:
            drift += w[out, j] * center[j]
    w[out, -1] += step - drift


@_kernel
def learn(
    values: Array,
    indices: Array,
    indptr: Array,
    labels: Array,
    row_weights: Array,
    order: Array,
    scaling: tuple[Array, Array, Array],
    w: Array,
    lags: Array,
    average: bool,
    scores: Array,
    counters: Array,
    tie: float,
    longest_run: int,
) -> tuple[int, int, float, int]:
    """Apply the rule to each row, in `order` unless that is empty.

    With `average`, an update made at time t adds t times itself to `lags`, so that the average
    of all weights so far is `w - lags / t`. Stops before the update that ends a run of more than
    `longest_run` rows. Returns the rows done, the mistakes, their weight and the last run.
    """
    size = len(order) if len(order) else len(labels)
    done, mistakes, mistaken_weight, run = np.int64(0), 0, 0.0, 0  # no literal: compiles once
    least_lead = counters[LEAST_LEAD]
    while done < size:
        row = order[done] if len(order) else done
        _fetch_ahead(values, indices, indptr, labels, order, done, w)
        label = labels[row]
        lead, rival = _lead(values, indices, indptr, row, label, w, scores, tie)
        if lead > least_lead + tie:
            done, run = done + 1, run + 1
            continue
        if run > longest_run:
            break
        weight = row_weights[row] if len(row_weights) else 1.0
        for is_rival in range(2):
            out, step = (rival, -weight) if is_rival else (label, weight)
            if len(scores) == 1:  # one output: it is the second class's
                out -= 1
            for lagging in range(1 + average if out >= 0 else 0):
                table, age = (lags, counters[CLOCK] + done) if lagging else (w, 1.0)
                _add_row(values, indices, indptr, row, scaling, table, out, step * age)
        counters[MASS] += weight
        if len(scores) > 1:
            fall = scores[rival] - _score(values, indices, indptr, row, w, rival)
            counters[FALLS] += 1
            least_lead += (fall - least_lead) / counters[FALLS]
        if lead <= tie:
            mistakes, mistaken_weight = mistakes + 1, mistaken_weight + weight
        done, run = done + 1, 0
    counters[CLOCK] += done
    counters[LEAST_LEAD] = least_lead
    return int(done), mistakes, mistaken_weight, run


@_kernel
def leads(
    values: Array,
    indices: Array,
    indptr: Array,
    labels: Array,
    w: Array,
    scores: Array,
    start: int,
    stop: int,
    result: Array,
) -> None:
    """Write how far each row's own class is ahead of the best other."""
    for row in range(start, stop):
        result[row] = _lead(values, indices, indptr, row, labels[row], w, scores, 0.0)[0]
