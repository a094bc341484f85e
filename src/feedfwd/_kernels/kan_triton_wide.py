"""The KAN layer for many outputs: Triton expands a slice of rows, and cuBLAS multiplies it.

The fused kernels evaluate each basis again for every tile of outputs. With many outputs it is
faster to write it once. Terms are laid out one after another, each with all the inputs.

A float32 factor becomes three bfloat16 *planes*: twice its leading bits, and once the rest. The two
factors of a product hold their rest in different planes, so one product over all three planes is
`rest * leading + leading * rest + leading * leading`.
"""

# Triton reads annotations as machine types, so kernels carry only those of constants.
# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs

from collections.abc import Iterator

import torch
import triton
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

_ROWS, _COLUMNS = tl.constexpr(8), tl.constexpr(128)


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
    weights = _pack(coefficients, silu_weight, rest=1, planes_first=True)
    y = bias.new_empty(x.shape[0], bias.shape[0])
    for rows, out in _slices(x, y):
        _multiply(_expand(rows, coefficients, low, high, order, kind), weights, out)
    return y.add_(bias)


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
    n_inputs, n_basis, n_outputs = coefficients.shape
    n_features = (n_basis + 1) * n_inputs
    dx = torch.empty_like(x) if for_x else x.new_empty(0, 0)
    if for_x:
        weights = _pack(coefficients, silu_weight, rest=0).T
        for rows, gradient, out in _slices(x, dy, dx):
            d_features = dy.new_empty(rows.shape[0], n_features)
            _multiply(_planes(gradient), weights, d_features)
            sizes, bases = (*rows.shape, n_basis), (order, kind == "gaussian")
            launch(
                _contract_tile, _programs(rows), (d_features, rows, low, high, out), sizes, bases
            )
            del d_features  # before the next slice's are allocated
        del weights
    if not for_weights:
        return [dx, dy.new_empty(0, 0, 0), dy.new_empty(0, 0), dy.new_empty(0)]

    total = dy.new_empty(n_features, n_outputs, dtype=torch.float32)
    for index, (rows, gradient) in enumerate(_slices(x, dy)):
        features = _expand(rows, coefficients, low, high, order, kind).view(-1, n_features)
        _multiply(features.T, _planes(gradient).view(-1, n_outputs), total, add=index > 0)
        del features
    terms = total.view(n_basis + 1, n_inputs, n_outputs)
    d_coefficients = torch.empty_like(coefficients).copy_(terms[:-1].transpose(0, 1))
    return [dx, d_coefficients, terms[-1].to(dy.dtype, copy=True), dy.sum(0, dtype=dy.dtype)]


