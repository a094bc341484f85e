"""The search's linear algebra, in pieces that BLAS runs on the calling thread.

Its products are small and come between stretches of Python, so other threads would only wake and
spin. A limit on BLAS's threads is no cure, because it holds for the whole process.
"""

import numpy as np

from feedfwd._kernels.expressions import Floats

# Keeps a covariance finite where constants can stand in for each other.
RIDGE = 1e-13
# OpenBLAS starts to share out a product at this many multiplications.
_ONE_THREAD = 2**18


def matmul(a: Floats, b: Floats) -> Floats:
    """`a @ b`, for a matrix `a` and a matrix or vector `b`."""
    step = max((_ONE_THREAD - 1) // max(b.size, 1), 1)
    if len(a) <= step:
        return a @ b
    out = np.empty((len(a), *b.shape[1:]))
    for start in range(0, len(a), step):
        np.matmul(a[start : start + step], b, out=out[start : start + step])
    return out


def orthonormal(rows: Floats) -> Floats:
    """Orthonormal rows with the same span, less what is lost in rounding."""
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    strengths, axes = np.linalg.eigh(matmul(rows, rows.T))
    kept = strengths > 1e-11
    return matmul((axes[:, kept] / np.sqrt(strengths[kept])).T, rows)


def covariance(jacobian: Floats) -> Floats:
    """Of the constants, for errors of variance 1. Huge along directions that change nothing."""
    normal = matmul(jacobian, jacobian.T)
    scale = 1 / np.sqrt(normal.diagonal() + 1e-290)
    inverse = np.linalg.inv(normal * scale * scale[:, None] + RIDGE * np.eye(len(scale)))
    return inverse * scale * scale[:, None]


def least_squares(rows: Floats, target: Floats) -> list[float]:
    """The best coefficient of each row. A NaN raises `ValueError`, where LAPACK would print."""
    return np.linalg.lstsq(np.asarray_chkfinite(rows).T, np.asarray_chkfinite(target))[0].tolist()
