"""Ways to change a formula. Each yields formulas whose constants are only a start for a fit."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.expression import (
    HALF,
    ONE,
    Group,
    Number,
    Term,
    call,
    groups,
    replace,
    term_bits,
    total,
)
from feedfwd.symbolic.fitting import Program, Sample, evaluate
from feedfwd.symbolic.sites import Site

Item = TypeVar("Item")

_POWERS: tuple[Number, ...] = (1, -1, HALF, -HALF, 2, -2)


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.random() * len(items))]


def release(formula: Group) -> Group:
    """The same formula with every coefficient fitted, but one in each bracket."""

    def visit(group: Group, is_bracket: bool) -> Group:
        pivot = _pivot(group) if is_bracket else None
        terms = []
        for term in group.terms:
            factors = tuple(
                (base if isinstance(base, int) else visit(base, base.function == "sum"), power)
                for base, power in term.factors
            )
            terms.append(
                Term(term.coefficient if term is pivot else 1.0 * term.coefficient, factors)
            )
        return Group(group.function, tuple(terms))

    return visit(formula, False)


def _pivot(bracket: Group) -> Term:
    """The term to hold still, because the term around a bracket can do its scaling."""
    return min(bracket.terms, key=term_bits)


def loosen(formula: Group, sample: Sample, columns: Sequence[int]) -> Group:
    """The same formula with fitted exponents wherever the base is positive.

    Each term also gains those of `columns` that it lacks, at power zero, and each wave a phase.
    """
    program = Program(formula, sample)
    values = program.values()
    lowest = values.min(axis=1)
    lowest[(values * values == values).all(axis=1)] = -1  # all powers of 0 and 1 are alike
    raisable = {id(group) for group, slot, _ in program.groups if lowest[slot] > 0}

    def visit(group: Group, is_root: bool = False) -> Group:
        is_wave = group.function in ("sin", "cos")
        is_bracket = group.function == "sum" and not is_root
        pivot = _pivot(group) if is_bracket else None
        terms = []
        for term in group.terms:
            is_held = term is pivot or (is_wave and not term.factors)
            factors = []
            for base, power in term.factors:
                if isinstance(base, Group):
                    is_free = id(base) in raisable and base.function != "exp"
                    base = visit(base)
                else:
                    is_free = lowest[base] >= 0 and not is_held
                factors.append((base, float(power) if is_free else power))
            if not is_held:
                present = [base for base, _ in term.factors]
                factors += [(i, 0.0) for i in columns if i in sample.positive and i not in present]
            coefficient = term.coefficient if term is pivot else float(term.coefficient)
            terms.append(Term(coefficient, tuple(factors)))
        if is_wave and all(term.factors for term in terms):
            terms.append(Term(0.0))
        return Group(group.function, tuple(terms))

    return visit(formula, is_root=True)


def matched(term: Term, values: Floats, site: Site) -> Term:
    """`term`, whose values these are, scaled to stand in for the site's part."""
    weighted = values * site.slope
    return term.scaled(float(weighted @ (site.values * site.slope) / (weighted @ weighted)))


def insert(
    site: Site, atom: Term, values: Floats, coefficient: float, rng: np.random.Generator
) -> Iterator[Group]:
    """Formulas that, to first order, add `coefficient * atom` to the site, or that share of it."""
    atom = Term(1, release(total(atom)).terms[0].factors)
    if site.is_empty:
        yield site.holding(atom.scaled(coefficient))
        return
    part, change = site.part, coefficient * values
    # The fit's other constants were to offset most of a large change, so start with less of it.
    shrink = min(1.0, 0.7 / (float(np.abs(change).mean()) + 1e-300))
    extra, change = atom.scaled(coefficient * shrink), change * shrink
    yield site.holding(part, part.times(extra))
    yield site.holding(matched(part.times(atom), site.values * values, site))
    yield site.holding(matched(part.times(call("exp", extra)), site.values * np.exp(change), site))
    own: list[Number] = [round(2 * power) * HALF for _, power in part.factors if abs(power) > 0.4]
    for power in dict.fromkeys([-1, pick(_POWERS, rng), pick(own or _POWERS, rng)]):
        inside = change / float(power)
        room = 1.0 if power in (1, 2) else 0.8 / max(0.8, -float(inside.min()))
        bracket = call("sum", ONE, extra.scaled(room / power), power=power)
        grown = site.values * (1 + room * inside) ** float(power)
        yield site.holding(matched(part.times(bracket), grown, site))