def _slices(*matrices: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Eighths of the rows, to bound memory, but tall enough to be worth their launches."""
    height = min(max(blocks(matrices[0].shape[0], 8), 1024), 8192)
    return zip(*(matrix.split(height) for matrix in matrices), strict=True)


def _multiply(left: Tensor, right: Tensor, out: Tensor, *, add: bool = False) -> None:
    if add:
        torch.addmm(out, left, right, out_dtype=out.dtype, out=out)
    elif out.dtype == left.dtype:
        torch.mm(left, right, out=out)
    else:
        torch.mm(left, right, out_dtype=out.dtype, out=out)


def _format(dtype: torch.dtype) -> tuple[int, torch.dtype]:
    """How many planes, and of what type, stand for one of `dtype`."""
    return (3, torch.bfloat16) if dtype == torch.float32 else (1, dtype)


def _programs(matrix: Tensor, depth: int = 1) -> tuple[int, int, int]:
    return blocks(matrix.shape[0], _ROWS.value), blocks(matrix.shape[1], _COLUMNS.value), depth


def _expand(
    x: Tensor, coefficients: Tensor, low: Tensor, high: Tensor, order: int, kind: str
) -> Tensor:
    """The features, (rows, planes * terms * inputs), with their rest in plane 0."""
    (n_rows, n_inputs), n_basis = x.shape, coefficients.shape[1]
    planes, dtype = _format(coefficients.dtype)
    features = x.new_empty(n_rows, planes * (n_basis + 1) * n_inputs, dtype=dtype)
    constants = order, kind == "gaussian", planes
    launch(
        _expand_tile, _programs(x), (x, low, high, features), (n_rows, n_inputs, n_basis), constants
    )
    return features


def _pack(coefficients: Tensor, last: Tensor, *, rest: int, planes_first: bool = False) -> Tensor:
    """All the terms' matrices: (terms * rows, planes * outputs), or with the planes first."""
    n_rows, n_basis, n_outputs = coefficients.shape
    planes, dtype = _format(last.dtype)
    height = (n_basis + 1) * n_rows
    if planes_first:
        shape, strides = (planes * height, n_outputs), (n_outputs, height * n_outputs)
    else:
        shape, strides = (height, planes * n_outputs), (planes * n_outputs, n_outputs)
    packed = last.new_empty(*shape, dtype=dtype)
    sizes = n_rows, n_outputs, n_basis, *strides
    launch(
        _pack_tile,
        _programs(last, n_basis + 1),
        (coefficients, last, packed),
        sizes,
        (planes, rest),
    )
    return packed


def _planes(matrix: Tensor) -> Tensor:
    """(rows, planes * columns), with the rest in plane 1."""
    if matrix.dtype != torch.float32:
        return matrix
    return _pack(matrix.new_empty(matrix.shape[0], 0, matrix.shape[1]), matrix, rest=1)


@kernel
def _expand_tile(
    x,
    low,
    high,
    features,
    n_rows,
    n_inputs,
    n_basis,
    ORDER: tl.constexpr,
    GAUSSIAN: tl.constexpr,
    PLANES: tl.constexpr,
):
    rows, inputs = _indices()
    grid, plane = (n_basis - ORDER).to(tl.float32), (n_basis + 1) * n_inputs
    tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).to(tl.float32)
    origin, scale = load_grid(low, high, inputs, n_inputs, grid)
    position = (tile - origin[None, :]) * scale[None, :]
    for k in range(n_basis + 1):
        values = silu(tile) if k == n_basis else basis(position, k, grid, ORDER, GAUSSIAN)
        for p in tl.static_range(PLANES):
            term = features + p * plane + k * n_inputs
            part = _part(values, PLANES > 1 and p == 0)
            store_tile(term, rows, n_rows, inputs, n_inputs, PLANES * plane, part)


@kernel
def _contract_tile(
    d_features,
    x,
    low,
    high,
    dx,
    n_rows,
    n_inputs,
    n_basis,
    ORDER: tl.constexpr,
    GAUSSIAN: tl.constexpr,
):
    rows, inputs = _indices()
    grid, stride = (n_basis - ORDER).to(tl.float32), (n_basis + 1) * n_inputs
    tile = load_tile(x, rows, n_rows, inputs, n_inputs, n_inputs).to(tl.float32)
    origin, scale = load_grid(low, high, inputs, n_inputs, grid)
    position = (tile - origin[None, :]) * scale[None, :]
    total = tl.zeros((_ROWS, _COLUMNS), tl.float32)
    for k in range(n_basis):
        gradient = load_tile(d_features + k * n_inputs, rows, n_rows, inputs, n_inputs, stride)
        total += gradient * basis_slope(position, k, grid, ORDER, GAUSSIAN)
    gradient = load_tile(d_features + n_basis * n_inputs, rows, n_rows, inputs, n_inputs, stride)
    total = total * scale[None, :] + gradient * silu_slope(tile)
    store_tile(dx, rows, n_rows, inputs, n_inputs, n_inputs, total)


@kernel
def _pack_tile(
    coefficients,
    last,
    packed,
    n_rows,
    n_outputs,
    n_basis,
    stride,
    plane,
    PLANES: tl.constexpr,
    REST: tl.constexpr,
):
    rows, outputs = _indices()
    k = tl.program_id(2)
    if k == n_basis:
        tile = load_tile(last, rows, n_rows, outputs, n_outputs, n_outputs)
    else:
        term = coefficients + k * n_outputs
        tile = load_tile(term, rows, n_rows, outputs, n_outputs, n_basis * n_outputs)
    for p in tl.static_range(PLANES):
        part = _part(tile, PLANES > 1 and p == REST)
        store_tile(
            packed + p * plane + k * n_rows * stride, rows, n_rows, outputs, n_outputs, stride, part
        )


@triton.jit
def _indices():
    rows = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)
    return rows, tl.program_id(1) * _COLUMNS + tl.arange(0, _COLUMNS)


@triton.jit
def _part(tile, IS_REST: tl.constexpr):
    """What to store in a plane: the store itself rounds to the leading bits."""
    if IS_REST:
        tile -= tile.to(tl.bfloat16).to(tl.float32)
    return tile
