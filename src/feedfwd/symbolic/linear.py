"""Formulas that linear least squares finds, once the target is transformed.

If `y = g(f(x))` and `f` is a power law or a short sum of library terms, then `f` is a linear fit to
`g⁻¹(y)`, of its logarithm or of a few terms chosen greedily.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.algebra import simplify
from feedfwd.symbolic.expression import (
    HALF,
    ONE,
    Factor,
    Group,
    Number,
    Term,
    call,
    column,
    columns_of,
    groups,
    total,
)
from feedfwd.symbolic.fitting import Candidate, Sample, fit_all, rms
from feedfwd.symbolic.growth import Ground, refine, snap_all
from feedfwd.symbolic.library import term_values
from feedfwd.symbolic.matrices import least_squares, matmul
from feedfwd.symbolic.moves import pick, release
from feedfwd.symbolic.shapes import LogFit


class Transform(NamedTuple):
    """`y = function(z) ** power`, with `inverse` giving z and `slope` giving dy/dz, from y."""

    function: str
    power: Number
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]


def _root(power: Number) -> Transform:
    return Transform(
        "sum", power, lambda y: y ** float(1 / power), lambda y: y ** float(1 - 1 / power)
    )


TRANSFORMS = (
    *(_root(power) for power in (1, -1, HALF, -HALF, 2)),
    Transform("exp", 1, np.log, lambda y: y),
    Transform("log", 1, np.exp, lambda y: np.exp(-y)),
    Transform("asin", 1, np.sin, lambda y: 1 / np.cos(y)),
    Transform("acos", 1, np.cos, lambda y: 1 / np.sin(y)),
    Transform("atan", 1, np.tan, lambda y: np.cos(y) ** 2),
    Transform("tanh", 1, np.arctanh, lambda y: 1 - y * y),
)


class _Transformed(NamedTuple):
    transform: Transform
    sign: float
    target: Floats
    weights: Floats

    def formula(self, terms: Sequence[Term]) -> Group:
        function, power = self.transform[:2]
        if (function, power) == ("sum", 1):
            return total(*(term.scaled(self.sign) for term in terms))
        return total(call(function, *terms, power=power).scaled(self.sign))


def _apply(transform: Transform, sample: Sample) -> _Transformed | None:
    """None if the target is outside the transform's range on more rows than noise explains."""
    sign = -1.0 if np.median(sample.target) < 0 else 1.0
    y = sign * sample.target
    target, weights = transform.inverse(y), np.abs(transform.slope(y)) * sample.weights
    back = getattr(np, transform.function)(target) if transform.function != "sum" else target
    usable = np.isclose(back ** float(transform.power), y, rtol=1e-6, atol=0)
    usable &= np.isfinite(weights) & (weights < 30 * np.quantile(np.nan_to_num(weights), 0.9))
    if usable.mean() < 0.8:
        return None
    return _Transformed(transform, sign, np.where(usable, target, 0), np.where(usable, weights, 0))


def _power_laws(sample: Sample, columns: Sequence[int]) -> Iterator[Group]:
    """A power law under each transform that suits the target, the plain one first."""
    positive = [i for i in columns if i in sample.positive]
    for transform in (TRANSFORMS[0], *TRANSFORMS[5:]):
        if (problem := _apply(transform, sample)) is None:
            continue
        sizes = np.abs(problem.target)
        weights = problem.weights * sizes
        design = np.vstack([np.ones(len(sample)), sample.logs[positive]]) * weights
        scale, *powers = least_squares(design, np.log(sizes + 1e-300) * weights)
        sign = np.sign(np.median(problem.target)).item() or 1.0
        law = Term(sign * np.exp(scale).item(), tuple(zip(positive, powers, strict=True)))
        yield problem.formula([law])


def plain_fits(ground: Ground, rng: np.random.Generator) -> list[Candidate]:
    """Power laws and a straight line, which need no library."""
    sample, columns = ground.sample, ground.columns
    line = total(Term(0.0), *(column(i).scaled(0.0) for i in columns))
    fits = fit_all(itertools.chain([line], _power_laws(sample, columns)), sample, 20)
    return snap_all([fit.formula for fit in fits], sample)


