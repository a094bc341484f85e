"""The places at which a fitted formula can be changed, and what each change would gain."""

from typing import NamedTuple

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.expression import ONE, Group, Term, call, replace
from feedfwd.symbolic.fitting import Program, Trace
from feedfwd.symbolic.library import Library
from feedfwd.symbolic.matrices import matmul


class Site(NamedTuple):
    """A part of one group's sum: a term, the whole sum, or nothing yet.

    Attributes:
        part: The part, as one term. `ONE` itself where a new term would go.
        rest: The group's other terms.
        values: The part's value on each row.
        slope: The derivative of the weighted formula by the group's sum.
    """

    formula: Group
    group: Group
    part: Term
    rest: tuple[Term, ...]
    values: Floats
    slope: Floats

    @property
    def is_empty(self) -> bool:
        return self.part is ONE

    def holding(self, *terms: Term) -> Group:
        """The formula with `terms` in place of the part."""
        return replace(self.formula, self.group, Group(self.group.function, self.rest + terms))


def find_sites(program: Program, trace: Trace) -> list[Site]:
    formula, sites = program.groups[-1][0], []
    for group, slot, edges in program.groups:
        terms, slope = group.terms, trace.slopes[slot]
        values = trace.values[program.children[edges]] * program.constants[edges, None]
        sites.append(Site(formula, group, ONE, terms, np.ones_like(slope), slope))
        for i, term in enumerate(terms):
            sites.append(Site(formula, group, term, terms[:i] + terms[i + 1 :], values[i], slope))
        if len(terms) > 1:
            sites.append(Site(formula, group, call("sum", *terms), (), values.sum(axis=0), slope))
    return sites


def screen(
    library: Library, lever: Floats, basis: Floats, residual: Floats
) -> tuple[Floats, Floats]:
    """Score every term as a new direction `lever * term` for a least-squares fit.

    This is Rao's score test, for a whole library in one matrix product. `basis` spans the
    directions that the fit has already.

    Returns:
        The share of the squared error that each term would leave, and its coefficient.
    """
    residual = residual - basis.T @ (basis @ residual)
    products = matmul(library.values, (np.vstack([residual, basis]) * lever).T)
    whole = matmul(library.squares, lever * lever)
    new = np.abs(whole - np.einsum("ij,ij->i", products[:, 1:], products[:, 1:])) + 1e-10 * whole
    coefficients = products[:, 0] / (new + 1e-300)
    left = 1 - coefficients * products[:, 0] / (residual @ residual + 1e-300)
    return np.nan_to_num(left.clip(1e-12, 1), nan=1.0), coefficients
