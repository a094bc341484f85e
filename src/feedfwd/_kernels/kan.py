"""Chooses between the KAN layer's kernels and plain torch.

The choice rests only on the arguments and on torch's state, so the same call gives the same bits.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from feedfwd.functional import kan as plain
from feedfwd.functional.bases import Basis

# A saved model predicts in float64. Up to this many basis values plain torch takes about a
# millisecond, and a prediction is spared the half second that loading numba takes.
_SMALL_PREDICTION = 100_000
# float32 must count the intervals of sixteen inputs exactly.
_MAX_BASES = 2**20
# The first whose `dot` splits float32 into bfloat16; it comes with torch 2.10.
_MIN_TRITON = (3, 6)
# In torch 2.11, `is_exporting()` is True under torch.compile too. In 2.16 its flag is gone.
_HAS_FLAG = hasattr(torch.compiler, "_is_exporting_flag")
_AUTOCAST_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_ORDINARY_TYPES = {Tensor, torch.nn.Parameter}
_numba_allowed = ContextVar("numba_allowed", default=True)


@contextmanager
def without_numba(applies: bool = True) -> Iterator[None]:
    """Keep this thread to plain torch on the processor, for work too brief to repay the kernel.

    It takes 0.7 s to load in each process, and seconds to compile after installing.
    """
    token = _numba_allowed.set(_numba_allowed.get() and not applies)
    try:
        yield
    finally:
        _numba_allowed.reset(token)


def kan(
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    bias: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    order: int,
    basis: Basis,
) -> Tensor:
    """`functional.kan.kan`, through a kernel where one applies."""
    weights, dtype = (coefficients, silu_weight, bias), coefficients.dtype
    device = "cuda" if x.is_cuda else "cpu"
    autocast = dtype != torch.float64 and torch.is_autocast_enabled(device)
    if (
        _is_transformed(x, *weights)
        or not _fit_together(x, *weights, low, high, order=order, autocast=autocast)
        or not _has_kernel(x, coefficients, order, basis)
    ):
        return plain.kan(x, *weights, low, high, order=order, basis=basis)

    if autocast and x.is_cuda:
        dtype = torch.get_autocast_dtype(device)
        weights = coefficients.to(dtype), silu_weight.to(dtype), bias.to(dtype)
    elif autocast:  # the numba kernel has no half precision: only its result is lowered
        x, dtype = x.to(dtype), torch.get_autocast_dtype(device)
    run: Callable[..., Tensor]
    if torch.compiler.is_compiling():
        run = _forward_operator
    else:
        run = _apply_kernel if torch.is_grad_enabled() else _forward
    y = run(x if x.ndim == 2 else x.reshape(-1, x.shape[-1]), *weights, low, high, order, basis)
    y = y.to(dtype) if autocast else y
    return y if x.ndim == 2 else y.view(*x.shape[:-1], -1)


def _is_transformed(*tensors: Tensor) -> bool:
    """Whether something is at work that must see each of torch's own operations."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return True
    if torch.compiler.is_compiling():
        return torch.compiler._is_exporting_flag if _HAS_FLAG else torch.compiler.is_exporting()
    return (
        torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or not _ORDINARY_TYPES.issuperset(map(type, tensors))
        or not torch._C._has_storage(tensors[0])  # the batched gradients of a vectorised Jacobian
    )


def _fit_together(x: Tensor, *tensors: Tensor, order: int, autocast: bool) -> bool:
    """The kernels check no bounds, so whatever is amiss is left for plain torch to report."""
    coefficients, silu_weight, bias, low, high = tensors
    inputs, n_basis, outputs = coefficients.shape
    dtype = coefficients.dtype
    return (
        x.numel() > 0
        and order < n_basis < _MAX_BASES
        and silu_weight.shape == (inputs, outputs)
        and bias.shape == (outputs,)
        and low.shape == high.shape == (inputs,)
        and x.shape[-1] == inputs
        and silu_weight.dtype == bias.dtype == low.dtype == high.dtype == dtype
        and (x.dtype == dtype or (autocast and x.dtype in _AUTOCAST_TYPES))
        and x.device
        == coefficients.device
        == silu_weight.device
        == bias.device
        == low.device
        == high.device
    )


def _has_kernel(x: Tensor, coefficients: Tensor, order: int, basis: Basis) -> bool:
    dtype = coefficients.dtype
    if x.is_cuda:
        # A spline of order 1 has no slope at its knots, where the Triton formula would need one.
        smooth = basis == "gaussian" or order > 1
        # The kernels count rows and packed weights in 32 bits.
        small = x.numel() < 2**30 * x.shape[-1] and coefficients.numel() < 2**28
        if not (smooth and small and dtype in _AUTOCAST_TYPES):
            return False
        if torch.compiler.is_compiling():  # which needs Triton itself
            return _has_bfloat16_cores(x.device)
        return _triton_runs(x.device)
    if not x.is_cpu or basis != "spline":
        return False
    if not (torch.compiler.is_compiling() or _numba_allowed.get()):
        return False
    if dtype == torch.float64:
        return torch.is_grad_enabled() or x.numel() * coefficients.shape[1] > _SMALL_PREDICTION
    return dtype == torch.float32


