"""Finished formulas, and how they are written down."""

import numpy as np
import pytest
import sympy
import torch
from numpy.testing import assert_allclose

from feedfwd.symbolic.formula import Formula
from feedfwd.symbolic.module import Expression

NAMES = [
    "I",
    "E",
    "lambda",
    "pi",
    "flow (m3/s)",
    "温度",
    "numpy",
    "a b",
    "a_b",
    "2x",
    "x\nimport os",
]
# pi * sum((position + 1.5) * sin(column))
TERMS = [["mul", ["fitted", i + 1.5, 0.1], ["sin", ["column", i]]] for i in range(len(NAMES))]
TREE = ["mul", ["pi"], ["add", *TERMS]]
ROWS = np.random.default_rng(0).normal(size=(5, len(NAMES)))


def run_python(formula):
    namespace = {}
    exec(formula.python(), namespace)
    return namespace["formula"]


def test_awkward_names_stay_columns_in_every_notation():
    formula = Formula(TREE, NAMES, 0.0)
    expected = np.pi * np.sin(ROWS) @ (np.arange(len(NAMES)) + 1.5)
    assert_allclose(Expression(TREE, len(NAMES))(torch.tensor(ROWS))[:, 0], expected)
    assert_allclose(run_python(formula)(*ROWS.T), expected)
    values = dict(zip(map(sympy.Symbol, NAMES), ROWS[0], strict=True))
    assert float(formula.expression.subs(values)) == pytest.approx(expected[0])
    assert "sin(`pi`)" in str(formula)
    assert "\n" not in str(formula) + formula.latex()


def test_latex_sets_symbols_and_escapes_words():
    tree = ["mul", ["column", 0], ["column", 1]]
    latex = Formula(tree, ["theta1", r"50% \input{x}"], 0.0).latex()
    assert r"\theta_{1}" in latex
    assert r"\text{50\% \textbackslash{}input\{x\}}" in latex


def test_a_fill_shows_in_every_notation():
    formula = Formula(["mul", ["ratio", 2, 1], ["column", 0]], ["x", "idle"], 0.0, {0: 3.5, 1: 9.0})
    x = np.array([1.0, np.nan])
    assert str(formula) == "2*x, where a gap in x is 3.5"
    assert run_python(formula)(x).tolist() == [2, 7]
    assert sympy.lambdify("x", formula.expression)(x).tolist() == [2, 7]
    assert "3.5" in formula.latex()


@pytest.mark.parametrize(
    "tree", [["system", ["column", 0]], ["column", 2], ["ratio", 1, 0], ["add", ["pi"]], "x"]
)
def test_a_stored_tree_holds_only_known_nodes(tree):
    with pytest.raises(ValueError, match="a formula's"):
        Expression(tree, 2)
