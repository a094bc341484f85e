"""Evaluating a formula on rows, and fitting its constants."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from feedfwd._kernels import expressions as kernels
from feedfwd._kernels.expressions import Floats, Indices
from feedfwd.symbolic.expression import Base, Group, Number, Term, bits, is_fitted, total

# Squared error over the target's variance, below which only rounding is left.
ROUNDING = 1e-26

# What a formula that has no real value, or no finite derivative, raises on its way through a move.
DEAD_END = (ArithmeticError, ValueError, np.linalg.LinAlgError)

_OPS = {name: op for op, name in enumerate(kernels.FUNCTIONS)}


@dataclass(frozen=True)
class Sample:
    """Rows to fit.

    Attributes:
        columns: (columns, rows).
        target: (rows,).
        weights: (rows,) multipliers of the residuals, scaled so that a constant's loss is 1.
        lowest: Each column's least value, also in rows outside this sample.
    """

    columns: Floats
    target: Floats
    weights: Floats
    lowest: Floats

    @classmethod
    def of(cls, columns: Floats, target: Floats, weights: Floats | None = None) -> "Sample":
        columns, target = (np.array(a, dtype=np.float64, order="C") for a in (columns, target))
        unweighted = cls(columns, target, np.ones_like(target), columns.min(axis=1))
        return unweighted.weighted(unweighted.weights if weights is None else weights)

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Indices | slice) -> "Sample":
        columns = np.ascontiguousarray(self.columns[:, rows])
        return Sample(columns, self.target[rows].copy(), self.weights[rows].copy(), self.lowest)

    def weighted(self, weights: Floats) -> "Sample":
        weights = weights / weights.max()
        deviations = weights * (self.target - np.average(self.target, weights=weights**2))
        size = rms(weights * self.target)
        spread = max(rms(deviations), 1e-2 * size) or 1.0  # an offset leaves fewer digits to fit
        return Sample(self.columns, self.target, weights / spread, self.lowest)

    @cached_property
    def positive(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self.lowest > 0).tolist())

    @cached_property
    def unsigned(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self.lowest >= 0).tolist())

    @cached_property
    def logs(self) -> Floats:
        """Finite at zero, so that a fitted power of a column that touches zero has a slope."""
        with np.errstate(all="ignore"):
            return np.maximum(np.log(self.columns), -1e4)


def rms(values: Floats) -> float:
    return math.sqrt(values @ values / len(values))


class Candidate(NamedTuple):
    """A formula, its length, and its mean squared weighted error.

    `spare` is the share of the rows left to test it, each fitted constant having used up one.
    """

    formula: Group
    bits: float
    loss: float
    spare: float

    @property
    def is_exact(self) -> bool:
        return self.loss < 4 * ROUNDING and self.spare > 0.3

    def description_length(self, rows: float) -> float:
        """Bits for the formula and for its errors on so many rows, up to a constant."""
        spare = max(self.spare, 1e-3)
        return self.bits + rows * spare / 2 * math.log2(self.loss / spare)


class Trace(NamedTuple):
    """A program's state at its present constants. See `_kernels.expressions.backward`."""

    values: Floats
    slopes: Floats
    jacobian: Floats
    centres: Floats
    residual: Floats


