"""Each family's forward pass for one row, in the operations of `graph`."""

import math
from collections.abc import Callable
from functools import partial, reduce, singledispatch

import numpy as np
from torch import Tensor, nn

from feedfwd.exporters.graph import Value, apply, concatenate, constant, dense, lookup
from feedfwd.functional.bases import spline_pieces
from feedfwd.nn import KAN, MLP, RBF, KANLayer, MLPEnsemble, Perceptron
from feedfwd.symbolic.module import Expression
from feedfwd.symbolic.tree import FUNCTIONS, fold

# Bumps stop falling at exp(-50) = 2e-22, before float32 turns denormal and slow.
_MAX_EXPONENT = 50
# Past this, `smooth_clip` is flat to the last bit of a float64; its square still fits a float32.
_SATURATED = 1e9

_ACTIVATIONS: dict[type, Callable[[Value], Value]] = {
    nn.GELU: lambda x: 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5))),
    nn.ReLU: lambda x: x.clip(0),
    nn.SiLU: partial(apply, "silu"),
    nn.Sigmoid: partial(apply, "sigmoid"),
    nn.Tanh: partial(apply, "tanh"),
}


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


@singledispatch
def forward(module: nn.Module, x: Value) -> Value:
    """The vector `module(x)`, in the precision of `x`."""
    if type(module) not in _ACTIVATIONS:
        raise ValueError(f"cannot export a network with a {type(module).__name__} layer")
    return _ACTIVATIONS[type(module)](x)


@forward.register
def _linear(module: nn.Linear | Perceptron, x: Value) -> Value:
    return dense(x, array(module.weight).T, array(module.bias))


@forward.register
def _mlp(module: MLP, x: Value) -> Value:
    for layer in (*module.body, module.linear):
        x = forward(layer, x)
    return x


@forward.register
def _ensemble(module: MLPEnsemble, x: Value) -> Value:
    first, *weights = map(array, module.weights)
    first_bias, *biases = (array(bias)[:, 0] for bias in module.biases)
    bounded = x.clip(-_SATURATED, _SATURATED)
    clipped = bounded / apply("sqrt", bounded * bounded + 9) * 3
    sums = dense(clipped, first[:, : x.size], first_bias)
    if module.curves.numel():
        curved = x.take(range(len(module.knots)))
        curves = _interpolate(array(module.curves), array(module.knots), curved)
        sums = dense(curves.reshape(len(first), -1), first[:, x.size :], sums)
    values = None
    for weight, bias in zip(weights, biases, strict=True):
        active = apply("silu", sums)
        values = values + active if values and values.shape == active.shape else active
        sums = dense(values, weight, bias)
    return sums.sum(0).reshape(-1) / len(first)


def _interpolate(curves: np.ndarray, knots: np.ndarray, x: Value) -> Value:
    """Piecewise-linear `curves`, (..., columns, knots), at each column's value."""
    x, pieces = x.reshape(-1, 1), knots.shape[1] - 1
    # Count the knots below in strides, then within one. Bisection would take ONNX eight rounds.
    stride = math.isqrt(pieces - 1) + 1
    start = (x > knots[:, stride::stride]).cast(x.dtype).sum(1) * stride
    nearby = lookup(knots, (start + np.arange(1, stride + 1)).clip(high=pieces), 1)
    left = (start + (x > nearby).cast(x.dtype).sum(1)).clip(high=pieces - 1)
    right = left + 1
    low, high = lookup(knots, left, 1), lookup(knots, right, 1)
    before, after = (lookup(curves, side, curves.ndim - 1) for side in (left, right))
    return before + ((x - low) / (high - low)).clip(0, 1) * (after - before)


@forward.register
def _kan(module: KAN, x: Value) -> Value:
    x = x if module.columns is None else x.take(module.columns)
    for layer, nodes in zip(module.layers, module.nodes, strict=True):
        x = forward(layer, x)
        if nodes.products:
            firsts = np.arange(nodes.sums, x.size, 2)
            sums = [x.take(range(nodes.sums))] if nodes.sums else []
            x = concatenate([*sums, x.take(firsts) * x.take(firsts + 1)])
    return x


@forward.register
def _kan_layer(layer: KANLayer, x: Value) -> Value:
    coefficients, silu_weight = map(array, layer._live_weights())
    low, high = array(layer.low), array(layer.high)
    position = ((x - low) * (layer.grid / (high - low))).reshape(-1, 1)
    base = dense(apply("silu", x), silu_weight, array(layer.bias))
    if layer.basis == "gaussian":
        distance = position - (np.arange(layer.n_basis) - (layer.order - 1) / 2)
        bumps = _decay(distance * distance).reshape(-1)
        return dense(bumps, coefficients.reshape(bumps.size, -1), base)
    # Written so that NaN lands inside the grid too.
    inside = apply("where", position > 0, position.clip(high=layer.grid), 0)
    first = apply("floor", inside).clip(high=layer.grid - 1)
    offset, pieces = inside - first, np.array(spline_pieces(layer.order))
    slopes = _polynomial(np.polynomial.polynomial.polyder(pieces), offset)
    splines = _polynomial(pieces, offset) + (position - inside) * slopes
    nearby = lookup(coefficients, first + np.arange(layer.order + 1), 1)
    return base + (splines.reshape(*splines.shape, 1) * nearby).sum(0).sum(1).reshape(-1)


def _polynomial(coefficients: np.ndarray, x: Value) -> Value:
    total = constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@forward.register
def _rbf(module: RBF, x: Value) -> Value:
    z = (x - array(module.origin)) / array(module.log_column_widths.exp())
    centers = array(module.coordinates(module.centers))
    gains = array(module.log_widths.exp()) ** -2
    # |z - c|^2 as a product, so that ONNX holds no array of rows by centres by columns.
    products = np.vstack([-2 * centers.T * gains, gains])
    squared = dense(concatenate([z, (z * z).sum(0)]), products, (centers**2).sum(1) * gains)
    responses = _radial(module.kernel, squared.clip(float(np.finfo(x.dtype).tiny)))
    return forward(module.linear, concatenate([responses, z]) if module.has_tail else responses)


def _radial(kernel: str, s: Value) -> Value:
    """The functions of `functional.radial`, of a positive squared distance."""
    match kernel:
        case "gaussian":
            return _decay(s * 0.5)
        case "matern":
            r = apply("sqrt", s * 3).clip(high=_MAX_EXPONENT)
            return (r + 1) * apply("exp", r * -1)
        case "thin_plate":
            return apply("log", s) * 0.5 * s
        case "cubic":
            return apply("sqrt", s) * s
        case "multiquadric":
            return apply("sqrt", s + 1) * -1
    raise ValueError(f"cannot export the kernel {kernel!r}")


def _decay(x: Value) -> Value:
    return apply("exp", x.clip(high=_MAX_EXPONENT) * -1)


@forward.register
def _formula(module: Expression, x: Value) -> Value:
    def operator(name: str, operands: list[Value]) -> Value:
        if name in FUNCTIONS:
            return apply(name, *operands)
        if name == "pow" and operands[1].op == "constant" and operands[1].data == 0.5:
            return apply("sqrt", operands[0])
        return reduce(partial(apply, "multiply" if name == "mul" else name), operands)

    result = fold(module.tree, number=constant, column=lambda i: x.take([i]), operator=operator)
    if result.op == "constant":  # a bare number must still be repeated for each row
        return apply("where", x.take([0]) > 0, result.cast(x.dtype), result)
    return result
