"""Targets: values to scale, or labels to number."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from msgspec.structs import replace
from sklearn.exceptions import DataConversionWarning
from torch import Tensor, nn

from feedfwd.tables import cells as read
from feedfwd.tables.columns import Number, Record
from feedfwd.tables.frames import as_array, column_names

MAX_CLASSES = 2000
_MOST_NUMBERED_CLASSES = 12


class TargetEncoding(Record, frozen=True, kw_only=True):
    """The targets that a model was fitted on.

    Attributes:
        names: One for each target.
        values: A regressor's centre, scale and range for each target. Empty for a classifier.
        flat: Whether `y` had one axis, as predictions then do.
    """

    names: tuple[str, ...]
    values: tuple[Number, ...] = ()
    flat: bool = True

    @classmethod
    def of_values(cls, targets: pd.DataFrame, *, flat: bool, scaled: bool) -> Self:
        values = tuple(
            Number.describe(str(name), _values(cells), "standard" if scaled else "none")
            for name, cells in targets.items()
        )
        return cls(names=tuple(targets.columns), values=values, flat=flat)

    def scale(self, targets: pd.DataFrame) -> np.ndarray:
        """What the network should output for `targets`: (rows, targets), float64."""
        scaled = [(_values(cells) - v.center) / (v.scale or 1) for v, cells in self._pairs(targets)]
        return np.column_stack(scaled)

    def extended(self, targets: pd.DataFrame, *, rescale: bool) -> Self:
        """This encoding after more rows of a stream."""
        pairs = self._pairs(targets)
        for _, cells in pairs:
            _values(cells)  # refuses a gap
        values = tuple(value.extended(cells, rescale=rescale) for value, cells in pairs)
        return replace(self, values=values)

    def _pairs(self, targets: pd.DataFrame) -> list[tuple[Number, pd.Series]]:
        if targets.shape[1] != len(self.values):
            raise ValueError(f"y must have {len(self.values)} column(s), got {targets.shape[1]}")
        if sorted(targets.columns) == sorted(self.names):
            targets = targets[list(self.names)]
        return [(value, targets.iloc[:, i]) for i, value in enumerate(self.values)]


class Unscale(nn.Module):
    """From a network's outputs to the targets' own units, in float64."""

    center: Tensor
    scale: Tensor

    def __init__(self, values: Sequence[Number]) -> None:
        super().__init__()
        for field in ("center", "scale"):
            numbers = [getattr(value, field) for value in values]
            self.register_buffer(field, torch.tensor(numbers, dtype=torch.float64))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.center, outputs, self.scale)


def as_targets(y: Any) -> tuple[pd.DataFrame, bool]:
    """`y` as named columns whose rows are numbered from zero, and whether it had one axis."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = as_array(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have one value or one row for each row of X, got shape {y.shape}")
    frame = pd.DataFrame(y).reset_index(drop=True)
    default = ["y"] if frame.shape[1] == 1 else [f"y{i}" for i in range(frame.shape[1])]
    return frame.set_axis(column_names(frame) or default, axis=1), y.ndim == 1


def holds_classes(targets: pd.DataFrame, n_rows: int | None = None) -> bool:
    """A guess at the task: text, truth values, or a few whole numbers that repeat are classes.

    `targets` may be only the different ones among `n_rows` rows.
    """
    if any(dtype.kind not in "iufm" for dtype in targets.dtypes):
        return True
    if targets.shape[1] > 1 or targets.dtypes.iloc[0].kind == "m":
        return False
    distinct = targets.iloc[:, 0].dropna().unique()
    is_few = len(distinct) <= max(2, min((n_rows or len(targets)) // 5, _MOST_NUMBERED_CLASSES))
    return is_few and bool((distinct % 1 == 0).all())


def labels_of(targets: pd.DataFrame, *, flat: bool) -> pd.Series:
    """The one column of a classifier's targets, checked to be labels."""
    if targets.shape[1] > 1:
        raise ValueError(
            f"a classifier takes one target, got {targets.shape[1]}; "
            "fit one for each, or use sklearn.multioutput.MultiOutputClassifier"
        )
    if not flat:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    labels = targets.iloc[:, 0]
    read.refuse(labels, labels.isna().to_numpy(), "a label in every row")
    if labels.dtype.kind == "f":
        fractional = (read.numbers(labels) % 1 != 0).any()
        if fractional and labels.nunique() > max(2, min(len(labels) // 4, 50)):
            raise ValueError(
                f"Unknown label type: column {labels.name!r} is continuous, with "
                f"{labels.nunique()} distinct values; use a regressor"
            )
    return labels


def distinct_labels(labels: pd.Series) -> np.ndarray:
    """The classes in order, with their own type."""
    distinct = np.asarray(labels.unique())
    if len(distinct) > MAX_CLASSES:
        raise ValueError(
            f"column {labels.name!r} must hold at most {MAX_CLASSES:,} classes, "
            f"got {len(distinct):,} or more"
        )
    try:
        return np.sort(distinct)
    except TypeError:  # labels of several types
        return distinct[np.argsort([repr(label) for label in distinct])]


def classes_after(labels: pd.Series, earlier: np.ndarray | None, declared: Any) -> np.ndarray:
    """The classes of a stream after these `labels`, with any that were `declared` beforehand."""
    parts = (earlier, None if declared is None else list(declared))
    known = [pd.Series(part) for part in parts if part is not None and len(part)]
    classes = distinct_labels(pd.concat([*known, labels]).rename(labels.name))
    return earlier if earlier is not None and len(earlier) == len(classes) else classes


def check_several_classes(name: object, classes: Sequence[Any] | np.ndarray) -> None:
    if len(classes) < 2:
        only = np.asarray(classes).tolist()[0]
        raise ValueError(f"column {name!r} must hold at least two classes, got one class: {only!r}")


def class_indices(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Each label's position in `classes`."""
    indices = pd.Index(classes).get_indexer(pd.Index(np.asarray(labels)))
    read.refuse(labels, indices < 0, "only the classes that the model has")
    return indices.astype(np.int64, copy=False)


def _values(cells: pd.Series) -> np.ndarray:
    values = read.numbers(cells)
    read.refuse(cells, np.isnan(values), "a value in every row")
    return values
