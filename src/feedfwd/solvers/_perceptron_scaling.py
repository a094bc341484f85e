"""The scaling that the perceptron rule applies as it goes, so that inputs are never copied."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from feedfwd.solvers.perceptron_examples import Examples


@dataclass
class RunningScale:
    """The rule sees the leading inputs as `(x - center) * sqrt(gain)`, and the rest as they are.

    `_kernels/perceptron_scaling.py` derives both from the `moments` of the `n_rows` rows so far.
    """

    moments: np.ndarray
    center: np.ndarray
    gain: np.ndarray
    n_rows: int = 0
    centered: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.centered = np.flatnonzero(self.center)

    @classmethod
    def of_width(cls, width: int) -> Self:
        return cls(np.zeros((width, 4)), np.zeros(width), np.zeros(width))

    def observe(self, examples: Examples, tables: tuple[np.ndarray, np.ndarray, bool]) -> None:
        """Count these rows in, and carry the rule's `tables` of weights over to the new scales."""
        width = len(self.gain)
        if width == 0:
            return
        from feedfwd._kernels import perceptron_scaling as kernels

        values, indices, indptr = examples.arrays
        if self.n_rows == 0 and indices is None:
            self.moments[:, kernels.ORIGIN] = values[0, :width]
        elif self.n_rows == 0:
            first = np.flatnonzero(indices[: indptr[1]] < width)
            self.moments[indices[first], kernels.ORIGIN] = values[first]
        self.n_rows += len(examples)
        if indices is None:
            kernels.tally_dense(values, self.moments)
        else:
            kernels.tally_sparse(values, indices, self.moments)
        if indices is None or len(indices) > width:
            touched = np.arange(width)
        else:  # the scale of a column that is neither centred nor present cannot have changed
            touched = np.concatenate([indices, self.centered], dtype=np.int64)
        scaling = self.moments, self.n_rows, self.center, self.gain
        if kernels.rescale(touched, *scaling, *tables):
            self.centered = np.flatnonzero(self.center != 0)

    def norm(self, weights: np.ndarray) -> float:
        """The length of `weights`, bias included, in scaled units."""
        width = len(self.gain)
        used = np.flatnonzero(self.gain > 0)
        scaled = weights[:, used] / np.sqrt(self.gain[used])
        bias = weights[:, -1] + weights[:, self.centered] @ self.center[self.centered]
        parts = (scaled, weights[:, width:-1], bias[:, None])
        return float(sum(np.einsum("ij,ij->", part, part) for part in parts) ** 0.5)

    def radius(self, examples: Examples) -> float:
        """About the length of a scaled row with its constant 1, judged by a few hundred rows."""
        width = len(self.gain)
        sample = examples.inputs[:: len(examples) // 256 + 1]
        plain = sample[:, width:].astype(np.float64)
        plain = plain if examples.is_dense else plain.data
        squares = (sample[:, :width] != 0).sum() + np.square(plain).sum()
        return float(1 + squares / sample.shape[0]) ** 0.5
