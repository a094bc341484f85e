"""What the KAN layer's Triton kernels share: one term's value and slope on a tile of inputs.

Terms 0 to `n_basis - 1` are the bases of `functional.bases`, and term `n_basis` is the SiLU.
"""

# Triton reads annotations as machine types, so kernels carry only those of constants.
# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# One compilation serves every batch size and grid.
kernel = triton.jit(do_not_specialize=["n_rows", "n_basis"])
_compiled: dict[tuple[Any, ...], Any] = {}


def launch(
    kernel: Any,
    programs: tuple[int, int, int],
    tensors: tuple[Tensor, ...],
    sizes: tuple[int, ...],
    constants: tuple[Any, ...],
    warps: int = 4,
) -> None:
    """Run a kernel on the tensors' card. The first of `sizes` is the number of rows.

    Below a few thousand rows a step waits on Python, not on the card, so a kernel that was compiled
    for such arguments before is called directly, without Triton's look at each argument.
    """
    device = tensors[0].get_device()
    if device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return launch(kernel, programs, tensors, sizes, constants, warps)
    layouts = [(t.dtype, t.data_ptr() % 16) for t in tensors]
    key = kernel.fn, device, sizes[1:], constants, warps, *layouts
    if (compiled := _compiled.get(key)) is None:
        _compiled[key] = kernel[programs](*tensors, *sizes, *constants, num_warps=warps)
    else:
        compiled[programs](*tensors, *sizes, *constants)
    return None


def blocks(size: int, block: int) -> int:
    """How many blocks cover `size`. `triton.cdiv` takes microseconds outside a kernel."""
    return -(-size // block)


@triton.jit
def load_tile(pointer, rows, n_rows, columns, n_columns, stride):
    """A tile of a matrix whose rows are `stride` apart, with zeros past its edges."""
    inside = (rows < n_rows)[:, None] & (columns < n_columns)[None, :]
    return tl.load(pointer + rows.to(tl.int64)[:, None] * stride + columns[None, :], inside, 0.0)


@triton.jit
def store_tile(pointer, rows, n_rows, columns, n_columns, stride, tile):
    inside = (rows < n_rows)[:, None] & (columns < n_columns)[None, :]
    tl.store(pointer + rows.to(tl.int64)[:, None] * stride + columns[None, :], tile, inside)


@triton.jit
def load_grid(low, high, inputs, n_inputs, grid):
    """Each input's origin, and its number of intervals to one unit."""
    origin = tl.load(low + inputs, inputs < n_inputs, 0.0).to(tl.float32)
    end = tl.load(high + inputs, inputs < n_inputs, 1.0).to(tl.float32)
    return origin, grid / (end - origin)


@triton.jit
def silu(x):
    return x * tl.sigmoid(x)


@triton.jit
def silu_slope(x):
    sigmoid = tl.sigmoid(x)
    return sigmoid + x * sigmoid * (1 - sigmoid)


@triton.jit
def basis(position, k, grid, ORDER: tl.constexpr, GAUSSIAN: tl.constexpr):
    """Basis function `k`, at a position counted in intervals."""
    peak = k - (ORDER - 1) / 2
    if GAUSSIAN:
        value = tl.exp((position - peak) * (peak - position))
    else:
        inside = tl.minimum(tl.maximum(position, 0.0), grid)
        beyond = position - inside
        slope = tl.where(beyond < 0, _bell_slope(-peak, ORDER), _bell_slope(grid - peak, ORDER))
        value = _bell(inside - peak, ORDER, ORDER) + beyond * slope
    return value


@triton.jit
def basis_slope(position, k, grid, ORDER: tl.constexpr, GAUSSIAN: tl.constexpr):
    """The derivative of `basis` by the position."""
    peak = k - (ORDER - 1) / 2
    if GAUSSIAN:
        slope = 2 * (peak - position) * basis(position, k, grid, ORDER, GAUSSIAN)
    else:
        slope = _bell_slope(tl.minimum(tl.maximum(position, 0.0), grid) - peak, ORDER)
    return slope


@triton.jit
def _bell(distance, ORDER: tl.constexpr, POWER: tl.constexpr):
    """The B-spline as truncated powers, summed from its nearer end so that little cancels.

    With `POWER = ORDER - 1`, the size of its slope.
    """
    for j in tl.static_range(ORDER // 2 + 1):
        reach = tl.maximum(((ORDER + 1) / 2 - j) - tl.abs(distance), 0.0)
        term = reach * _bell_weight(ORDER, POWER, j)
        for _ in tl.static_range(POWER - 1):
            term *= reach
        if j == 0:
            value = term
        else:
            value += term
    return value


@triton.jit
def _bell_slope(distance, ORDER: tl.constexpr):
    size = _bell(distance, ORDER, ORDER - 1)
    return tl.where(distance < 0, size, -size)


@triton.constexpr_function
def _bell_weight(order, power, j):
    return (-1) ** j * math.comb(order + 1, j) / math.factorial(power)
