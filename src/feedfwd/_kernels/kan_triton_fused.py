"""The KAN layer as three matrix products in Triton that compute their bases in registers.

Tensor cores multiply through zeros faster than other units could skip them, so every basis is
evaluated. A float32 product is three in bfloat16: of the two factors' leading bits, and of each
one's leading bits with the other's next ones. Sums are split without atomics, so results repeat.
"""

# Triton reads annotations as machine types, so kernels carry only those of constants.
# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs

import torch
import triton.language as tl
from torch import Tensor

from feedfwd._kernels.kan_triton_terms import (
    basis,
    basis_slope,
    blocks,
    kernel,
    launch,
    load_grid,
    load_tile,
    silu,
    silu_slope,
    store_tile,
)

_PRECISION = tl.constexpr("bf16x3")
# A sum of fewer tiles is not split: adding up its parts would cost one more launch.
_MIN_STEPS = 128
# Programs that fill an H100: four for each multiprocessor.
_FULL_CARD = 528
# For 4-byte and 2-byte weights: a tile's rows, outputs and inputs, and its warps. The fastest on an
# H200 of those that fit the 99 KB of shared memory that smaller cards have.
_FORWARD_TILES = {4: (64, 128, 32, 4), 2: (64, 256, 32, 4)}
_WEIGHT_TILES = {4: (32, 128, 64, 4), 2: (32, 256, 64, 4)}
_INPUT_TILES = {4: (64, 64, 32, 4), 2: (64, 128, 32, 4)}


def forward(
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    bias: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
    kind: str,
) -> Tensor:
    """`functional.kan.kan`, for a matrix `x` and contiguous tensors."""
    n_rows, (n_inputs, n_basis, n_outputs) = x.shape[0], coefficients.shape
    rows, outputs, inputs, warps = _tile(_FORWARD_TILES, coefficients)
    programs = blocks(n_rows, rows), blocks(n_outputs, outputs)
    parts, share = _split(n_inputs, inputs * blocks(_MIN_STEPS, n_basis), programs)
    y = _partial_sums(bias, parts, n_rows, n_outputs)
    launch(
        _forward,
        (*programs, parts),
        (x, coefficients, silu_weight, bias, low, high, y),
        (n_rows, n_inputs, n_outputs, n_basis, share),
        (rows, outputs, inputs, order, kind == "gaussian"),
        warps,
    )
    return y if parts == 1 else y.sum(0, dtype=y.dtype)  # autocast would widen it


def backward(
    dy: Tensor,
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
    kind: str,
    for_x: bool,
    for_weights: bool,
) -> list[Tensor]:
    """Gradients of `x`, `coefficients`, `silu_weight` and the bias; empty where not asked for."""
    n_rows, (n_inputs, n_basis, n_outputs) = x.shape[0], coefficients.shape
    sizes, bases = (n_rows, n_inputs, n_outputs, n_basis), (order, kind == "gaussian")
    if for_weights:
        rows, outputs, inputs, warps = _tile(_WEIGHT_TILES, coefficients)
        programs = blocks(n_inputs, inputs) * (n_basis + 1) + 1, blocks(n_outputs, outputs)
        parts, share = _split(n_rows, rows * _MIN_STEPS, programs)
        shapes = (n_inputs, n_basis, n_outputs), (n_inputs, n_outputs), (n_outputs,)
        found = [_partial_sums(dy, parts, *shape) for shape in shapes]
        tensors = dy, x, low, high, *found
        launch(
            _weight_gradients,
            (*programs, parts),
            tensors,
            (*sizes, share),
            (rows, outputs, inputs, *bases),
            warps,
        )
        found = found if parts == 1 else [t.sum(0, dtype=t.dtype) for t in found]
    else:
        found = [dy.new_empty(0, 0, 0), dy.new_empty(0, 0), dy.new_empty(0)]
    if not for_x:
        return [x.new_empty(0, 0), *found]
    dx = torch.empty_like(x)
    rows, outputs, inputs, warps = _tile(_INPUT_TILES, coefficients)
    tensors = dy, x, coefficients, silu_weight, low, high, dx
    launch(
        _input_gradient,
        (blocks(n_rows, rows), blocks(n_inputs, inputs), 1),
        tensors,
        sizes,
        (rows, outputs, inputs, *bases),
        warps,
    )
    return [dx, *found]


def _tile(tiles: dict[int, tuple[int, int, int, int]], coefficients: Tensor) -> tuple[int, ...]:
    rows, outputs, inputs, warps = tiles[coefficients.dtype.itemsize]
    return rows, 64 if coefficients.shape[2] <= 64 else outputs, inputs, warps


