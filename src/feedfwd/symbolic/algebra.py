"""Rewrites that keep a formula's value and shorten its description."""

import math
from collections.abc import Container, Iterable
from fractions import Fraction

from feedfwd.symbolic.expression import (
    Base,
    Factor,
    Group,
    Number,
    Term,
    bits,
    call,
    factor_bits,
    is_fitted,
    term_bits,
    total,
)


def simplify(group: Group, unsigned: Container[int]) -> Group:
    """Merge like terms and factors, fold constants, and open brackets that hold nothing apart.

    `unsigned` holds the columns that are never negative. Raises `ArithmeticError` or
    `ValueError` if a constant part has no real value.
    """
    merged: dict[frozenset[Factor], Term] = {}
    for original in group.terms:
        if original.coefficient == 0:
            continue
        term = _simplify_term(original, unsigned)
        bracket = sole_group(term, "sum")
        for part in [t.scaled(term.coefficient) for t in bracket.terms] if bracket else [term]:
            key = frozenset(part.factors)
            if key in merged:
                part = Term(merged[key].coefficient + part.coefficient, part.factors)
            merged[key] = part
    terms = [term for term in merged.values() if term.coefficient != 0]
    return Group(group.function, _unscale_logarithms(terms))


def _unscale_logarithms(terms: list[Term]) -> tuple[Term, ...]:
    """Beside a fitted offset, a logarithm needs no inner scale: take the one that leaves least."""
    for i, offset in enumerate(terms):
        for j, term in enumerate(
            terms if not offset.factors and is_fitted(offset.coefficient) else ()
        ):
            inner = sole_group(term, "log")
            if inner and all(is_fitted(t.coefficient) for t in inner.terms):
                start, slope = terms[i].coefficient, term.coefficient
                options = {start + slope * math.log(abs(t.coefficient)): t for t in inner.terms}
                terms[i] = Term(min(options, key=abs))
                pivot = options[terms[i].coefficient]
                terms[j] = call("log", *divided(inner, pivot, abs(pivot.coefficient))).scaled(slope)
    return tuple(terms)


def divided(group: Group, pivot: Term, size: float) -> list[Term]:
    """The terms over `size`, which leaves the pivot with a coefficient of exactly 1 or -1."""
    unit = Term(round(pivot.coefficient / size), pivot.factors)
    return [unit if term is pivot else term.scaled(1 / size) for term in group.terms]


def sole_group(term: Term, function: str) -> Group | None:
    """The group `g` if `term` is a coefficient times `g`, and `g` has this function."""
    if len(term.factors) != 1:
        return None
    base, power = term.factors[0]
    return base if isinstance(base, Group) and base.function == function and power == 1 else None


def _simplify_term(term: Term, unsigned: Container[int]) -> Term:
    coefficient, pending = term.coefficient, list(term.factors)
    powers: dict[Base, Number] = {}
    exponent: list[Term] = []
    while pending:
        base, power = pending.pop()
        if power == 0:
            continue
        if isinstance(base, Group):
            base = simplify(base, unsigned)
            if base.function == "exp":
                exponent += (t.scaled(power) for t in base.terms)
                continue
            if not any(t.factors for t in base.terms):
                coefficient *= _raise(_constant_value(base), power)
                continue
            if base.function == "sum" and _opens(base, power, unsigned):
                coefficient *= _raise(base.terms[0].coefficient, power)
                pending += ((b, p * power) for b, p in base.terms[0].factors)
                continue
            scale, base = _standardise(base, power, unsigned)
            coefficient *= scale
        powers[base] = powers.get(base, 0) + power

    kept = []
    for part in simplify(total(*exponent), unsigned).terms if exponent else ():
        if not part.factors and abs(part.coefficient) < 200:
            coefficient *= math.exp(part.coefficient)
        elif logarithm := sole_group(part, "log"):
            powers[total(*logarithm.terms)] = part.coefficient
        else:
            kept.append(part)
    if kept:
        powers[Group("exp", tuple(kept))] = 1
    factors = [(base, power) for base, power in powers.items() if power != 0]
    factors.sort(key=lambda factor: math.inf if isinstance(factor[0], Group) else factor[0])
    return Term(coefficient, tuple(factors))


def _constant_value(group: Group) -> Number:
    argument = sum(term.coefficient for term in group.terms)
    return argument if group.function == "sum" else getattr(math, group.function)(argument)


def _is_whole(power: Number) -> bool:
    return not is_fitted(power) and power.denominator == 1


def _raise(number: Number, power: Number) -> Number:
    if number == 1 and not is_fitted(number):
        return 1
    if isinstance(number, int | Fraction) and _is_whole(power):
        return Fraction(number) ** int(power)
    return math.pow(number, power)


