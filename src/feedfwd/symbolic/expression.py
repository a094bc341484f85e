"""The form in which formulas are searched, and what one costs to describe.

There are two kinds of node. A `Group` is a function of a sum of terms, and a `Term` is a
coefficient times powers of columns and of groups. Every constant is thus a coefficient or an
exponent, and a change of either is continuous, so least squares explores what a search over
binary trees has to enumerate. A `float` is a fitted constant; any other number is exact.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias


class PiMultiple(float):
    """The exact constant `ratio * pi**power`, or with `is_root` the signed root of that."""

    ratio: Fraction
    power: int
    is_root: bool

    def __new__(cls, ratio: Fraction, power: int, is_root: bool = False) -> Self:
        size = (abs(ratio) * math.pi**power) ** (0.5 if is_root else 1)
        self = super().__new__(cls, math.copysign(size, ratio))
        self.ratio, self.power, self.is_root = ratio, power, is_root
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.ratio, self.power, self.is_root


Number: TypeAlias = Any  # int, Fraction, PiMultiple or float, mixed freely in arithmetic
Base: TypeAlias = "int | Group"
Factor: TypeAlias = tuple[Base, Number]

_EXACT = frozenset({int, Fraction, PiMultiple})
HALF = Fraction(1, 2)


def is_fitted(number: Number) -> bool:
    return type(number) not in _EXACT


class Term(NamedTuple):
    """`coefficient * prod(base ** exponent)`, where a base is a column's position or a group."""

    coefficient: Number
    factors: tuple[Factor, ...] = ()

    def scaled(self, by: Number) -> "Term":
        return Term(self.coefficient * by, self.factors)

    def times(self, other: "Term") -> "Term":
        return Term(self.coefficient * other.coefficient, self.factors + other.factors)

    def inverse(self) -> "Term":
        return Term(1 / self.coefficient, tuple((base, -power) for base, power in self.factors))


class Group(NamedTuple):
    """`function(sum(terms))`. A whole formula is a group whose function is "sum"."""

    function: str
    terms: tuple[Term, ...]


ONE = Term(1)


def total(*terms: Term) -> Group:
    return Group("sum", terms)


def column(position: int, power: Number = 1) -> Term:
    return Term(1, ((position, power),))


def call(function: str, *terms: Term, power: Number = 1) -> Term:
    """`function(sum(terms)) ** power`, as a term."""
    return Term(1, ((Group(function, terms), power),))


def groups(root: Group) -> Iterator[Group]:
    """Every group, each before those inside it."""
    yield root
    for term in root.terms:
        for base, _ in term.factors:
            if isinstance(base, Group):
                yield from groups(base)


def columns_of(root: Group) -> set[int]:
    bases = (base for group in groups(root) for term in group.terms for base, _ in term.factors)
    return {base for base in bases if isinstance(base, int)}


def count_fitted(root: Group) -> int:
    terms = [term for group in groups(root) for term in group.terms]
    return sum(is_fitted(c) + sum(is_fitted(p) for _, p in factors) for c, factors in terms)


def replace(root: Group, old: "Base", new: Group | int) -> Any:
    """`root` with `new` wherever the very group `old`, or the column `old`, stands."""
    if root is old:
        return new

    def swap(base: Base) -> Base:
        if isinstance(base, Group):
            return replace(base, old, new)
        return new if base == old else base

    terms = (Term(c, tuple((swap(b), p) for b, p in factors)) for c, factors in root.terms)
    return Group(root.function, tuple(terms))


# Code lengths in bits. Only their proportions matter: a fitted constant costs about what its
# digits do at the precision of a few hundred rows, and an exact one less the commoner it is.
COLUMN_BITS = 4
TERM_BITS = 3
FITTED_COEFFICIENT_BITS = 10
FITTED_EXPONENT_BITS = 14
_FUNCTION_BITS = {"sum": 1, "exp": 6, "log": 6, "sin": 6, "cos": 6}
_RARE_FUNCTION_BITS = 9


def exponent_bits(power: Number) -> float:
    if type(power) not in _EXACT:
        return FITTED_EXPONENT_BITS + _steepness_bits(power)
    return _ratio_bits(power.numerator, power.denominator)


@cache
def _ratio_bits(numerator: int, denominator: int) -> float:
    size = abs(numerator) * denominator or 1
    plain = min(2.5 * math.log2(size), 10) + 2 * (denominator > 2) + (numerator < 0)
    return plain + _steepness_bits(numerator / denominator)


def _steepness_bits(power: float) -> float:
    """A power like `x**40` is seldom a law, and usually stands in for something else."""
    return 3 * max(abs(power) - 5, 0)


def coefficient_bits(coefficient: Number) -> float:
    if type(coefficient) not in (int, Fraction):
        return FITTED_COEFFICIENT_BITS
    size = abs(coefficient.numerator) * coefficient.denominator
    return 0 if size <= 1 else min(4 * math.log2(size), FITTED_COEFFICIENT_BITS - 1)


def factor_bits(base: Base, power: Number) -> float:
    return exponent_bits(power) + (COLUMN_BITS if isinstance(base, int) else bits(base))


def term_bits(term: Term) -> float:
    length = TERM_BITS + coefficient_bits(term.coefficient)
    for base, power in term.factors:
        length += factor_bits(base, power)
    return length


def bits(group: Group) -> float:
    """The length of the formula's description."""
    function = _FUNCTION_BITS.get(group.function, _RARE_FUNCTION_BITS)
    return function + sum(map(term_bits, group.terms))


def outline(group: Group) -> str:
    """Text that is the same for formulas that differ only in order and in fitted constants."""

    def number(value: Number) -> str:
        return "?" if is_fitted(value) else str(value)

    def factor(base: Base, power: Number) -> str:
        return f"{outline(base) if isinstance(base, Group) else base}^{number(power)}"

    terms = (" ".join([number(c), *sorted(factor(*f) for f in fs)]) for c, fs in group.terms)
    return f"{group.function}({'+'.join(sorted(terms))})"
