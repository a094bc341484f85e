"""The last work on a formula: its exact constants, digits and standard errors."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.expression import (
    Base,
    Group,
    Number,
    PiMultiple,
    Term,
    is_fitted,
)
from feedfwd.symbolic.fitting import ROUNDING, Program, Sample
from feedfwd.symbolic.matrices import covariance
from feedfwd.symbolic.style import customary
from feedfwd.symbolic.tree import Tree

# A constant is called exact if it lies within this many standard errors of a simple number, and an
# arbitrary constant would lie as near to one as simple with at most this probability.
_REACH, _CHANCE = 3.0, 0.004


def polish(formula: Group, sample: Sample, positions: Sequence[int]) -> Tree:
    """The finished tree, in which column `i` of `sample` has position `positions[i]`."""
    program = Program(customary(formula, sample), sample)
    loss = program.fit(30, 1e-8)
    coefficients = [edge for edge, part in enumerate(program.parts) if isinstance(part, Term)]
    # The search snaps boldly, to compare formulas. Here each such constant must prove itself.
    for edge in coefficients:
        if not program.free[edge]:
            loss = _question(program, edge, loss)
    pending = program.free.nonzero()[0].tolist()
    while pending:
        errors = _standard_errors(program, loss)
        edge = min(pending, key=lambda e: errors[e] / abs(program.constants[e]))
        pending.remove(edge)
        number = _simple_number(program.constants[edge], errors[edge])
        if number is not None and (edge in coefficients or isinstance(number, Fraction)):
            loss = _pin(program, edge, number, loss)
    errors = _standard_errors(program, loss)
    _round(program, loss)
    return _to_tree(program.formula(), iter(errors.tolist()), positions)


def _standard_errors(program: Program, loss: float) -> Floats:
    """One for each edge: zero if it is exact, and infinite if the rows cannot give one."""
    errors, edges = np.zeros(len(program.free)), program.free.nonzero()[0]
    trace, rows = program.trace(), len(program.sample)
    errors[edges] = np.inf
    if rows > len(edges) > 0 and np.isfinite(trace.jacobian).all():
        # From the kernel's centred coordinates to the constants themselves.
        owns = edges[:, None] == program.owners[edges]
        change = np.eye(len(edges)) - owns * np.outer(
            program.constants[edges], trace.centres[edges]
        )
        variances = np.einsum("ij,jk,ik->i", change, covariance(trace.jacobian), change)
        errors[edges] = np.sqrt(np.abs(variances) * loss * rows / (rows - len(edges)))
    return errors


def _question(program: Program, edge: int, loss: float) -> float:
    """Free an exact coefficient, unless the rows bear it out or another constant can stand in."""
    constants = program.constants.copy()
    program.free[edge] = True
    freed = program.fit(10, 1e-6)
    exact = constants[edge]
    error = _standard_errors(program, freed)[edge] / abs(exact)
    agrees = len(program.sample) * math.log(loss / freed) < _REACH**2
    if agrees and (error > 0.3 or error < (0.02 if abs(exact) == 1 else 0.005)):
        program.constants, program.free[edge] = constants, False
        return loss
    return freed


def _simple_number(value: float, error: float) -> Number | None:
    """A fraction, a fraction times a power of pi, or the root of that, if one is credible."""
    precision = max(error / abs(value), 1e-13)
    if not (1e-5 < abs(value) < 1e5 and precision < 0.01):
        return None
    # Each form, with about how many others are as plain. Constants spread over some 6 e-folds.
    forms = [(0, False, 1), (1, False, 4), (-1, False, 4)]
    forms += [(power, False, 20) for power in (2, -2, 3, -3, 4, -4)]
    forms += [(power, True, 20) for power in (0, 1, -1)]
    for power, is_root, rarity in forms:
        size = abs(value) ** (1 + is_root) / math.pi**power
        ratio = Fraction(size).limit_denominator(max(1, min(512, int((512 / size) ** 0.5))))
        count = rarity * ratio.numerator * ratio.denominator
        is_near = abs(ratio / size - 1) < _REACH * precision * (1 + is_root)
        # 47/2 says less than 23.5.
        is_decimal = not (power or is_root) and count > 12 and 1000 % ratio.denominator == 0
        if is_near and is_decimal and ratio.denominator > 1:
            return None
        if is_near and count * 2 * _REACH * precision / 6 < _CHANCE:
            ratio = ratio if value > 0 else -ratio
            return PiMultiple(ratio, power, is_root) if power or is_root else ratio
    return None


def _pin(program: Program, edge: int, number: Number, loss: float) -> float:
    """Hold a constant at `number`, unless the others cannot make up for that."""
    constants = program.constants.copy()
    program.constants[edge], program.free[edge] = number, False
    pinned = program.fit(10, 1e-6)
    if len(program.sample) * math.log(pinned / loss) < 2 * _REACH**2:
        program.numbers[edge] = number
        return pinned
    program.constants, program.free[edge] = constants, True
    return loss


def _round(program: Program, loss: float) -> None:
    """Drop the digits that do not affect the error, so that the printed formula is the model."""
    allowed = loss * (1 + 0.02 / len(program.sample))
    # An exact fit's constants err together in their last digits, so those go only all at once.
    fitted = program.constants
    program.constants = np.where(program.free, [float(f"{c:.11g}") for c in fitted], fitted)
    if (rounded := program.fit(0)) <= allowed + ROUNDING:
        allowed = max(allowed, rounded)
    else:
        program.constants = fitted
    trace = program.trace()
    for edge, slope in zip(program.free.nonzero()[0], trace.jacobian, strict=True):
        value = float(program.constants[edge])
        # Below this many digits the error would surely show, so they need no trial.
        felt = abs(value) * float(np.linalg.norm(slope)) / math.sqrt(loss)
        fewest = int(np.clip(np.nan_to_num(np.log10(felt)), 3, 15))
        for digits in (*range(fewest, 15), 15):
            program.constants[edge] = float(f"{value:.{digits}g}")
            if (rounded := program.fit(0)) <= allowed:
                break
        allowed = max(allowed, rounded * (1 + 0.02 / len(program.sample)))


def _to_tree(formula: Group, errors: Iterator[float], positions: Sequence[int]) -> Tree:
    """`errors` come in the order of a `Program`'s edges."""

    def number(value: Number) -> Tree:
        error = next(errors)
        if is_fitted(value):
            return ["fitted", float(value), error if math.isfinite(error) else None]
        if not isinstance(value, PiMultiple):
            return ["ratio", value.numerator, value.denominator]
        ratio = abs(value.ratio) if value.is_root else value.ratio
        parts = [["ratio", ratio.numerator, ratio.denominator]]
        parts += [_power(["pi"], ["ratio", value.power, 1])] if value.power else []
        if not value.is_root:
            return _join("mul", parts)
        root = ["pow", _join("mul", parts), ["ratio", 1, 2]]
        return root if value > 0 else ["mul", ["ratio", -1, 1], root]

    def visit(base: Base) -> Tree:
        if isinstance(base, int):
            return ["column", positions[base]]
        products = []
        for term in base.terms:
            bases = [visit(inner) for inner, _ in term.factors]
            powers = (number(power) for _, power in term.factors)
            products.append([_power(*pair) for pair in zip(bases, powers, strict=True)])
        terms = [
            _join("mul", [number(term.coefficient), *factors])
            for term, factors in zip(base.terms, products, strict=True)
        ]
        if base.function == "exp":
            return _exponential(terms)
        return (
            _join("add", terms) if base.function == "sum" else [base.function, _join("add", terms)]
        )

    return visit(formula)


def _power(base: Tree, exponent: Tree) -> Tree:
    return base if exponent == ["ratio", 1, 1] else ["pow", base, exponent]


def _join(operator: str, operands: list[Tree]) -> Tree:
    neutral = ["ratio", int(operator == "mul"), 1]
    flat = [
        o for operand in operands for o in (operand[1:] if operand[0] == operator else [operand])
    ]
    flat = [operand for operand in flat if operand != neutral]
    return [operator, *flat] if len(flat) > 1 else flat[0] if flat else neutral


def _exponential(terms: list[Tree]) -> Tree:
    """`exp` of the terms' sum, where `exp(t * log(u))` is written `u**t`."""
    powers, rest = [], []
    for term in terms:
        logs = [factor for factor in term[1:] if factor[0] == "log"] if term[0] == "mul" else []
        if len(logs) == 1:
            exponent = _join("mul", [factor for factor in term[1:] if factor is not logs[0]])
            powers.append(["pow", logs[0][1], exponent])
        else:
            rest.append(term)
    return _join("mul", powers + ([["exp", _join("add", rest)]] if rest else []))