def _opens(bracket: Group, power: Number, unsigned: Container[int]) -> bool:
    """Whether a bracket is one term, over whose factors the power can be spread."""
    if len(bracket.terms) != 1:
        return False
    coefficient, factors = bracket.terms[0]
    if _is_whole(power):
        return True
    doubtful = [p for base, p in factors if base not in unsigned]
    return coefficient > 0 and (not doubtful or (len(doubtful) == 1 and doubtful[0] % 2 != 0))


def _standardise(group: Group, power: Number, unsigned: Container[int]) -> tuple[Number, Group]:
    """A scale, and a group without the freedom that the scale makes needless."""
    if group.function == "sum" and all(is_fitted(t.coefficient) for t in group.terms):
        pivot = min(group.terms, key=term_bits)
        size = pivot.coefficient if _is_whole(power) else abs(pivot.coefficient)
        return math.pow(size, power), total(*divided(group, pivot, size))
    if group.function == "log" and len(group.terms) == 1 and _is_whole(power):
        coefficient, factors = group.terms[0]
        unit = min((p for _, p in factors), key=abs)
        if abs(unit) != 1 and all(base in unsigned for base, _ in factors):
            inverse = 1 / (unit if is_fitted(unit) else Fraction(unit))
            factors = tuple((base, 1 if p is unit else p * inverse) for base, p in factors)
            return _raise(unit, power), Group("log", (Term(_raise(coefficient, inverse), factors),))
    if group.function in ("sin", "cos") and _is_whole(power):
        phase = sum(t.coefficient for t in group.terms if not t.factors)
        if turns := round(phase / (math.pi / 2)):
            rest = (*(t for t in group.terms if t.factors), Term(phase - turns * math.pi / 2))
            quarter = (turns + (group.function == "cos")) % 4
            sign = -1 if quarter >= 2 and power % 2 else 1
            return sign, Group("cos" if quarter % 2 else "sin", rest)
    return 1, group


def shorten(group: Group, positive: Container[int]) -> Group:
    """Move factors into or out of brackets wherever that saves bits.

    `m*c/sqrt(c**2 - v**2)` becomes `m/sqrt(1 - v**2/c**2)`, and `a*b + a*c` becomes `a*(b + c)`.
    """
    terms = []
    for coefficient, factors in group.terms:
        inner = ((shorten(b, positive) if isinstance(b, Group) else b, p) for b, p in factors)
        term = Term(coefficient, tuple(inner))
        cleared = _balance(term, positive, clear=True)
        terms.append(min(_balance(cleared, positive), _balance(term, positive), key=term_bits))
    plain = Group(group.function, tuple(terms))
    if len(terms) < 2:
        return plain
    factored = Group(group.function, (_balance(call("sum", *terms), positive),))
    return min(plain, factored, key=bits)


def _balance(term: Term, positive: Container[int], *, clear: bool = False) -> Term:
    """Each base costs bits apart from the others, so each finds its best place alone.

    With `clear`, the brackets lose their denominators instead, whatever that costs.
    """
    outside = dict(term.factors)
    if len(outside) < len(term.factors):
        return term
    for bracket, power in term.factors:
        if not isinstance(bracket, Group) or bracket.function != "sum":
            continue
        inside = [dict(t.factors) for t in bracket.terms]
        for base in dict.fromkeys([*(b for powers in inside for b in powers), *outside]):
            if isinstance(base, Group) and not all(base in powers for powers in inside):
                continue
            held, outer = [powers.get(base, 0) for powers in inside], outside.get(base, 0)
            if base in positive:
                options = [min(held)] if clear else [0, *held]
            else:  # dividing by it would put a hole in the domain
                options = [0, min(held)] if _is_whole(power) and min(held) > 0 else [0]
            costs = [_cost(base, [outer + s * power, *(p - s for p in held)]) for s in options]
            if moved := options[costs.index(min(costs))]:
                outside[base] = outer + moved * power
                for powers, p in zip(inside, held, strict=True):
                    powers[base] = p - moved
        terms = (Term(t.coefficient, _used(f)) for t, f in zip(bracket.terms, inside, strict=True))
        balanced = total(*terms)
        del outside[bracket]
        outside[balanced] = outside.get(balanced, 0) + power
    return Term(term.coefficient, _used(outside))


def _cost(base: Base, powers: Iterable[Number]) -> float:
    return sum(factor_bits(base, power) for power in powers if power != 0)


def _used(powers: dict[Base, Number]) -> tuple[Factor, ...]:
    return tuple((base, power) for base, power in powers.items() if power != 0)
