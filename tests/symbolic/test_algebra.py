"""Rewrites keep a formula's value, and the kernels' derivatives are its derivatives."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from feedfwd._kernels import expressions as kernels
from feedfwd.symbolic import tree
from feedfwd.symbolic.algebra import shorten, simplify
from feedfwd.symbolic.expression import HALF, ONE, Group, Term, bits, call, column, outline, total
from feedfwd.symbolic.fitting import Program, Sample, evaluate, refit
from feedfwd.symbolic.module import Expression
from feedfwd.symbolic.moves import loosen, release
from feedfwd.symbolic.noise import reweighted
from feedfwd.symbolic.polish import polish
from feedfwd.symbolic.snapping import snap

RNG = np.random.default_rng(0)
# Two positive columns, and one of either sign.
COLUMNS = np.vstack([RNG.uniform(0.5, 2, (2, 40)), RNG.uniform(-0.9, 0.9, 40)])
SAMPLE = Sample.of(COLUMNS, RNG.normal(size=40))
x, y, z = map(column, range(3))

coefficients = st.sampled_from([1, -1, 2, HALF, 0.7, -1.3, 2.1])
powers = st.sampled_from([1, 1, 1, 2, -1, -2, 3, HALF, -HALF, Fraction(1, 3), 0.6])


def groups_over(bases, functions):
    factors = st.lists(st.tuples(bases, powers), max_size=3).map(tuple)
    terms = st.lists(st.builds(Term, coefficients, factors), min_size=1, max_size=3).map(tuple)
    return st.builds(Group, st.sampled_from(functions), terms)


inner = groups_over(st.integers(0, 2), ["sum", "sum", "sum", *tree.FUNCTIONS])
formulas = groups_over(st.integers(0, 2) | inner, ["sum"])


def tame_rows(formula):
    """The rows on which no part is large or near zero, where rounding would be magnified."""
    program = Program(formula, SAMPLE)
    sizes = np.abs(program.values()[3:])
    rows = np.flatnonzero(((sizes > 1e-3) & (sizes < 1e3)).all(axis=0))
    assume(len(rows) >= 10)
    return SAMPLE[rows]


@given(formulas)
def test_simplifying_and_shortening_keep_the_value(formula):
    sample = tame_rows(formula)
    simple = simplify(formula, sample.positive)
    short = shorten(simple, sample.positive)
    for rewritten in (simple, short, release(short), loosen(short, sample, [0, 1])):
        assert_allclose(
            evaluate(rewritten, sample), evaluate(formula, sample), rtol=1e-8, atol=1e-9
        )
    assert bits(short) <= bits(simple)


@given(formulas)
def test_the_finished_tree_has_the_value_of_the_formula(formula):
    sample = tame_rows(formula)
    expected = evaluate(formula, sample)
    exact = Sample(sample.columns, expected, np.ones(len(sample)), sample.lowest)
    with np.errstate(all="ignore"):
        module = Expression(polish(formula, exact, [0, 1, 2]), 3)
    assert_allclose(module(torch.tensor(sample.columns.T))[:, 0], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("function", "power"), [*((f, 2) for f in kernels.FUNCTIONS), ("exp", 1)])
def test_the_jacobian_is_the_slope_along_each_step(function, power):
    inside = call(function, Term(0.2, ((0, 0.7), (2, 2))), Term(0.1, ((1, -HALF),)), power=power)
    outside = call("sum", inside.scaled(0.9), y, power=1.3)
    program = Program(total(outside.times(z).scaled(1.5), Term(0.3, ((1, 2.0),))), SAMPLE)
    trace, start, chosen = program.trace(), program.constants.copy(), program.free.nonzero()[0]
    for row, step in zip(trace.jacobian, 1e-6 * np.eye(len(chosen)), strict=True):
        ends = []
        for sign in (1, -1):
            kernels.shift(
                start, sign * step, chosen, program.owners, trace.centres, program.constants
            )
            ends.append(program.values()[-1])
        assert_allclose(row, (ends[0] - ends[1]) / 2e-6 * SAMPLE.weights, atol=1e-7)


def test_a_fit_finds_a_power_law_far_from_unit_scale():
    sample = Sample.of(COLUMNS * 1e9, 2e-20 * (COLUMNS[0] * 1e9) ** 2.3)
    fitted = refit(total(Term(1e-9, ((0, 1.0),))), sample, 30)
    assert fitted.is_exact
    assert fitted.formula.terms[0].coefficient == pytest.approx(2e-20, rel=1e-9, abs=0)


def test_a_fit_finds_an_exponential_far_from_zero():
    kelvin = 250 + 80 * COLUMNS[:1]
    sample = Sample.of(kelvin, 3e7 * np.exp(-6000 / kelvin[0]))
    start = total(call("exp", column(0, -1).scaled(-2000.0)).scaled(1e3))
    assert refit(start, sample, 12).is_exact


def test_errors_count_as_relative_only_if_a_refit_bears_that_out():
    columns = np.random.default_rng(0).uniform(0.1, 1, (1, 500))
    law, noise = columns[0] ** -4.8, np.random.default_rng(1).normal(size=500)
    nearly = total(Term(0.8, ((0, -5),)))
    for errors, is_relative in [(1.0, False), (0.02 * law, True)]:
        weights = reweighted(Sample.of(columns, law + errors * noise), nearly).weights
        assert (np.ptp(weights) > 0) == is_relative


def test_a_formula_outside_its_domain_has_no_loss():
    assert refit(total(call("log", z).scaled(1.0)), SAMPLE).loss == math.inf


def test_snapping_prunes_and_keeps_what_is_uneven():
    sample = Sample.of(COLUMNS, 2 * COLUMNS[0] ** 1.37 / COLUMNS[1] + COLUMNS[2])
    loose = total(Term(1.5, ((0, 1.0), (1, -0.8))), z.scaled(0.5), x.times(z).scaled(0.1))
    snapped = snap(refit(loose, sample, 50).formula, sample, len(sample))
    assert snapped.is_exact
    assert outline(snapped.formula) == outline(total(Term(2.0, ((0, 1.37), (1, -1))), z))


def test_shortening_moves_factors_out_of_a_root():
    long = x.times(call("sum", x.times(x), y.times(y).scaled(-1), power=-HALF))
    short = call("sum", ONE, Term(-1, ((0, -2), (1, 2))), power=-HALF)
    assert outline(shorten(simplify(total(long), {0, 1}), {0, 1})) == outline(total(short))


def test_the_root_of_a_square_keeps_its_sign():
    formula = total(call("sum", column(2, 2), power=HALF))
    assert_allclose(evaluate(simplify(formula, {0, 1}), SAMPLE), np.abs(COLUMNS[2]))