def _has_bfloat16_cores(device: torch.device) -> bool:
    return torch.version.hip is None and torch.cuda.get_device_properties(device).major >= 8


@cache
def _triton_runs(device: torch.device) -> bool:
    try:
        import triton

        triton.runtime.driver.active.get_current_target()  # fails without a C compiler
    except Exception:
        return False
    recent = tuple(map(int, triton.__version__.split(".")[:2])) >= _MIN_TRITON
    return recent and _has_bfloat16_cores(device)


def _forward(
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    bias: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
    basis: str,
) -> Tensor:
    tensors = [t.contiguous() for t in (x, coefficients, silu_weight, bias, low, high)]
    if not x.is_cuda:
        return _module("kan_cpu").forward(*tensors, order)
    return _triton_module(x, coefficients).forward(*tensors, order, basis)


def _backward(
    dy: Tensor,
    x: Tensor,
    coefficients: Tensor,
    silu_weight: Tensor,
    low: Tensor,
    high: Tensor,
    order: int,
    basis: str,
    for_x: bool,
    for_weights: bool,
) -> list[Tensor]:
    tensors = [t.contiguous() for t in (dy, x, coefficients, silu_weight, low, high)]
    if not x.is_cuda:
        return _module("kan_cpu").backward(*tensors, order, for_x, for_weights)
    return _triton_module(x, coefficients).backward(*tensors, order, basis, for_x, for_weights)


def _triton_module(x: Tensor, coefficients: Tensor) -> ModuleType:
    _, n_basis, n_outputs = coefficients.shape
    # The wide kernels launch many times, which pays only where each basis costs much.
    is_light = coefficients.dtype != torch.float32 and n_basis <= 12
    wide = n_outputs >= 512 and x.shape[0] >= (8192 if is_light else 2048)
    return _module("kan_triton_wide" if wide else "kan_triton_fused")


@cache
def _module(name: str) -> ModuleType:
    return import_module(f"feedfwd._kernels.{name}")


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None = None) -> None:
    """Keep only the arguments: the bases cost less to recompute than to store."""
    *tensors, ctx.order, ctx.basis = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, dy: Tensor, kernel: Callable[..., list[Tensor]]) -> tuple[Any, ...]:
    x, coefficients, silu_weight, _, low, high = ctx.saved_tensors
    needed = ctx.needs_input_grad
    for_weights = any(needed[1:4])
    found = kernel(
        dy, x, coefficients, silu_weight, low, high, ctx.order, ctx.basis, needed[0], for_weights
    )
    return tuple(found[index] if need else None for index, need in enumerate(needed))


class _Kernel(torch.autograd.Function):
    """The kernels in eager mode, where a registered operator's overhead would double batch 1."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _save(ctx, inputs)
        return _forward(*inputs)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
        needed, again = ctx.needs_input_grad, torch.is_grad_enabled()
        if not (again or needed[4] or needed[5] or _is_transformed(dy)):
            return _gradients(ctx, dy, _backward)
        with torch.enable_grad(), torch.autocast(dy.device.type, enabled=False):
            # Views make these partial derivatives even where `x` came from the same weights.
            dtype = torch.promote_types(dy.dtype, torch.float32)
            tensors = [t.view_as(t).to(dtype) for t in ctx.saved_tensors]
            y = plain.kan(*tensors, order=ctx.order, basis=ctx.basis).to(dy.dtype)
        wanted = [t for t, need in zip(tensors, needed, strict=False) if need]
        found = iter(torch.autograd.grad(y, wanted, dy, create_graph=again))
        return tuple(next(found) if need else None for need in needed)


# `Function.apply` spends 9 microseconds on torch.func, which never gets this far.
_apply_kernel = super(torch.autograd.Function, _Kernel).apply

# torch.compile calls the kernels as opaque operators.
_forward_operator = torch.library.custom_op("feedfwd::kan", _forward, mutates_args=())
_backward_operator = torch.library.custom_op("feedfwd::kan_backward", _backward, mutates_args=())
_forward_operator.register_autograd(
    lambda ctx, dy: _gradients(ctx, dy, _backward_operator), setup_context=_save
)


@_forward_operator.register_fake
def _(x: Tensor, coefficients: Tensor, *_: Any) -> Tensor:
    return coefficients.new_empty(x.shape[0], coefficients.shape[2])


@_backward_operator.register_fake
def _(dy: Tensor, x: Tensor, coefficients: Tensor, silu_weight: Tensor, *rest: Any) -> list[Tensor]:
    *_, for_x, for_weights = rest
    pairs = (
        (x, for_x),
        (coefficients, for_weights),
        (silu_weight, for_weights),
        (silu_weight[0], for_weights),
    )
    return [t.new_empty(t.shape if needed else (0,) * t.ndim) for t, needed in pairs]
