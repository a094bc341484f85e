"""A finished formula in the user's column names, and the ways to write it down."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from feedfwd.symbolic.tree import FUNCTIONS, Tree, columns, fold, nodes, size

if TYPE_CHECKING:
    import sympy

_LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
)


@dataclass(frozen=True)
class Formula:
    """One formula of a front.

    Attributes:
        tree: Its operator tree.
        names: The name of each column position.
        error: Its root mean square error on the validation rows, in the target's units.
        fills: By position, the value that stands in for a gap. Other columns must have none.

    Examples:
        >>> tree = ["mul", ["fitted", 2.5, 0.1], ["pow", ["column", 0], ["column", 1]]]
        >>> formula = Formula(tree, ["flow (m3/s)", "lambda"], error=0.0)
        >>> print(formula)
        2.5*`flow (m3/s)`**lambda
        >>> print(formula.python())
        def formula(flow_m3_s, lambda_):
            return 2.5*flow_m3_s**lambda_
    """

    tree: Tree
    names: Sequence[str]
    error: float
    fills: Mapping[int, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of operators, columns and constants in it."""
        return size(self.tree)

    @property
    def columns(self) -> list[str]:
        return [self.names[position] for position in columns(self.tree)]

    @property
    def constants(self) -> pd.DataFrame:
        """The `value` and `standard_error` of each fitted constant. Exact ones have no row."""
        fitted = [node[1:] for node in nodes(self.tree) if node[0] == "fitted"]
        return pd.DataFrame(fitted, columns=["value", "standard_error"], dtype=float)

    @cached_property
    def expression(self) -> "sympy.Expr":
        """In SymPy, where a column is the plain `Symbol` of its name.

        A column with gaps is `Piecewise((x, x < oo), (fill, True))`, since NaN fails that test.
        """
        import sympy

        filled = {}
        for position, fill in self._used_fills:
            x = sympy.Symbol(self.names[position])
            filled[x] = sympy.Piecewise((x, x < sympy.oo), (sympy.Float(repr(fill)), True))
        return _to_sympy(self.tree, self.names).xreplace(filled)

    @property
    def _used_fills(self) -> list[tuple[int, float]]:
        return [(i, self.fills[i]) for i in columns(self.tree) if i in self.fills]

    def __str__(self) -> str:
        """As text, with backquotes around a name that could be misread."""
        import sympy

        reserved = {"pi", "sqrt", *FUNCTIONS}
        names = [
            name if name.isidentifier() and name not in reserved else f"`{_printable(name)}`"
            for name in self.names
        ]
        notes = (f", where a gap in {names[i]} is {fill}" for i, fill in self._used_fills)
        return sympy.sstr(_to_sympy(self.tree, names), full_prec=False) + "".join(notes)

    def latex(self) -> str:
        import sympy
        from sympy.core.alphabets import greeks

        short = re.compile(rf"([A-Za-z]|(?i:{'|'.join(set(greeks) - {'pi'})}))(\d*|_[A-Za-z0-9]+)")
        words = {
            sympy.Symbol(name): rf"\text{{{_printable(name).translate(_LATEX_ESCAPES)}}}"
            for name in self.columns
            if not short.fullmatch(name)
        }
        return sympy.latex(self.expression, symbol_names=words, mul_symbol=r"\,", ln_notation=True)

    def python(self) -> str:
        """The source of a function of numbers or NumPy arrays, one for each column that it uses."""
        from sympy.printing.numpy import NumPyPrinter

        names: list[str] = []
        for name in self.names:
            word = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
            word = "".join(sign for sign in word if f"_{sign}".isidentifier())
            word = word if word.isidentifier() else f"x{word}"
            while keyword.iskeyword(word) or word in ("numpy", *names):
                word += "_"
            names.append(word)
        printer = NumPyPrinter()
        body = printer.doprint(_to_sympy(self.tree, names))
        arguments = ", ".join(names[position] for position in columns(self.tree))
        lines = ["import numpy", "", ""] if printer.module_imports or self._used_fills else []
        lines.append(f"def formula({arguments}):")
        for position, fill in self._used_fills:
            name = names[position]
            lines.append(f"    {name} = numpy.where(numpy.isnan({name}), {fill!r}, {name})")
        return "\n".join([*lines, f"    return {body}"])

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


def _printable(name: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in name)


def _to_sympy(tree: Tree, names: Sequence[str]) -> "sympy.Expr":
    import sympy

    def operator(name: str, operands: list[Any]) -> Any:
        return getattr(sympy, name if name in FUNCTIONS else name.capitalize())(*operands)

    return fold(
        tree,
        number=lambda value: sympy.Float(repr(value)),
        column=lambda position: sympy.Symbol(names[position]),
        operator=operator,
        exact=lambda node: sympy.pi if node == ["pi"] else sympy.Rational(*node[1:]),
    )