def sparse_sum(
    transform: Transform,
    is_ratio: bool,
    hint: Group | None,
    ground: Ground,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Short sums of library terms under `transform`, or ratios of two such sums.

    `z = p / (1 + q)` is the linear fit `z = p - z q`. A `hint` lends a factor common to all the
    terms, and a group by which to multiply monomials.
    """
    sample = ground.sample
    if (problem := _apply(transform, sample)) is None:
        return []
    terms, values = ground.library.select("monomials")
    # Among fewer terms, greedy choice is less easily led astray.
    count = int(len(terms) * max(0.02, 3 / len(terms)) ** rng.random() ** 2) if hint else len(terms)
    terms, values, common = terms[:count], values[:count], ONE
    if hint is not None:
        common = _common_factor(hint, transform, rng)
        if atom := _inner_group(hint, rng):
            terms = terms + [term.times(atom) for term in terms]
            values = np.vstack([values, values * term_values([atom], sample)])
    extra_terms, extra_values = ground.library.select("functions", "joins")
    terms, values = terms + extra_terms, np.vstack([values, extra_values]) * problem.weights
    above = values * term_values([common], sample)
    values = np.vstack([above, -problem.target * values[1:]]) if is_ratio else above

    def formula(fit: list[tuple[int, float]]) -> Group:
        top = [terms[i].times(common).scaled(c) for i, c in fit if i < len(terms)]
        if bottom := [terms[i + 1 - len(terms)].scaled(c) for i, c in fit if i >= len(terms)]:
            top = [call("sum", *top).times(call("sum", ONE, *bottom, power=-1))] if top else []
        return release(simplify(problem.formula(top), sample.unsigned))

    fits = _sparse_fits(values, problem.target * problem.weights, 8)
    return refine(fit_all(map(formula, fits), sample, 6), ground)


def _common_factor(hint: Group, transform: Transform, rng: np.random.Generator) -> Term:
    """Some factors of one of the hint's terms: those that it alone has, or any."""
    roll = rng.random()
    if transform.function != "sum" or roll < 0.25:
        return ONE
    factors = pick(hint.terms, rng).factors
    kept: list[Factor]
    if roll < 0.7:
        inner = {i for base, _ in factors if isinstance(base, Group) for i in columns_of(base)}
        kept = [(base, p) for base, p in factors if isinstance(base, int) and base not in inner]
    else:
        kept = [factor for factor in factors if rng.random() < 0.75]
    return Term(1, tuple((base, round(p / transform.power)) for base, p in kept))


def _inner_group(hint: Group, rng: np.random.Generator) -> Term | None:
    inner = list(groups(hint))[1:]
    if not inner:
        return None
    group = pick(inner + [group for group in inner if group.function != "sum"], rng)
    power = pick((1, -1, -1, -2) if group.function == "sum" else (1, 1, 1, 2), rng)
    return Term(1, ((group, power),))


def sparse_product(ground: Ground, rng: np.random.Generator) -> list[Candidate]:
    """A power law times a few powers of library terms: a sparse sum, in logarithms."""
    sample = ground.sample
    powers, power_values = ground.library.select("monomials")
    count = int(60 * 10 ** rng.random())
    powers, power_values = powers[1:count], power_values[1:count]
    terms, values = ground.library.select("functions", "joins", "compound waves")
    terms += [call("sum", ONE, power.scaled(sign)) for sign in (1.0, -1.0) for power in powers]
    terms += [call("exp", power) for power in powers]
    values = np.vstack([values, 1 + power_values, 1 - power_values])
    logs = np.vstack([np.log(np.abs(values)), power_values])
    law = LogFit(sample, ground.columns, sample.target, sample.target * sample.weights)

    def formula(fit: list[tuple[int, float]]) -> Group:
        product, known = ONE, 0.0
        for i, power in fit:
            if i < len(values):
                factor, power = law.factor(terms[i], values[i], power)
            else:
                factor = call("exp", powers[i - len(values)].scaled(power))
            product, known = product.times(factor), known + power * logs[i]
        return release(simplify(total(law.complete(product, known)), sample.unsigned))

    fits = _sparse_fits(law.unexplained(logs), law.unexplained(law.logs), 4, patience=16)
    return refine(fit_all(map(formula, fits), sample, 6), ground)


def _sparse_fits(
    values: Floats, target: Floats, longest: int, patience: int = 36
) -> Iterator[list[tuple[int, float]]]:
    """Fits of `target` by up to `longest` rows of `values`, as (row, coefficient) pairs.

    Library terms are so alike that greedy choice starts with wrong ones. It therefore takes
    `patience` of them, by when the right ones tend to be in, and drops the least useful one by one.
    """
    sizes = np.sqrt(np.einsum("ij,ij->i", values, values))
    usable = np.isfinite(sizes) & (sizes > 0)
    values = values / sizes[:, None]
    values[~usable] = 0

    chosen: list[int] = []
    residual, basis = target.copy(), np.empty((0, len(target)))
    overlap, new = matmul(values, target), usable.astype(np.float64)
    for _ in range(min(patience, len(target) // 3)):
        best = int(np.where(new > 1e-13, overlap * overlap / new, 0).argmax())
        if new[best] <= 1e-13 or rms(residual) < 1e-11 * rms(target):
            break
        direction = values[best]
        for _ in range(2):  # twice, to stay orthogonal in rounding
            direction = direction - basis.T @ (basis @ direction)
        direction = direction / np.linalg.norm(direction)
        chosen.append(best)
        basis = np.vstack([basis, direction])
        along, step = matmul(values, direction), direction @ residual
        residual -= step * direction
        overlap -= step * along
        new -= along * along
        new[best] = 0

    # The chosen rows lie in the span of the basis, so each fit needs only their coordinates.
    coordinates, wanted = matmul(values[chosen], basis.T), basis @ target
    everything = list(range(len(chosen)))
    for subset in [everything[:1], everything[:2], everything]:
        while subset:
            q, r = np.linalg.qr(coordinates[subset].T)
            inverse = np.linalg.inv(r)
            coefficients = inverse @ (q.T @ wanted)
            if len(subset) <= longest:
                rows = [chosen[i] for i in subset]
                yield list(zip(rows, (coefficients / sizes[rows]).tolist(), strict=True))
            if subset is not everything:
                break
            del subset[int((coefficients**2 / (inverse**2).sum(axis=1)).argmin())]
