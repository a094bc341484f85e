"""Recognising part of a formula as a power law times one function of one quantity.

In logarithms, `c * x**a * z**b * shape(k * u)**p` is linear in all but k, so every shape is tried
at every k of a grid by one projection. That undoes a patchwork of small corrections in one step.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.algebra import simplify
from feedfwd.symbolic.curves import CURVES, Span
from feedfwd.symbolic.expression import (
    HALF,
    ONE,
    Group,
    Number,
    Term,
    call,
    column,
    columns_of,
    replace,
    total,
)
from feedfwd.symbolic.fitting import Candidate, Sample, constant, evaluate, fit_all
from feedfwd.symbolic.library import Library, term_values
from feedfwd.symbolic.matrices import least_squares, matmul, orthonormal
from feedfwd.symbolic.moves import pick, quantities, release
from feedfwd.symbolic.sites import Site, screen
from feedfwd.symbolic.tree import FUNCTIONS

# Sizes of k * u at the median of u. A blend of two neighbours stands for any size between.
_GRID = 0.02 * 1.5 ** np.arange(17)
_ROWS = 128


def shapes(u: Term) -> list[Term]:
    """Functions of a quantity `u`, each up to a power and a factor."""
    minus, square = u.scaled(-1), u.times(u)
    rising, falling = call("exp", u), call("exp", minus)
    bell, ripple = call("exp", square.scaled(-1)), call("cos", u).scaled(0.5)
    offsets = [u, square, rising, falling, bell, ripple]
    return [
        *(call("sum", ONE, v.scaled(sign)) for v in offsets for sign in (1.0, -1.0)),
        *(call(function, u) for function in FUNCTIONS),
        call("log", ONE, u),
        call("sin", u).times(call("cos", u, power=-1)),
        call("sum", ONE, u).times(call("sum", ONE, minus, power=-1)),
        call("sum", ONE, call("sum", ONE, minus, power=2).scaled(9.0)),
    ]


class LogFit:
    """A power law in some columns, fitted to the logarithm of `values` times other factors.

    `weights` multiply errors of the logarithm.
    """

    def __init__(
        self, sample: Sample, columns: Iterable[int], values: Floats, weights: Floats
    ) -> None:
        self.sample, self.values, self.weights = sample, values, np.abs(weights)
        self.logs = np.log(np.abs(values) + 1e-300)
        self._columns = [i for i in columns if sample.columns[i].all()]
        logs = np.log(np.abs(sample.columns[self._columns]))
        self._design = np.vstack([np.ones(len(sample)), logs]) * self.weights
        self._basis = orthonormal(self._design)

    def unexplained(self, logs: Floats) -> Floats:
        """What a power law leaves of each row of `logs`, weighted."""
        weighted = (logs * self.weights).reshape(-1, len(self.weights))
        explained = matmul(matmul(weighted, self._basis.T), self._basis)
        return (weighted - explained).reshape(logs.shape)

    @staticmethod
    def factor(term: Term, values: Floats, power: float) -> tuple[Term, float]:
        """`term` raised to a power near `power` that its sign allows, and that power."""
        exact: Number = round(2 * power) * HALF or power
        if values.min() < 0:
            exact = round(power) or (1 if power > 0 else -1)
        return Term(1, tuple((base, p * exact) for base, p in term.factors)), float(exact)

    def complete(self, product: Term, logs: Floats | float) -> Term:
        """`product`, whose logarithm is `logs`, times the power law that best makes up the rest."""
        powers = least_squares(self._design, (self.logs - logs) * self.weights)[1:]
        factors = (
            (i, power if i in self.sample.positive else round(power))
            for i, power in zip(self._columns, powers, strict=True)
        )
        term = Term(1, tuple(factors)).times(product)
        ratio = evaluate(total(term), self.sample) / (self.values + 1e-300) * self.weights
        return term.scaled(float(ratio @ self.weights / (ratio @ ratio)))


def reshape(
    site: Site, residual: Floats, sample: Sample, rng: np.random.Generator
) -> Iterator[Group]:
    """Formulas in which one function of a quantity replaces the site's groups that involve it."""
    u = _quantity(site, rng)
    involved, stays = columns_of(total(u)), rng.random() < 0.25
    kept = Term(1, tuple(
        (base, power) for base, power in site.part.factors
        if isinstance(base, Group)
        and (not involved & columns_of(base) or (stays and rng.random() < 0.6))
    ))  # fmt: skip
    sample, lever = sample[:_ROWS], (site.slope * site.values)[:_ROWS]
    wanted = site.values[:_ROWS] * (1 + np.nan_to_num(residual[:_ROWS] / lever).clip(-0.5, 0.5))
    law = LogFit(sample, sorted(columns_of(site.formula)), wanted, lever)
    u_values, kept_values = term_values([u, kept], sample)
    known = np.log(np.abs(kept_values) + 1e-300)
    target = law.unexplained(law.logs - known)

    scales = _GRID * 1.5 ** rng.random() / np.median(np.abs(u_values))
    arguments = np.outer(scales, u_values).reshape(1, -1)
    values = term_values(
        shapes(column(0)), Sample(arguments, arguments[0], arguments[0], np.zeros(1))
    )
    values = values.reshape(len(values), len(scales), -1)
    logs = np.log(np.abs(values))
    left, nearer, powers = _blend(law.unexplained(logs), target)
    best = left.argmin(axis=1)
    for shape in np.argsort(left.min(axis=1))[:4]:
        pair = best[shape]
        k = pair + nearer[shape, pair]
        term = shapes(u.scaled(float(scales[k])))[shape]
        factor, power = law.factor(term, values[shape, k], float(powers[shape, pair]))
        yield site.holding(law.complete(kept.times(factor), known + power * logs[shape, k]))


