"""Rows of a float64 family, for its fits by gradient descent."""

from feedfwd.solvers import Rows


def in_float32(rows: Rows) -> Rows:
    """`rows` in float32, which is all that gradient descent can use."""
    targets = rows.targets if rows.has_classes else rows.targets.float()
    weights = None if rows.weights is None else rows.weights.float()
    return Rows(rows.inputs.float(), targets, weights)
