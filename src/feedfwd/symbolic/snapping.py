"""Turning fitted constants into exact ones, and dropping the parts that earn nothing.

Near a fit, the constants are jointly Gaussian. That predicts what pinning one would add to the
error and where the others would go, so a whole chain of choices is planned without refitting, the
surest first, and then checked by one refit. Zero is a choice like any other, and prunes.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from feedfwd._kernels import expressions as kernels
from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.algebra import shorten, simplify
from feedfwd.symbolic.expression import (
    FITTED_COEFFICIENT_BITS,
    Group,
    Number,
    Term,
    coefficient_bits,
    exponent_bits,
    factor_bits,
    term_bits,
)
from feedfwd.symbolic.fitting import Candidate, Program, Sample, Trace, refit
from feedfwd.symbolic.matrices import RIDGE, covariance


def _signed(sizes: str) -> list[Number]:
    numbers = [Fraction(size) if "/" in size else int(size) for size in sizes.split()]
    return [0, *numbers, *(-number for number in numbers)]


# Rows of the tables below: 0 for exponents, 1 for coefficients.
_CHOICES = (
    _signed("1 2 3 4 5 6 7 8 12 1/2 3/2 5/2 1/3 2/3 1/4 3/4"),
    _signed("1 2 3 4 5 6 8 10 1/2 3/2 1/3 2/3 1/4 3/4 1/5 1/10"),
)
_VALUES = np.array(_CHOICES, dtype=np.float64)
_SAVINGS = np.array(
    [
        [0] + [exponent_bits(float(n)) - exponent_bits(n) for n in _CHOICES[0][1:]],
        [0] + [FITTED_COEFFICIENT_BITS - coefficient_bits(n) for n in _CHOICES[1][1:]],
    ]
)
_MAX_REFITS = 12


class _Pin(NamedTuple):
    """One link of a chain, with the step, the loss and the bits saved from the chain's start."""

    edge: int
    number: Number
    step: Floats
    loss: float
    saved: float


@np.errstate(all="ignore")
def snap(formula: Group, sample: Sample, rows: float) -> Candidate:
    """Pin every constant of a fitted formula that shortens its description on so many rows."""
    program = _prepared(formula, sample)
    loss = program.fit(0)
    refused: set[int] = set()
    refits = 0
    while refits < _MAX_REFITS and math.isfinite(loss) and program.free.any():
        trace = program.trace()
        chain = _plan(program, trace, loss, rows, refused)
        if not chain:
            break
        constants, free = program.constants, program.free
        while chain:
            refits += 1
            program.constants, program.free = np.empty_like(constants), free.copy()
            moved = chain[-1].step, free.nonzero()[0], program.owners, trace.centres
            kernels.shift(constants, *moved, program.constants)
            for edge, number, *_ in chain:
                program.constants[edge], program.free[edge] = number, False
                program.numbers[edge] = number
            new_loss = program.fit(12)
            surprise = rows / 2 * math.log2(new_loss / chain[-1].loss)
            if surprise < 3 or (
                len(chain) == 1 and rows / 2 * math.log2(new_loss / loss) < chain[0].saved
            ):
                loss = new_loss
                break
            if len(chain) == 1:
                refused.add(chain[0].edge)
                program.constants, program.free = constants, free
            chain = chain[: len(chain) // 2]
        if chain and _prunes(program, chain[-1]):
            program = _prepared(simplify(program.formula(), sample.unsigned), sample)
            refused.clear()
    formula = shorten(simplify(program.formula(), sample.unsigned), sample.positive)
    return refit(formula, sample, 4)


def _prepared(formula: Group, sample: Sample) -> Program:
    """Each bracket holds one coefficient still. If that term is dwarfed, it must be free to go."""
    program = Program(formula, sample)
    peaks = np.abs(program.values()).max(axis=1)
    for group, _, edges in program.groups[:-1]:
        if group.function == "sum" and len(edges) > 1:
            sizes = peaks[program.children[edges]] * np.abs(program.constants[edges])
            held, largest = edges[program.free[edges].argmin()], edges[sizes.argmax()]
            if program.free[largest] and sizes[held - edges.start] < 0.03 * sizes.max():
                program.free[held], program.free[largest] = True, False
                program.fit(10)
    return program


def _prunes(program: Program, pin: _Pin) -> bool:
    return pin.number == 0 and not isinstance(program.parts[pin.edge], int)


def _plan(
    program: Program, trace: Trace, loss: float, rows: float, refused: set[int]
) -> list[_Pin]:
    edges, jacobian = program.free.nonzero()[0], trace.jacobian
    parts = [program.parts[edge] for edge in edges]
    kind = np.array([isinstance(part, Term) for part in parts], dtype=np.intp)
    choices, savings = _VALUES[kind], _SAVINGS[kind]
    savings[:, 0] = [
        term_bits(Term(1.0, part.factors)) if isinstance(part, Term) else factor_bits(part, 1.0)
        for part in parts
    ]
    start, step = program.constants[edges], np.zeros(len(edges))
    owners = program.owners[edges[(kind == 0) | (trace.centres[edges] != 0)]]
    # A coefficient means little until its term's exponents are settled: until then it may only go.
    savings[np.isin(edges, owners), 1:] = -np.inf
    savings[[edge in refused for edge in edges.tolist()]] = -np.inf

    spread, stiffness = covariance(jacobian), np.einsum("ij,ij->i", jacobian, jacobian)
    chain: list[_Pin] = []
    saved, count = 0.0, len(program.sample)
    for _ in edges:
        gaps = choices - (start + step)[:, None]
        added = gaps * gaps / (count * np.abs(spread.diagonal())[:, None] + 1e-300)
        added[spread.diagonal() * stiffness > 0.03 / RIDGE] = 0  # others can take its place exactly
        gains = savings - rows / 2 * np.log2(1 + added / loss)
        second, best = np.partition(np.fmax(gains, 0), -2, axis=1)[:, -2:].T
        k = int((best - second + 1e-3 * best).argmax())
        if best[k] <= 0:
            break
        choice = int(np.nanargmax(gains[k]))
        pull = spread[k] / spread[k, k]
        step = step + pull * gaps[k, choice]
        spread = spread - pull[:, None] * spread[k]
        loss, saved = loss + added[k, choice], saved + savings[k, choice]
        savings[k] = -np.inf
        chain.append(_Pin(int(edges[k]), _CHOICES[kind[k]][choice], step, loss, saved))
        if _prunes(program, chain[-1]):
            break
    return chain
