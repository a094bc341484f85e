"""The pieces from which formulas grow: monomials, waves, and curves of one quantity."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.curves import CURVES, Span
from feedfwd.symbolic.expression import HALF, ONE, Number, Term, call, column, term_bits, total
from feedfwd.symbolic.fitting import Program, Sample

# A fit finds a wave from a start whose phase is off by about this many radians, root mean square.
_PHASE_STEP = 0.7
_BENDS = ("x^-1", "exp", "log", "tanh", "gaussian", "lorentzian")


@dataclass(frozen=True)
class Library:
    """Terms with their values on a sample, each scaled to a largest size of 1.

    Attributes:
        values: (terms, rows).
        scales: What each term was multiplied by.
        families: Ranges of terms that resemble each other, by name.
    """

    terms: list[Term]
    values: Floats
    squares: Floats
    scales: Floats
    bits: Floats
    families: dict[str, slice]

    @classmethod
    def of(cls, families: dict[str, list[Term]], sample: Sample) -> "Library":
        """Leaves out the terms that are not finite on every row."""
        terms = [term for family in families.values() for term in family]
        values = term_values(terms, sample)
        sizes = np.abs(values).max(axis=1)
        usable = (sizes > 1e-150) & (sizes < 1e150)
        ends = [int(usable[:end].sum()) for end in np.cumsum([0, *map(len, families.values())])]
        terms, values = list(itertools.compress(terms, usable)), values[usable]
        values /= sizes[usable, None]
        spans = dict(zip(families, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        lengths = np.array([term_bits(term) for term in terms])
        return cls(terms, values, values * values, 1 / sizes[usable], lengths, spans)

    def select(self, *names: str) -> tuple[list[Term], Floats]:
        """The terms of some families, and a copy of their values before scaling."""
        rows = np.r_[tuple(self.families[name] for name in names)]
        return [self.terms[i] for i in rows], self.values[rows] / self.scales[rows, None]


def term_values(terms: Sequence[Term], sample: Sample) -> Floats:
    """(terms, rows)."""
    values = np.empty((len(terms), len(sample)))
    for start in range(0, len(terms), 128):  # in blocks that stay in the cache
        program = Program(total(*terms[start : start + 128]), sample)
        edges = program.groups[-1][2]
        products = program.values()[program.children[edges]]
        values[start : start + 128] = products * program.constants[edges, None]
    return values


def build_library(
    sample: Sample, columns: Sequence[int], size: int, rng: np.random.Generator
) -> Library:
    """About `size` terms in the given columns. Where there are more, a random choice of them."""
    smooth = [i for i in columns if len(np.unique(sample.columns[i])) > 2]
    singles = [column(i) for i in smooth]
    differences = [
        call("sum", a, b.scaled(sign))
        for a, b in itertools.combinations(singles, 2)
        for sign in (-1, 1)
    ]
    products = [
        term
        for term in monomials(tuple(smooth), (), 1, 3, size)
        if len(term.factors) > 1 and any(power > 0 for _, power in term.factors)
    ]
    pairs = differences + [term for term in products if len(term.factors) == 2]
    triples = [term for term in products if len(term.factors) == 3]
    triples += [d.times(s) for d in differences[::2] for s in singles]

    plain, scanned, bends = [], [], []
    for u, values in zip(singles, sample.columns[smooth], strict=True):
        plain += _waves(u, [1, 2, HALF])
        scanned += _waves(u, frequencies(values, 40, rng))
        bends += [term for name in _BENDS for term in CURVES[name](Span(u, values))]
        plain += [call("log", u, power=power) for power in (1, 2, 3, -1)]
        plain += [call("sum", u, power=power) for power in (HALF, -HALF, 3 * HALF)]
    compound = _some([w for u in pairs for w in _waves(u, [1, 2, HALF])], size // 8, rng)
    compound += _some([w for u in triples for w in _waves(u, [1])], size // 16, rng)
    arguments = _some(pairs, size // 200, rng) + _some(triples, size // 200, rng)
    for u, values in zip(arguments, term_values(arguments, sample), strict=True):
        scanned += _waves(u, frequencies(values, 14, rng))
    joins = [Term(1, ((d.factors[0][0], p),)) for d in differences for p in (1, 2, -1)]
    joins += [call("log", u) for u in pairs[len(differences) :]]

    switches = tuple(i for i in columns if i not in smooth)
    powers = monomials(tuple(smooth), switches, 4, 8, size // 2)
    families = {
        "monomials": powers,
        "functions": plain,
        "joins": _some(joins, size // 8, rng),
        "compound waves": compound,
        "scanned waves": _some(scanned, size // 3, rng),
        "curves": _some(bends, size // 5, rng),
    }
    return Library.of(families, sample)


@cache
def monomials(
    columns: tuple[int, ...], switches: tuple[int, ...], top: int, degree: int, limit: int
) -> list[Term]:
    """Products of powers up to `top` in size, by rising total degree, as far as `limit` allows.

    `switches` are columns with two values, of which only the first power says anything.
    """
    found, level = [ONE], [ONE]
    moves = sorted([(i, s) for i in columns for s in (1, -1)] + [(i, 1) for i in switches])
    for reached in range(degree):
        grown = []
        for _, factors in level:
            last, power = factors[-1] if factors else (-1, 0)
            for i, sign in moves:
                if i > last:  # type: ignore[operator]
                    grown.append(Term(1, (*factors, (i, sign))))
                elif i == last and 0 < sign * power < top and i not in switches:
                    grown.append(Term(1, (*factors[:-1], (i, power + sign))))
        if reached > 1 and len(found) + len(grown) > limit:
            break
        found += (level := grown)
    return found


def _some(terms: list[Term], count: int, rng: np.random.Generator) -> list[Term]:
    if len(terms) <= count:
        return terms
    return [terms[i] for i in rng.choice(len(terms), count, replace=False)]


def frequencies(values: Floats, count: int, rng: np.random.Generator) -> list[float]:
    spread = float(values.std())
    if not 0 < spread < np.inf:
        return []
    return ((np.arange(count) + rng.uniform(0.5, 1.5)) * _PHASE_STEP / spread).tolist()


def _waves(u: Term, rates: Sequence[Number]) -> list[Term]:
    return [call(function, u.scaled(rate)) for rate in rates for function in ("sin", "cos")]
