"""Among equal ways to write a formula, the one that people expect."""

import math

from feedfwd.symbolic.algebra import divided, simplify
from feedfwd.symbolic.expression import Group, Term, call, count_fitted, is_fitted, total
from feedfwd.symbolic.fitting import Sample

_ODD, _EVEN = {"sin", "tanh", "sinh", "asin", "atan"}, {"cos", "cosh"}


def customary(formula: Group, sample: Sample) -> Group:
    return _tidy_signs(_rescale_brackets(_clear_denominators(formula, sample)))


def _clear_denominators(group: Group, sample: Sample) -> Group:
    """`1/(1 + k/x)` is the shorter, but `x/(x + k)` is how people write it."""
    terms = []
    for coefficient, factors in group.terms:
        term = Term(coefficient)
        for base, power in factors:
            if isinstance(base, Group):
                base = _clear_denominators(base, sample)
                for _, held in base.terms if base.function == "sum" and power < 0 else ():
                    if held and all(b in sample.positive and p < 0 for b, p in held):
                        by = Term(1, tuple((b, -p) for b, p in held))
                        base = total(*(inner.times(by) for inner in base.terms))
                        term = term.times(call("sum", by, power=-power))
                        break
            term = term.times(Term(1, ((base, power),)))
        terms.append(term)
    cleared = simplify(Group(group.function, tuple(terms)), sample.unsigned)
    return cleared if count_fitted(cleared) <= count_fitted(group) else group


def _tidy_signs(group: Group) -> Group:
    """As few minus signs as symmetry allows: `-sin(-x)` becomes `sin(x)`."""
    terms = []
    for coefficient, factors in group.terms:
        tidied = []
        for base, power in factors:
            if isinstance(base, Group):
                base = _tidy_signs(base)
                is_odd = base.function in _ODD or base.function == "sum"
                if base.function in _EVEN or (is_odd and not is_fitted(power) and power % 1 == 0):
                    sign = -1 if is_odd and power % 2 else 1
                    excess = sum(1 if term.coefficient < 0 else -1 for term in base.terms)
                    if excess > 0 or (excess == 0 and sign < 0 and coefficient < 0):
                        base = Group(base.function, tuple(t.scaled(-1) for t in base.terms))
                        coefficient *= sign
            tidied.append((base, power))
        terms.append(Term(coefficient, tuple(tidied)))
    return Group(group.function, tuple(terms))


def _rescale_brackets(group: Group) -> Group:
    """`7.31/(x + 0.482)` rather than `15.166/(2.0747*x + 1)`."""
    terms = []
    for coefficient, factors in group.terms:
        rescaled = []
        for base, power in factors:
            if isinstance(base, Group):
                base = _rescale_brackets(base)
                if is_fitted(coefficient) and (other := _better_pivot(base, power < 0)):
                    size = abs(other.coefficient)
                    base = total(*divided(base, other, size))
                    coefficient *= math.pow(size, power)
            rescaled.append((base, power))
        terms.append(Term(coefficient, tuple(rescaled)))
    return Group(group.function, tuple(terms))


def _better_pivot(bracket: Group, divides: bool) -> Term | None:
    """A pair's fitted term, if its reciprocal is the rounder, or it is the x of `1/(k*x + 1)`."""
    fitted = [term for term in bracket.terms if is_fitted(term.coefficient)]
    if bracket.function != "sum" or len(bracket.terms) != 2 or len(fitted) != 1:
        return None
    coefficient, factors = fitted[0]
    saved = _digits(coefficient) - _digits(1 / coefficient)
    is_saturation = divides and len(factors) == 1 and not all(t.factors for t in bracket.terms)
    is_column = is_saturation and isinstance(factors[0][0], int)
    return fitted[0] if saved > 0 or (saved == 0 and is_column) else None


def _digits(value: float) -> int:
    """Significant digits, as far as a fit to exact data can tell."""
    return min(len(f"{abs(value):.10e}".partition("e")[0].rstrip("0")) - 1, 8)