def _split(length: int, step: int, programs: tuple[int, int]) -> tuple[int, int]:
    """Into how many parts to cut a sum so as to fill the card, and their length."""
    wanted = max(_FULL_CARD // (programs[0] * programs[1]), 1)
    share = blocks(length, wanted * step) * step
    return blocks(length, share), share


def _partial_sums(like: Tensor, parts: int, *shape: int) -> Tensor:
    return like.new_empty(*shape) if parts == 1 else like.new_empty(parts, *shape)


@kernel
def _forward(
    x,
    coefficients,
    silu_weight,
    bias,
    low,
    high,
    y,
    n_rows,
    n_inputs,
    n_outputs,
    n_basis,
    share,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    ORDER: tl.constexpr,
    GAUSSIAN: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    outputs = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    first = tl.program_id(2) * share
    grid = (n_basis - ORDER).to(tl.float32)
    total = tl.zeros((ROWS, OUTPUTS), tl.float32)
    for left in range(first, tl.minimum(first + share, n_inputs), INPUTS):
        inputs = left + tl.arange(0, INPUTS)
        tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).to(tl.float32)
        weights = load_tile(silu_weight, inputs, n_inputs, outputs, n_outputs, n_outputs)
        total = tl.dot(silu(tile).to(weights.dtype), weights, total, _PRECISION)
        origin, scale = load_grid(low, high, inputs, n_inputs, grid)
        position = (tile - origin[None, :]) * scale[None, :]
        for k in range(n_basis):
            weights = load_tile(
                coefficients + k * n_outputs,
                inputs,
                n_inputs,
                outputs,
                n_outputs,
                n_basis * n_outputs,
            )
            values = basis(position, k, grid, ORDER, GAUSSIAN)
            total = tl.dot(values.to(weights.dtype), weights, total, _PRECISION)
    total += tl.load(bias + outputs, (outputs < n_outputs) & (first == 0), 0.0)[None, :]
    y += tl.program_id(2) * n_rows * n_outputs
    store_tile(y, rows, n_rows, outputs, n_outputs, n_outputs, total)


@kernel
def _input_gradient(
    dy,
    x,
    coefficients,
    silu_weight,
    low,
    high,
    dx,
    n_rows,
    n_inputs,
    n_outputs,
    n_basis,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    ORDER: tl.constexpr,
    GAUSSIAN: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    inputs = tl.program_id(1) * INPUTS + tl.arange(0, INPUTS)
    grid = (n_basis - ORDER).to(tl.float32)
    origin, scale = load_grid(low, high, inputs, n_inputs, grid)
    tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).to(tl.float32)
    position = (tile - origin[None, :]) * scale[None, :]
    total = tl.zeros((ROWS, INPUTS), tl.float32)
    for left in range(0, n_outputs, OUTPUTS):
        outputs = left + tl.arange(0, OUTPUTS)
        g = load_tile(dy, rows, n_rows, outputs, n_outputs, n_outputs)
        for k in range(n_basis):
            weights = load_tile(
                coefficients + k * n_outputs,
                inputs,
                n_inputs,
                outputs,
                n_outputs,
                n_basis * n_outputs,
            )
            total += tl.dot(g, weights.T, input_precision=_PRECISION) * basis_slope(
                position, k, grid, ORDER, GAUSSIAN
            )
    part = tl.zeros((ROWS, INPUTS), tl.float32)
    for left in range(0, n_outputs, OUTPUTS):
        outputs = left + tl.arange(0, OUTPUTS)
        g = load_tile(dy, rows, n_rows, outputs, n_outputs, n_outputs)
        weights = load_tile(silu_weight, inputs, n_inputs, outputs, n_outputs, n_outputs)
        part = tl.dot(g, weights.T, part, _PRECISION)
    tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).to(tl.float32)
    store_tile(
        dx,
        rows,
        n_rows,
        inputs,
        n_inputs,
        n_inputs,
        total * scale[None, :] + part * silu_slope(tile),
    )


@kernel
def _weight_gradients(
    dy,
    x,
    low,
    high,
    d_coefficients,
    d_silu,
    d_bias,
    n_rows,
    n_inputs,
    n_outputs,
    n_basis,
    share,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    ORDER: tl.constexpr,
    GAUSSIAN: tl.constexpr,
):
    k = tl.program_id(0) % (n_basis + 1)
    inputs = tl.program_id(0) // (n_basis + 1) * INPUTS + tl.arange(0, INPUTS)
    outputs = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    first = tl.program_id(2) * share
    last = tl.minimum(first + share, n_rows)
    grid = (n_basis - ORDER).to(tl.float32)
    origin, scale = load_grid(low, high, inputs, n_inputs, grid)
    total = tl.zeros((INPUTS, OUTPUTS), tl.float32)
    edges = tl.program_id(2) * n_inputs * n_outputs
    if tl.program_id(0) == tl.num_programs(0) - 1:
        sums = tl.zeros((ROWS, OUTPUTS), tl.float32)
        for top in tl.range(first, last, ROWS, num_stages=3):
            sums += load_tile(dy, top + tl.arange(0, ROWS), n_rows, outputs, n_outputs, n_outputs)
        tl.store(
            d_bias + tl.program_id(2) * n_outputs + outputs, tl.sum(sums, 0), outputs < n_outputs
        )
    elif k == n_basis:
        for top in range(first, last, ROWS):
            rows = top + tl.arange(0, ROWS)
            tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).T.to(tl.float32)
            g = load_tile(dy, rows, n_rows, outputs, n_outputs, n_outputs)
            total = tl.dot(silu(tile).to(g.dtype), g, total, _PRECISION)
        store_tile(d_silu + edges, inputs, n_inputs, outputs, n_outputs, n_outputs, total)
    else:
        for top in range(first, last, ROWS):
            rows = top + tl.arange(0, ROWS)
            g = load_tile(dy, rows, n_rows, outputs, n_outputs, n_outputs)
            tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).T.to(tl.float32)
            values = basis((tile - origin[:, None]) * scale[:, None], k, grid, ORDER, GAUSSIAN)
            total = tl.dot(values.to(g.dtype), g, total, _PRECISION)
        store_tile(
            d_coefficients + edges * n_basis + k * n_outputs,
            inputs,
            n_inputs,
            outputs,
            n_outputs,
            n_basis * n_outputs,
            total,
        )