def _blend(curves: Floats, target: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit `target` by each two neighbours along axis 1, with coefficients of one sign.

    Returns:
        The squared error less a constant, which of the two weighs more, and their joint weight.
    """
    norms, overlaps = np.einsum("ijk,ijk->ij", curves, curves), curves @ target
    cross = np.einsum("ijk,ijk->ij", curves[:, :-1], curves[:, 1:])
    (aa, bb), (at, bt) = (norms[:, :-1], norms[:, 1:]), (overlaps[:, :-1], overlaps[:, 1:])
    determinant = aa * bb - cross * cross
    a, b = (at * bb - bt * cross) / determinant, (bt * aa - at * cross) / determinant
    is_between = (a * b > 0) & (determinant > 1e-10 * aa * bb)
    a, b = np.where(is_between, a, at / aa), np.where(is_between, b, 0)
    return np.nan_to_num(-a * at - b * bt, nan=np.inf), np.abs(b) > np.abs(a), a + b


def match_curve(curve: Sample, names: Iterable[str]) -> list[Candidate]:
    """The best `a * f(b * u + c) + d` for each named function f, where u is the only column."""
    span, weights = Span(column(0), curve.columns[0]), curve.weights
    flat = constant(curve)
    if span.width == 0:
        return [flat]
    library = Library.of({name: CURVES[name](span) for name in names}, curve)
    left, sizes = screen(library, weights, orthonormal(weights[None]), curve.target * weights)
    formulas = []
    for name, family in library.families.items():
        if name == "0":
            formulas.append(flat.formula)
        elif family.start < family.stop:
            best = family.start + int(left[family].argmin())
            offset = np.average(
                curve.target - sizes[best] * library.values[best], weights=weights**2
            )
            term = library.terms[best].scaled(float(sizes[best] * library.scales[best]))
            formulas.append(release(total(term, Term(float(offset)))))
    return fit_all(formulas, curve, 30)


def recurve(
    site: Site, residual: Floats, sample: Sample, rng: np.random.Generator
) -> Iterator[Group]:
    """Like `reshape`, by curves with offsets of their own, as if the site were an edge of a KAN."""
    u = _quantity(site, rng)
    involved = columns_of(total(u))
    host = Term(
        1, tuple(f for f in site.part.factors if not involved & columns_of(total(Term(1, (f,)))))
    )
    u_values, host_values = term_values([u, host], sample[:_ROWS])
    wanted = (site.values + residual / site.slope)[:_ROWS] / host_values
    curve = Sample.of(
        u_values[None], np.nan_to_num(wanted), np.abs(site.slope[:_ROWS] * host_values)
    )
    matches = sorted(match_curve(curve, CURVES), key=lambda match: match.description_length(16))
    for match in matches[:3]:
        changed = site.holding(host.times(call("sum", *replace(match.formula, 0, total(u)).terms)))
        yield release(simplify(changed, sample.unsigned))


def _quantity(site: Site, rng: np.random.Generator) -> Term:
    """A guess at the quantity: a column, or a tidied piece of the formula."""
    options = quantities(total(site.part))
    for group in (site.group, *(base for base, _ in site.part.factors if isinstance(base, Group))):
        first, second = pick(group.terms, rng), pick(group.terms, rng)
        options += [first.times(second.inverse())] * 2
    options = [tidy for option in options if (tidy := _tidied(option, rng)).factors]
    columns = sorted(columns_of(total(site.part))) or [0]
    if not options or rng.random() < 0.3:
        return column(pick(columns, rng))
    return pick(options, rng)


def _tidied(u: Term, rng: np.random.Generator) -> Term:
    """The columns of `u` at whole powers in about the same proportion, or else its groups."""
    powers: dict[int, float] = {}
    for base, power in u.factors:
        if isinstance(base, int):
            powers[base] = powers.get(base, 0) + float(power)
    top = max(map(abs, powers.values()), default=0)
    held = tuple(factor for factor in u.factors if isinstance(factor[0], Group))
    if top < 0.05:
        return Term(1, held)
    unit = min(abs(p) for p in powers.values() if abs(p) > 0.3 * top) * pick((1, 1, -1), rng)
    whole = tuple((base, n) for base, p in powers.items() if (n := round(p / unit)))
    return Term(1, whole + held if rng.random() < 0.2 else whole)
