"""The local search: each proposer takes a formula and returns better or shorter neighbours.

Candidates pass through ever costlier sieves. Thousands are scored by `screen` without a fit, a few
dozen get a brief fit, a handful a fit with every exponent free, and the best are snapped.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feedfwd.symbolic import moves
from feedfwd.symbolic.algebra import simplify
from feedfwd.symbolic.expression import Group, Term, call, columns_of, count_fitted, groups
from feedfwd.symbolic.fitting import DEAD_END, Candidate, Program, Sample, fit_all, refit
from feedfwd.symbolic.library import Library, build_library
from feedfwd.symbolic.matrices import orthonormal
from feedfwd.symbolic.shapes import recurve, reshape
from feedfwd.symbolic.sites import Site, find_sites, screen
from feedfwd.symbolic.snapping import snap

# While the structure is wrong, errors are not noise and more rows add no evidence. Judging as if
# there were this few keeps formulas from growing by terms that only patch them.
SCEPTICAL_ROWS = 24


@dataclass(frozen=True)
class Ground:
    """What the proposers of one epoch share: rows, the columns in play, and a library on both."""

    sample: Sample
    columns: Sequence[int]
    library_size: int
    seed: int

    @cached_property
    def library(self) -> Library:
        """Built on first use, since many laws are found without it."""
        rng = np.random.default_rng(self.seed)
        return build_library(self.sample, self.columns, self.library_size, rng)


def grow(parent: Group, ground: Ground, rng: np.random.Generator) -> list[Candidate]:
    sample = ground.sample
    parent = refit(moves.release(parent), sample, 4).formula
    trials = []
    if rng.random() < 0.3:
        kicks = fit_all(_rewrites(parent, sample, rng, 2), sample, 8)
        if kicks:
            trials.append(moves.pick(kicks, rng))
            parent = trials[0].formula
    base = parent
    if rng.random() < 0.5:
        base = refit(moves.loosen(parent, sample, ground.columns), sample, 8).formula
    trials += fit_all(_insertions(base, ground, rng), sample, 8)
    trials += fit_all(_reshapings(base, sample, rng, 2), sample, 8)
    return refine(trials, ground)


def rewrite(parent: Group, sample: Sample, rng: np.random.Generator) -> list[Candidate]:
    """Look only for shorter ways to say the same."""
    trials = fit_all(_rewrites(moves.release(parent), sample, rng, 6), sample, 12)
    trials.sort(key=lambda trial: trial.description_length(len(sample)))
    # A formula close to a law sheds its last corrections only if all go at once.
    loose = refit(moves.loosen(parent, sample, ()), sample, 8).formula
    blunt = snap(loose, sample, moves.pick((1, 2, 4), rng))
    return [blunt, *snap_all([trial.formula for trial in trials[:4]], sample)]


def condense(parent: Group, ground: Ground, rng: np.random.Generator) -> list[Candidate]:
    """Replace parts of a long, accurate formula by the one function that they approximate."""
    trials = fit_all(_reshapings(parent, ground.sample, rng, 8), ground.sample, 12)
    return refine(trials, ground)


def abridge(formula: Group, sample: Sample) -> list[Candidate]:
    """Ever shorter formulas, each without the term or column that the one before missed least."""
    found = []
    while columns := columns_of(formula):
        cuts = [s.holding() for s in _sites(formula, sample) if s.rest and not s.is_empty]
        cuts += [moves.forget(formula, position, sample) for position in sorted(columns)]
        fits = fit_all((moves.release(simplify(cut, sample.unsigned)) for cut in cuts), sample, 6)
        if not fits:
            break
        formula = min(fits, key=lambda fit: fit.description_length(SCEPTICAL_ROWS)).formula
        found += snap_all([formula], sample)
    return found


def refine(trials: list[Candidate], ground: Ground) -> list[Candidate]:
    """Free the exponents of the most promising formulas, and snap the best of those."""
    sample, trials = ground.sample, _leaders(trials, 6)
    loosened = []
    for trial in trials:
        loose = refit(moves.loosen(trial.formula, sample, ground.columns), sample, 30)
        loosened.append(loose._replace(bits=trial.bits))
    chosen = trials[:1] + _leaders(loosened, 2)
    return snap_all([refit(c.formula, sample, 30, 1e-4).formula for c in chosen], sample)


def _leaders(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The best, less those whose error shows them to be the same function as a better one."""
    leaders: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: c.description_length(4 * SCEPTICAL_ROWS)):
        if all(abs(candidate.loss / leader.loss - 1) > 1e-4 for leader in leaders):
            leaders.append(candidate)
    return leaders[:count]


