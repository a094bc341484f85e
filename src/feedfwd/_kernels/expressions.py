"""Values, derivatives and least-squares constants of a flattened expression.

An expression is a graph whose first slots are the columns and whose other slots are nodes, each
after its children. Node `i` has the edges `starts[i]:starts[i + 1]`, and each edge has a child
slot and a constant. A product node is `prod(child ** constant)`. Any other node is a function of
`sum(constant * child)`. The last node is the result.

A search fits thousands of small expressions a second, so the whole damped Gauss-Newton loop is
compiled. It is written in plain loops on arrays that the caller allocates, which compiles fastest.
"""

import math

import numpy as np
from numpy.typing import NDArray

from feedfwd._kernels.jit import REORDER, kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

FUNCTIONS = ("sum", "exp", "log", "sin", "cos", "tanh", "sinh", "cosh", "asin", "acos", "atan")
SUM, EXP, LOG, SIN, COS, TANH, SINH, COSH, ASIN, ACOS, ATAN, PRODUCT = range(len(FUNCTIONS) + 1)
# In `c * exp(p * u)`, the squared cosine between the slopes by c and by p from which p is centred.
# Below it the valley is wide, and a c that stays as it is can be snapped.
_NARROW = 0.9


@kernel()
def _apply(op: int, u: float) -> float:
    if op == EXP:
        return math.exp(u)
    if op == LOG:
        return math.log(u)
    if op == SIN:
        return math.sin(u)
    if op == COS:
        return math.cos(u)
    if op == TANH:
        return math.tanh(u)
    if op == SINH:
        return math.sinh(u)
    if op == COSH:
        return math.cosh(u)
    if op == ASIN:
        return math.asin(u)
    return math.acos(u) if op == ACOS else math.atan(u)


@kernel()
def _slope(op: int, u: float, value: float) -> float:
    if op == EXP:
        return value
    if op == LOG:
        return 1 / u
    if op == SIN:
        return math.cos(u)
    if op == COS:
        return -math.sin(u)
    if op == TANH:
        return 1 - value * value
    if op == SINH:
        return math.cosh(u)
    if op == COSH:
        return math.sinh(u)
    if op == ATAN:
        return 1 / (1 + u * u)
    return (1.0 if op == ASIN else -1.0) / math.sqrt(1 - u * u)


@kernel()
def forward(
    ops: Indices,
    starts: Indices,
    children: Indices,
    constants: Floats,
    free: Flags,
    values: Floats,
    inner: Floats,
) -> None:
    """Fill the nodes' rows of `values`, and of `inner` with each function's argument.

    On entry the columns' rows of `values` hold the columns, and those of `inner` their logarithms.
    """
    n_columns, n = len(values) - len(ops), values.shape[1]
    for node in range(len(ops)):
        op, out, total = ops[node], values[n_columns + node], inner[n_columns + node]
        for i in range(n):
            total[i] = 0.0
            out[i] = 1.0
        has_logs = False
        for edge in range(starts[node], starts[node + 1]):
            slot, constant = children[edge], constants[edge]
            child, size = values[slot], abs(constant)
            if op != PRODUCT:
                for i in range(n):
                    total[i] += constant * child[i]
            elif free[edge] or size > 12 or 2 * size != int(2 * size):
                has_logs = True
                logs = inner[slot]
                if slot < n_columns:
                    for i in range(n):
                        total[i] += constant * logs[i]
                else:
                    for i in range(n):
                        total[i] += constant * math.log(child[i])
            else:
                for _ in range(int(size)):
                    for i in range(n):
                        out[i] *= child[i] if constant > 0 else 1 / child[i]
                if size != int(size):
                    for i in range(n):
                        root = math.sqrt(child[i])
                        out[i] *= root if constant > 0 else 1 / root
        if has_logs:
            for i in range(n):
                out[i] *= math.exp(total[i])
        elif op == SUM:
            for i in range(n):
                out[i] = total[i]
        elif op != PRODUCT:
            for i in range(n):
                out[i] = _apply(op, total[i])


@kernel(fastmath=REORDER)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel()
def _centre(row: Floats, along: Floats, least: float) -> float:
    """Take its multiple of `along` out of `row`, and return that multiple.

    It is 0 if their squared cosine is below `least`, or so near 1 that only rounding would stay.
    """
    overlap = _dot(row, along)
    centre = overlap / (_dot(along, along) + 1e-300)
    if not least <= centre * overlap / (_dot(row, row) + 1e-300) < 1 - 1e-12:
        return 0.0
    for i in range(len(row)):
        row[i] -= centre * along[i]
    return centre


