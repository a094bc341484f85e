"""A finished formula as an operator tree over column positions, in JSON's own values.

A node is a list that starts with its kind:

    ["column", position]
    ["fitted", value, standard_error]       the error is None if the data does not determine it
    ["ratio", numerator, denominator]
    ["pi"]
    ["add" | "mul", operand, operand, ...]
    ["pow", base, exponent]
    [function, operand]

No text in it is ever run, and it holds no column's name.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

Tree: TypeAlias = list[Any]
Value = TypeVar("Value")

FUNCTIONS = ("exp", "log", "sin", "cos", "tanh", "sinh", "cosh", "asin", "acos", "atan")


def fold(
    tree: Tree,
    *,
    number: Callable[[float], Value],
    column: Callable[[int], Value],
    operator: Callable[[str, list[Value]], Value],
    exact: Callable[[Tree], Value] | None = None,
) -> Value:
    """Build a value from the leaves up. `exact`, if given, takes the "ratio" and "pi" leaves."""

    def visit(node: Tree) -> Value:
        match node:
            case ["column", int(position)]:
                return column(position)
            case ["fitted", float(value), float() | None]:
                return number(value)
            case ["ratio", int(numerator), int(denominator)] if denominator > 0:
                return exact(node) if exact else number(numerator / denominator)
            case ["pi"]:
                return exact(node) if exact else number(math.pi)
            case ["add" | "mul", _, _, *_] | ["pow", _, _]:
                return operator(node[0], [visit(operand) for operand in node[1:]])
            case [function, operand] if function in FUNCTIONS:
                return operator(function, [visit(operand)])
        raise ValueError(f"a formula's node must be a known operator or leaf, got {node!r}")

    return visit(tree)


def nodes(tree: Tree) -> Iterator[Tree]:
    yield tree
    for operand in tree[1:]:
        if isinstance(operand, list):
            yield from nodes(operand)


def columns(tree: Tree) -> list[int]:
    """The positions that the formula reads, in order."""
    return sorted({node[1] for node in nodes(tree) if node[0] == "column"})


def size(tree: Tree) -> int:
    return sum(1 for _ in nodes(tree))