def snap_all(formulas: Iterable[Group], sample: Sample) -> list[Candidate]:
    found = []
    for formula in formulas:
        with contextlib.suppress(*DEAD_END):
            found.append(snap(formula, sample, len(sample)))
            if count_fitted(found[-1].formula) > 1:
                found.append(snap(found[-1].formula, sample, SCEPTICAL_ROWS))
    return [candidate for candidate in found if math.isfinite(candidate.loss)]


def _sites(formula: Group, sample: Sample) -> list[Site]:
    program = Program(formula, sample)
    return find_sites(program, program.trace())


def _rewrites(
    formula: Group, sample: Sample, rng: np.random.Generator, count: int
) -> Iterator[Group]:
    sites = [site for site in _sites(formula, sample) if not site.is_empty]
    for _ in range(count if sites else 0):
        changed = [
            *moves.regroup(formula, rng),
            moves.forget(formula, moves.pick(sorted(columns_of(formula)) or [0], rng), sample),
            *moves.cut(moves.pick(sites, rng), sample, rng),
            *moves.repower(moves.pick(sites, rng), sample, rng),
        ]
        yield from (moves.release(simplify(new, sample.unsigned)) for new in changed)


def _reshapings(
    formula: Group, sample: Sample, rng: np.random.Generator, count: int
) -> Iterator[Group]:
    program = Program(formula, sample)
    trace = program.trace()
    sites = [site for site in find_sites(program, trace) if site.part.factors]
    sites += [site for site in sites if site.group is formula]  # the outer ones matter most
    for _ in range(count if sites else 0):
        move = recurve if rng.random() < 0.15 else reshape
        yield from move(moves.pick(sites, rng), trace.residual, sample, rng)


def _own_atoms(formula: Group) -> list[Term]:
    """Pieces of the formula itself, which laws tend to use more than once."""
    atoms = [Term(1, ((g, power),)) for g in list(groups(formula))[1:] for power in (1, -1, 2, 3)]
    for u in moves.quantities(formula):
        atoms += [call("sum", u, power=power) for power in (1, -1, 2)]
        atoms += [call(function, u) for function in ("sin", "cos", "exp", "log")]
    return atoms


def _insertions(formula: Group, ground: Ground, rng: np.random.Generator) -> Iterator[Group]:
    sample = ground.sample
    program = Program(formula, sample)
    trace = program.trace()
    basis, sites = orthonormal(trace.jacobian), find_sites(program, trace)
    libraries = [ground.library]
    if own := _own_atoms(formula):
        libraries.append(Library.of({"own": own}, sample))

    offers = []
    for site in (sites[i] for i in rng.permutation(len(sites))[:4]):
        for library in libraries:
            left, coefficients = screen(library, site.slope * site.values, basis, trace.residual)
            for family in (f for f in library.families.values() if f.start < f.stop):
                # A random exchange rate between error and length varies what a second visit tries.
                rows = SCEPTICAL_ROWS * 16 ** rng.random()
                lengths = library.bits[family] + rows / 2 * np.log2(left[family])
                i = family.start + int(lengths.argmin())
                merit = library.bits[i] + 2 * SCEPTICAL_ROWS * math.log2(left[i]) + 6 * rng.gumbel()
                offers.append((merit, site, library, i, coefficients[i] * library.scales[i]))
    offers.sort(key=lambda offer: offer[0])
    for _, site, library, i, coefficient in offers[:6]:
        values = library.values[i] / library.scales[i]
        yield from moves.insert(site, library.terms[i], values, float(coefficient), rng)