def quantities(formula: Group) -> list[Term]:
    """What the formula's functions and brackets are applied to, whole and in parts."""
    found = []
    for group in itertools.islice(groups(formula), 1, None):
        found += [term for term in group.terms if term.factors]
        if len(group.terms) > 1:
            found.append(call("sum", *group.terms))
    return found


def repower(site: Site, sample: Sample, rng: np.random.Generator) -> Iterator[Group]:
    """Give one factor another exact power, keeping a bracket's first-order effect."""
    if not site.part.factors:
        return
    old = base, power = pick(site.part.factors, rng)
    others = tuple(factor for factor in site.part.factors if factor is not old)
    for new in (pick(_POWERS, rng), pick(_POWERS, rng)):
        changed = base
        if isinstance(base, Group) and base.function == "sum":
            pivot = _pivot(base)
            changed = total(*(t if t is pivot else t.scaled(1.0 * power / new) for t in base.terms))
        term = Term(1, (*others, (changed, new)))
        yield site.holding(matched(term, evaluate(total(term), sample), site))


def cut(site: Site, sample: Sample, rng: np.random.Generator) -> Iterator[Group]:
    """Drop the part, or one of its groups."""
    held = [factor for factor in site.part.factors if isinstance(factor[0], Group)]
    if site.rest and not site.is_empty and (not held or rng.random() < 0.5):
        yield site.holding()
    elif held:
        old = pick(held, rng)
        term = Term(1, tuple(factor for factor in site.part.factors if factor is not old))
        yield site.holding(matched(term, evaluate(total(term), sample), site))


def forget(formula: Group, position: int, sample: Sample) -> Group:
    """Hold one column at its median, everywhere."""
    return replace(formula, position, total(Term(float(np.median(sample.columns[position])))))


def regroup(formula: Group, rng: np.random.Generator) -> Iterator[Group]:
    """Nearly the same function, written another way, from which other changes are one step."""
    group = pick(list(groups(formula)), rng)

    def with_terms(*terms: Term) -> Group:
        return replace(formula, group, Group(group.function, terms))

    order = [group.terms[i] for i in rng.permutation(len(group.terms))]
    first, *others = order
    for factor in first.factors:
        base, power = factor
        outer = Term(first.coefficient, tuple(f for f in first.factors if f is not factor))
        if isinstance(base, Group) and base.function == "sum" and power in (1, 2):
            products = itertools.product(base.terms, repeat=int(power))
            opened = (
                outer.times(p[0]).times(p[1]) if p[1:] else outer.times(p[0]) for p in products
            )
            yield with_terms(*others, *opened)
        if isinstance(base, Group) and base.function == "cos" and power == 1:
            halves = [term.scaled(0.5) for term in base.terms]
            function, sign = pick([("sin", -1), ("cos", 1)], rng)
            square = outer.times(call(function, *halves, power=2))
            yield with_terms(*others, square.scaled(2 * sign), outer.scaled(-sign))
        if others and isinstance(base, Group):  # share the factor with the other terms
            inverse = Term(1, ((base, -power),))
            shared = call("sum", outer, *(term.times(inverse) for term in others))
            yield with_terms(shared.times(Term(1, (factor,))))
    if others:
        second, *rest = others
        ratio = second.times(first.inverse())
        yield with_terms(*rest, call("sum", first, second))
        yield with_terms(*rest, first.times(call("sum", ONE, ratio)))
        square = first.times(call("sum", ONE, ratio.scaled(0.5), power=2))
        yield with_terms(*rest, square, second.times(ratio).scaled(-0.25))