class Program:
    """A formula flattened for the kernels, with one edge for each of its constants.

    Attributes:
        numbers: Each edge's constant as the formula has it, exact or fitted.
        constants: Their present values.
        parts: The term that an edge's coefficient scales, or the base that its exponent raises.
        owners: For an exponent, or a coefficient inside `exp`, the edge that scales its product.
        groups: Each group with its slot and its terms' edges.
    """

    def __init__(self, formula: Group, sample: Sample) -> None:
        self.sample = sample
        self.numbers: list[Number] = []
        self.parts: list[Term | Base] = []
        self.groups: list[tuple[Group, int, range]] = []
        self._formula = formula
        ops: list[int] = []
        starts, children, owners = [0], list[int](), list[int]()
        n_columns = len(sample.columns)

        def add_node(op: int, slots: list[int]) -> range:
            ops.append(op)
            children.extend(slots)
            starts.append(len(children))
            owners.extend(range(starts[-2], starts[-1]))
            return range(starts[-2], starts[-1])

        def add_group(group: Group) -> int:
            products, exponents = [], []
            for _, factors in group.terms:
                slots = [b if isinstance(b, int) else add_group(b) for b, _ in factors]
                exponents.append(add_node(kernels.PRODUCT, slots))
                products.append(n_columns + len(ops) - 1)
                for base, power in factors:
                    self.parts.append(base)
                    self.numbers.append(power)
            edges = add_node(_OPS[group.function], products)
            for edge, term, own in zip(edges, group.terms, exponents, strict=True):
                owners[own.start : own.stop] = [edge] * len(own)
                self.parts.append(term)
                self.numbers.append(term.coefficient)
            self.groups.append((group, n_columns + len(ops) - 1, edges))
            return n_columns + len(ops) - 1

        self._slots = add_group(formula) + 1
        rates = {slot: edges for group, slot, edges in self.groups if group.function == "exp"}
        for edge, child in enumerate(children if rates else ()):
            if child in rates and self.numbers[edge] == 1:
                owners[rates[child].start : rates[child].stop] = [owners[edge]] * len(rates[child])
        self.children, self.owners = np.array(children, np.int64), np.array(owners, np.int64)
        self._graph = np.array(ops, np.int64), np.array(starts, np.int64), self.children
        self.constants = np.array(self.numbers, np.float64)
        self.free = np.array([is_fitted(number) for number in self.numbers], np.bool_)

    def _workspace(self, rows: int) -> Floats:
        space, count = np.empty((rows, len(self.sample))), len(self.sample.columns)
        space[:count] = self.sample.columns
        space[self._slots : self._slots + count] = self.sample.logs
        return space

    def values(self) -> Floats:
        """Every slot's value on every row. The last slot is the formula's."""
        values, inner = self._workspace(2 * self._slots).reshape(2, self._slots, -1)
        kernels.forward(*self._graph, self.constants, self.free, values, inner)
        return values

    def trace(self) -> Trace:
        sample, edges = self.sample, len(self.constants)
        values, inner, slopes = self._workspace(3 * self._slots).reshape(3, self._slots, -1)
        jacobian, centres = np.empty((edges, len(sample))), np.empty(edges)
        kernels.forward(*self._graph, self.constants, self.free, values, inner)
        kernels.backward(
            *self._graph, self.free, self.owners, self.constants, sample.weights,
            values, inner, slopes, jacobian, centres,
        )  # fmt: skip
        residual = (sample.target - values[-1]) * sample.weights
        return Trace(values, slopes, jacobian[self.free], centres, residual)

    def fit(self, steps: int, tolerance: float = 1e-3) -> float:
        """Improve the fitted constants. Returns the loss, which is infinite outside the domain."""
        sample, edges, chosen = self.sample, len(self.constants), self.free.nonzero()[0]
        error = kernels.fit(
            *self._graph, self.free, self.owners, chosen, self.constants,
            sample.target, sample.weights, self._workspace(3 * self._slots + edges + 1),
            np.empty((2, len(chosen), len(chosen))), np.empty((4, edges)), steps, tolerance,
        )  # fmt: skip
        return error / len(sample) + ROUNDING

    def formula(self) -> Group:
        """The formula with the present constants."""
        present = zip(self.constants.tolist(), self.numbers, self.free.tolist(), strict=True)
        numbers = iter([value if free else exact for value, exact, free in present])

        def rebuild(group: Group) -> Group:
            products = []
            for _, factors in group.terms:
                bases = [b if isinstance(b, int) else rebuild(b) for b, _ in factors]
                products.append(tuple([(base, next(numbers)) for base in bases]))
            return Group(group.function, tuple([Term(next(numbers), f) for f in products]))

        return rebuild(self._formula)


def evaluate(formula: Group, sample: Sample) -> Floats:
    return Program(formula, sample).values()[-1]


def refit(formula: Group, sample: Sample, steps: int = 20, tolerance: float = 1e-3) -> Candidate:
    """The formula with its constants fitted; with no steps, only scored."""
    program = Program(formula, sample)
    loss = program.fit(steps, tolerance)
    formula = program.formula()
    return Candidate(formula, bits(formula), loss, 1 - program.free.sum() / len(sample))


def fit_all(formulas: Iterable[Group], sample: Sample, steps: int) -> list[Candidate]:
    """Those of the formulas that have a value on every row, fitted."""
    fitted = []
    with contextlib.suppress(*DEAD_END):
        for formula in formulas:
            fitted.append(refit(formula, sample, steps))
    return [candidate for candidate in fitted if math.isfinite(candidate.loss)]


def constant(sample: Sample) -> Candidate:
    mean = float(np.average(sample.target, weights=sample.weights**2))
    return refit(total(Term(mean)), sample, 0)
