"""Labelled rows, as the perceptron's kernels read them."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Inputs: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix
"""Finite float32 or float64 values: a C-contiguous 2-D array, or a CSR matrix."""

_EQUAL_WEIGHTS = np.empty(0)
_UNSIGNED = {4: np.uint32, 8: np.uint64}


def is_mistake(leads: np.ndarray) -> np.ndarray:
    """A lead that is only rounding error counts as none, because prediction rounds otherwise."""
    return leads <= 1e-12 * np.abs(leads).mean()


class Examples:
    """Inputs with int64 class indices and float64 weights, none of which is copied."""

    __slots__ = ("arrays", "inputs", "is_dense", "labels", "weights")

    def __init__(self, inputs: Inputs, labels: np.ndarray, weights: np.ndarray | None) -> None:
        self.inputs, self.labels = inputs, labels
        self.weights = _EQUAL_WEIGHTS if weights is None else weights
        self.is_dense = isinstance(inputs, np.ndarray)
        self.arrays: tuple = (inputs, None, None)
        if not isinstance(inputs, np.ndarray):
            # Unsigned, so that numba tests no index for being negative.
            unsigned = (a.view(_UNSIGNED[a.itemsize]) for a in (inputs.indices, inputs.indptr))
            self.arrays = (inputs.data, *unsigned)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else len(self)

    def leads(self, weights: np.ndarray) -> np.ndarray:
        """How far each row's own class scores above the best other; not positive for a mistake."""
        from feedfwd._kernels.jit import split_over_threads
        from feedfwd._kernels.perceptron import leads

        weights, result = self.laid_out(weights), np.empty(len(self))

        def fill(start: int, stop: int) -> None:
            leads(*self.arrays, self.labels, weights, np.empty(len(weights)), start, stop, result)

        split_over_threads(fill, len(self), min_share=4096)
        return result

    def error_rate(self, weights: np.ndarray) -> float:
        wrong = is_mistake(self.leads(weights))
        return float(self.weights @ wrong if len(self.weights) else wrong.sum()) / self.total_weight

    def laid_out(self, weights: np.ndarray) -> np.ndarray:
        """`weights` in the memory order that is fast for these inputs."""
        return np.asarray(weights, order="C" if self.is_dense else "F")
