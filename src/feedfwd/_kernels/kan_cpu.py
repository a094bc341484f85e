"""The spline KAN layer in numba, touching only the bases that are not zero.

Rows whose input falls in the same grid interval need the same `order + 1` rows of coefficients.
Each input's rows are therefore sorted into such *runs*, and a run holds one cache line of each of
those coefficient rows in registers while its rows stream past. Nearly all the work is then
multiply-adds, however fine the grid. The SiLU weight is one more held line: `order + 2` *terms*.

Threads share out the rows going forward and the inputs going backward. No sum is split between
them, so the result does not depend on their number.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from feedfwd._kernels.jit import kernel, split_over_threads
from feedfwd._kernels.lanes import (
    clamp,
    exp2,
    floor,
    lane_count,
    lane_numbers,
    load,
    repeat,
    replace,
    splat,
    store,
    total,
)

# numba's cache notices changes to this file only, so a test holds this equal to that of lanes.py.
LANES_CHECKSUM = 3815912689

# A line for each row fills half of a 32 KB cache. With 512, 256 x 256 was 13% slower at grid 5.
_ROWS = 256
# Multiply-adds that repay handing work to another thread: about 40 microseconds.
_MIN_WORK = 1_000_000
# Reading a weight and writing its gradient take as long as this many multiply-adds.
_WORK_PER_WEIGHT = 16

# A tuple's length is part of its numba type: loops over `len(terms)` unroll into registers.
Terms = tuple[int, ...]
# Without numba's runtime a helper cannot allocate, but it counts no references to its arrays.
_helper = kernel(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _Sorted(NamedTuple):
    """A block of `x`, with a *slot* for each element, in order of input and then interval."""

    runs: ndarray  # (runs, 4): input, interval, first slot, last slot + 1
    rows: ndarray  # (slots): the row in the block
    values: ndarray  # (terms, slots): the splines that are not zero, then the SiLU
    slopes: ndarray  # (terms, slots): the splines of one degree less, a gap, the SiLU's slope


def forward(
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    bias: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
) -> Tensor:
    """`functional.kan.kan` with splines, for a matrix `x` and contiguous tensors of one type."""
    y = x.new_empty(x.shape[0], bias.shape[0])
    arrays = [t.numpy() for t in (x, low, high, coefficients, silu_weight, bias, y)]
    terms = (0,) * (order + 2)
    split_over_threads(
        lambda start, stop: _forward(*arrays, terms, start, stop),
        x.shape[0],
        min_share=_MIN_WORK // (len(terms) * silu_weight.numel()) + 1,
        amid_torch=True,
    )
    return y


def backward(
    dy: Tensor,
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
    for_x: bool,
    for_weights: bool,
) -> list[Tensor]:
    """Gradients of `x`, `coefficients`, `silu_weight` and the bias; empty where not asked for."""
    gradients = [
        torch.empty_like(x) if for_x else x.new_empty(0, 0),
        torch.empty_like(coefficients) if for_weights else x.new_empty(0, 0, 0),
        torch.empty_like(silu_weight) if for_weights else x.new_empty(0, 0),
        x.new_empty(dy.shape[1] if for_weights else 0),
    ]
    tensors = x, low, high, coefficients, silu_weight, dy, *gradients
    arrays = [t.numpy() for t in tensors]
    terms = (0,) * (order + 2)
    work = (2 * len(terms) * x.shape[0] + _WORK_PER_WEIGHT * coefficients.shape[1]) * dy.shape[1]
    split_over_threads(
        lambda start, stop: _backward(*arrays, terms, start, stop),
        x.shape[1],
        min_share=_MIN_WORK // work + 1,
        amid_torch=True,
    )
    return gradients


@kernel()
def _forward(
    x: ndarray,
    low: ndarray,
    high: ndarray,
    coefficients: ndarray,
    silu_weight: ndarray,
    bias: ndarray,
    y: ndarray,
    terms: Terms,
    start: int,
    stop: int,
) -> None:
    lanes, outputs, grid = lane_count(x), y.shape[1], coefficients.shape[1] - len(terms) + 2
    # A block of `y`, stored so that one line of every row is contiguous.
    lines = np.empty((outputs + lanes) * min(stop - start, _ROWS), x.dtype)
    for top in range(start, stop, _ROWS):
        height = min(_ROWS, stop - top)
        band = lanes * (_ROWS // height)  # the columns whose lines fit the cache together
        for column in range(0, outputs, lanes):
            line = load(bias, column, outputs - column)
            for row in range(height):
                store(lines, column * height + row * lanes, lanes, line)
        for left in range(0, x.shape[1], lanes):
            width = min(lanes, x.shape[1] - left)
            runs, rows, values, _ = _sort(x, low, high, grid, terms, top, height, left, width)
            stride = values.shape[1]
            for band_start in range(0, outputs, band):
                for run in range(len(runs)):
                    i, interval = runs[run, 0], runs[run, 1]
                    for column in range(band_start, min(band_start + band, outputs), lanes):
                        held = _hold(coefficients, silu_weight, i, interval, column, terms)
                        for slot in range(runs[run, 2], runs[run, 3]):
                            at = column * height + rows[slot] * lanes
                            line = load(lines, at, lanes)
                            for k in range(len(terms)):
                                line = line + splat(values, k * stride + slot) * held[k]
                            store(lines, at, lanes, line)
        for row in range(height):
            for column in range(0, outputs, lanes):
                line = load(lines, column * height + row * lanes, lanes)
                at = (top + row) * outputs + column
                # A whole line is faster than part of one, and the next row overwrites the excess.
                store(y, at, stop * outputs - at, line)


@kernel()
def _backward(
    x: ndarray,
    low: ndarray,
    high: ndarray,
    coefficients: ndarray,
    silu_weight: ndarray,
    dy: ndarray,
    dx: ndarray,
    d_coefficients: ndarray,
    d_silu: ndarray,
    d_bias: ndarray,
    terms: Terms,
    start: int,
    stop: int,
) -> None:
    lanes, outputs, order = lane_count(x), dy.shape[1], len(terms) - 2
    n_basis, grid, zero = coefficients.shape[1], coefficients.shape[1] - order, load(x, 0, 0)
    # A block of `dy`, stored as `y` is going forward, and a line of partial sums for each row.
    lines = np.empty((outputs + lanes) * min(len(x), _ROWS), x.dtype)
    sums = np.zeros(lanes * min(len(x), _ROWS), x.dtype)
    for top in range(0, len(x), _ROWS):
        height = min(_ROWS, len(x) - top)
        for column in range(0, outputs, lanes):
            count, column_sum = outputs - column, zero
            for row in range(height):
                line = load(dy, (top + row) * outputs + column, count)
                store(lines, column * height + row * lanes, lanes, line)
                column_sum = column_sum + line
            if d_bias.size and start == 0:
                store(d_bias, column, count, column_sum + load(d_bias, column, count if top else 0))
        for left in range(start, stop, lanes):
            width = min(lanes, stop - left)
            runs, rows, values, slopes = _sort(x, low, high, grid, terms, top, height, left, width)
            stride = values.shape[1]
            if d_silu.size and top == 0:
                _clear(d_coefficients, left * n_basis * outputs, width * n_basis * outputs)
                _clear(d_silu, left * outputs, width * outputs)
            for run in range(len(runs)):
                i, interval, first, last = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
                for column in range(0, outputs if d_silu.size else 0, lanes):
                    held = repeat(zero, terms)
                    for slot in range(first, last):
                        line = load(lines, column * height + rows[slot] * lanes, lanes)
                        for k in range(len(terms)):
                            product = splat(values, k * stride + slot) * line
                            held = replace(held, k, held[k] + product)
                    _add_held(d_coefficients, d_silu, i, interval, column, held)
                if not dx.size:
                    continue
                scale = grid / (high[i] - low[i])
                for column in range(0, outputs, lanes):
                    # A spline's slope is the spline of one degree less on the differences.
                    held = _hold(coefficients, silu_weight, i, interval, column, terms)
                    for k in range(order):
                        held = replace(held, k, (held[k + 1] - held[k]) * scale)
                    for slot in range(first, last):
                        slope = splat(slopes, (order + 1) * stride + slot) * held[order + 1]
                        for k in range(order):
                            slope = slope + splat(slopes, k * stride + slot) * held[k]
                        line = load(lines, column * height + rows[slot] * lanes, lanes)
                        at = (slot - first) * lanes
                        store(sums, at, lanes, load(sums, at, lanes) + slope * line)
                for slot in range(first, last):
                    dx[top + rows[slot], i] = total(load(sums, (slot - first) * lanes, lanes))
                    store(sums, (slot - first) * lanes, lanes, zero)


@kernel()
def _sort(
    x: ndarray,
    low: ndarray,
    high: ndarray,
    grid: int,
    terms: Terms,
    top: int,
    height: int,
    left: int,
    width: int,
) -> _Sorted:
    """Counting sort of a block. Short passes are three times as fast as one long one."""
    lanes, zero = lane_count(x), load(x, 0, 0)
    stride = (height + 1) * lanes  # not a power of two, which would crowd a few cache sets
    values, slopes = (
        np.empty((len(terms), stride), x.dtype),
        np.empty((len(terms), stride), x.dtype),
    )
    rows, counts = np.empty(stride, np.uint32), np.zeros(width * grid, np.uint32)
    runs = np.empty((width * grid, 4), np.uint32)

    # Until the splines are evaluated, `slopes` holds each element's offset and its bucket.
    origin = load(low, left, width)
    scale = (zero + grid) / (load(high, left, width) - origin)
    for row in range(height):
        position = (load(x, (top + row) * x.shape[1] + left, width) - origin) * scale
        intervals = floor(clamp(position, grid - 1))
        store(slopes, row * width, lanes, position - intervals)
        store(slopes, stride + row * width, lanes, lane_numbers(x) * grid + intervals)
    for at in range(height * width):
        counts[np.uint32(slopes[1, at])] += 1
    n_runs = n_slots = np.int64(0)  # a literal would compile `_evaluate` twice
    for j in range(width):
        for interval in range(grid):
            count, counts[j * grid + interval] = counts[j * grid + interval], n_slots
            runs[n_runs, 0], runs[n_runs, 1] = left + j, interval
            runs[n_runs, 2], runs[n_runs, 3] = n_slots, n_slots + count
            n_runs, n_slots = n_runs + (count > 0), n_slots + count
    for row in range(height):
        for j in range(width):
            # Unsigned, because numba checks signed indices for wrap-around.
            element, source = (
                np.uint64(row * width + j),
                (np.uint64(top + row), np.uint64(left + j)),
            )
            bucket = np.uint32(slopes[1, element])
            slot = counts[bucket]
            counts[bucket], rows[slot], values[0, slot] = slot + 1, row, slopes[0, element]
            values[1, slot] = x[source]
    _evaluate(values, slopes, n_slots, terms)
    return _Sorted(runs[:n_runs], rows, values, slopes)


@_helper
def _evaluate(values: ndarray, slopes: ndarray, n_slots: int, terms: Terms) -> None:
    """Fill in `_Sorted`, given in `values` each position from its interval, and `x`.

    Each round of de Boor's recursion shares every value between two neighbours. Moving only the
    last round's offset by `order` times the distance beyond the grid continues them as lines.
    """
    lanes, order, stride = lane_count(values), len(terms) - 2, values.shape[1]
    zero = load(values, 0, 0)
    for slot in range(0, n_slots, lanes):
        position = load(values, slot, n_slots - slot)
        x = load(values, stride + slot, n_slots - slot)
        sigmoid = (zero + 1) / (exp2(x * -math.log2(math.e)) + 1)
        silu = x * sigmoid
        store(values, (order + 1) * stride + slot, lanes, silu)
        store(slopes, (order + 1) * stride + slot, lanes, silu - silu * sigmoid + sigmoid)
        offset, splines = clamp(position, 1), repeat(zero + 1, terms)
        for degree in range(1, order + 1):
            if degree == order:
                offset = offset + (position - offset) * order
                for k in range(order):
                    store(slopes, k * stride + slot, lanes, splines[k])
            passed = zero
            for k in range(degree):
                share = splines[k] * (offset + (degree - 1 - k)) * (1 / degree)
                splines, passed = replace(splines, k, splines[k] - share + passed), share
            splines = replace(splines, degree, passed)
        for k in range(order + 1):
            store(values, k * stride + slot, lanes, splines[k])


@_helper
def _hold(
    coefficients: ndarray, silu_weight: ndarray, i: int, interval: int, column: int, terms: Terms
) -> tuple:
    """One line of each weight that input `i` uses in this interval."""
    _, n_basis, outputs = coefficients.shape
    held = repeat(load(silu_weight, i * outputs + column, outputs - column), terms)
    for k in range(len(terms) - 1):
        at = (i * n_basis + interval + k) * outputs + column
        held = replace(held, k, load(coefficients, at, outputs - column))
    return held


@_helper
def _add_held(
    coefficients: ndarray, silu_weight: ndarray, i: int, interval: int, column: int, held: tuple
) -> None:
    """Add `held` to the lines that `_hold` reads."""
    _, n_basis, outputs = coefficients.shape
    count, at = outputs - column, i * outputs + column
    store(silu_weight, at, count, load(silu_weight, at, count) + held[len(held) - 1])
    for k in range(len(held) - 1):
        at = (i * n_basis + interval + k) * outputs + column
        store(coefficients, at, count, load(coefficients, at, count) + held[k])


@_helper
def _clear(array: ndarray, start: int, size: int) -> None:
    for at in range(0, size, lane_count(array)):
        store(array, start + at, size - at, load(array, 0, 0))