@kernel()
def backward(
    ops: Indices,
    starts: Indices,
    children: Indices,
    free: Flags,
    owners: Indices,
    constants: Floats,
    weights: Floats,
    values: Floats,
    inner: Floats,
    slopes: Floats,
    jacobian: Floats,
    centres: Floats,
) -> None:
    """After `forward`, differentiate the weighted result.

    `slopes` gets the derivative by each product and by each function's argument, and `jacobian` a
    row for each free edge. `owners` names the c of each p in `c * x**p` or `c * exp(p * u)`, and
    for any other edge that edge. Where c is free, p turns about `centres`, the mean of `log(x)`
    or of u, as `shift` expects: the two otherwise lie in a narrow curved valley.
    """
    n_columns, n = len(values) - len(ops), values.shape[1]
    for i in range(n):
        slopes[len(values) - 1, i] = weights[i]
    for node in range(len(ops) - 1, -1, -1):
        op, here = ops[node], n_columns + node
        slope, out, scratch = slopes[here], values[here], slopes[0]
        if op == PRODUCT:
            for i in range(n):
                scratch[i] = slope[i] * out[i]
        elif op != SUM:
            for i in range(n):
                slope[i] *= _slope(op, inner[here, i], out[i])
        for edge in range(starts[node], starts[node + 1]):
            slot, constant, row = children[edge], constants[edge], jacobian[edge]
            child, below = values[slot], slopes[slot]
            centres[edge] = 0.0
            if op != PRODUCT:
                for i in range(n):
                    below[i] = slope[i] * constant
                    row[i] = slope[i] * child[i]
                if owners[edge] != edge and free[edge] and free[owners[edge]]:
                    centres[edge] = _centre(row, slope, _NARROW)
                continue
            if slot >= n_columns:
                for i in range(n):
                    below[i] = constant * scratch[i] / child[i] if child[i] != 0 else 0.0
            if free[edge]:
                logs = inner[slot]
                if slot < n_columns:
                    for i in range(n):
                        row[i] = scratch[i] * logs[i]
                else:
                    for i in range(n):
                        row[i] = scratch[i] * math.log(child[i])
                if free[owners[edge]]:
                    centres[edge] = _centre(row, scratch, 0.0)


@kernel()
def shift(
    constants: Floats, step: Floats, chosen: Indices, owners: Indices, centres: Floats, out: Floats
) -> None:
    """Write to `out` the constants after a step of the `chosen` ones, in `backward`'s terms."""
    for edge in range(len(constants)):
        out[edge] = constants[edge]
    for k in range(len(chosen)):
        out[chosen[k]] += step[k]
    for k in range(len(chosen)):
        out[owners[chosen[k]]] *= math.exp(-centres[chosen[k]] * step[k])


@kernel()
def _solve(normal: Floats, gradient: Floats, damping: float, lower: Floats, step: Floats) -> None:
    """Solve `(normal + damping * diag(normal)) step = gradient` by Cholesky's method."""
    size = len(step)
    for j in range(size):
        for k in range(j + 1):
            rest = normal[j, k] - _dot(lower[j, :k], lower[k, :k])
            if k < j:
                lower[j, k] = rest / lower[k, k]
            else:
                lower[j, j] = math.sqrt(abs(rest) + damping * normal[j, j] + 1e-300)
        step[j] = (gradient[j] - _dot(lower[j, :j], step[:j])) / lower[j, j]
    for j in range(size - 1, -1, -1):
        step[j] /= lower[j, j]
        for k in range(j):
            step[k] -= lower[j, k] * step[j]


@kernel()
def fit(
    ops: Indices,
    starts: Indices,
    children: Indices,
    free: Flags,
    owners: Indices,
    chosen: Indices,
    constants: Floats,
    target: Floats,
    weights: Floats,
    rows: Floats,
    square: Floats,
    vectors: Floats,
    steps: int,
    tolerance: float,
) -> float:
    """Improve the `chosen` constants in place, and return the weighted sum of squared errors.

    Ends after `steps` evaluations, or a step that gains less than `tolerance` of the error.
    `rows` is `values`, `inner`, `slopes`, `jacobian` and a row of residuals, stacked; `square` is
    (2, chosen, chosen) and `vectors` is (4, edges).
    """
    slots, size = (len(rows) - len(children) - 1) // 3, len(chosen)
    values, inner, slopes = rows[:slots], rows[slots : 2 * slots], rows[2 * slots : 3 * slots]
    jacobian, residual, result = rows[3 * slots :], rows[len(rows) - 1], rows[slots - 1]
    normal, trial, centres = square[0], vectors[0], vectors[1]
    gradient, step = vectors[2, :size], vectors[3, :size]
    for edge in range(len(constants)):
        trial[edge] = constants[edge]
    best, damping = math.inf, 1e-3
    for left in range(steps, -1, -1):
        forward(ops, starts, children, trial, free, values, inner)
        for i in range(len(target)):
            residual[i] = (target[i] - result[i]) * weights[i]
        error = _dot(residual, residual)
        if error < best:
            has_settled = best - error < tolerance * error and damping < 1e-4
            best, damping = error, max(damping / 10, 1e-15)
            for edge in range(len(constants)):
                constants[edge] = trial[edge]
            if has_settled or left == 0 or size == 0 or error < 1e-30 * len(target):
                break
            backward(
                ops, starts, children, free, owners, constants, weights,
                values, inner, slopes, jacobian, centres,
            )  # fmt: skip
            for j in range(size):
                gradient[j] = _dot(jacobian[chosen[j]], residual)
                for k in range(j + 1):
                    normal[j, k] = _dot(jacobian[chosen[j]], jacobian[chosen[k]])
        elif best == math.inf or damping > 1e3 or error - best <= 1e-6 * tolerance * best:
            break
        else:
            damping = max(damping * 20, 1e-9)
        _solve(normal, gradient, damping, square[1], step)
        shift(constants, step, chosen, owners, centres, trial)
    return best
