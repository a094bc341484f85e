"""The two routes from the user's `X` to the rows that the perceptron's kernels read.

Numbers without gaps, dense or sparse, are read where they lie. Anything else is encoded as for
every other family, with hashed free text after the encoded features.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from msgspec.structs import replace
from scipy import sparse

from feedfwd.solvers.perceptron_examples import Inputs
from feedfwd.tables.columns import Category, FreeText, Number, describe_column
from feedfwd.tables.encoding import MAX_LEVELS, Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.frames import (
    Table,
    as_table,
    check_feature_count,
    check_shape,
    column_names,
    spelling_of,
    unique_names,
)
from feedfwd.tables.hashing import BUCKETS, WordCounts, hash_text

_OWNER = "PerceptronClassifier"
# Scores are sums of products of two inputs, which must not overflow.
_LARGEST = 1e100
# With more one-hot features than this, rows are held as a sparse matrix.
_DENSE_INDICATORS = 64


def as_data(X: Any) -> Any:
    """A CSR matrix for any sparse `X`, else a table."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X
    if not sparse.issparse(X) or X.dtype.kind == "c":
        return as_table(X)
    check_shape(X.shape)
    matrix = X.tocsr()
    # SciPy does not check these, and the kernels would write outside the weights.
    unsigned = matrix.indices.view(f"u{matrix.indices.itemsize}")
    if len(unsigned) and unsigned.max() >= matrix.shape[1]:
        raise ValueError(
            f"a sparse X must have column indices from 0 to {matrix.shape[1] - 1}, "
            f"got {matrix.indices[unsigned.argmax()]}"
        )
    return matrix


def as_numbers(data: Any) -> Inputs | None:
    """`data` as kernels read it, copied only if it must be; None unless it holds only numbers."""
    if isinstance(data, pd.DataFrame):
        if any(dtype.kind not in "biuf" for dtype in data.dtypes):
            return None
        narrow = all(dtype == np.float32 for dtype in data.dtypes)
        data = data.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan)
    dtype = np.float32 if data.dtype.itemsize < 4 or data.dtype == np.float32 else np.float64
    if isinstance(data, np.ndarray):
        return np.ascontiguousarray(data, dtype)
    return data.astype(dtype, copy=False)


@dataclass
class NumberColumns:
    """Columns that have only held numbers, without the cost of a record for each.

    Attributes:
        ranges: The lows, highs and sums of the `count` dense rows so far; None without any.
    """

    n_columns: int
    names: list[str] | None = None
    spelling: dict[str, Any] = field(default_factory=dict)
    ranges: np.ndarray | None = None
    count: int = 0

    hashed = ()

    def to_plain(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def n_features(self) -> int:
        return self.n_columns

    @property
    def n_continuous(self) -> int:
        return self.n_columns

    def numbers(self, data: Any) -> Inputs | None:
        """`data` if it has just these columns and only numbers, which may not be finite."""
        named = self.names and isinstance(data, pd.DataFrame)
        if named and column_names(data) not in (self.names, None):
            return None
        check_feature_count(data, self.n_columns, _OWNER)
        return as_numbers(data)

    def admit(self, data: Any) -> Inputs | None:
        """Rows to learn from, now counted in; or None if they need the other route."""
        inputs = self.numbers(data)
        if inputs is None:
            return None
        if not isinstance(inputs, np.ndarray):
            return checked(inputs)
        from feedfwd._kernels import perceptron_ranges as kernels

        ranges = kernels.column_ranges(inputs)
        if not kernels.within(ranges, _LARGEST):
            return None
        if self.ranges is not None:
            kernels.merge_ranges(ranges, self.ranges)
        self.ranges, self.count = ranges, self.count + len(inputs)
        return inputs

    def read(self, data: Any) -> Inputs:
        inputs = self.numbers(data)
        if inputs is None or (isinstance(inputs, np.ndarray) and not _is_moderate(inputs)):
            return self.described().read(data)
        return inputs if isinstance(inputs, np.ndarray) else checked(inputs)

    def described(self) -> "TableColumns":
        """The same columns with a record each. A gap is the dense rows' mean, or else zero."""
        names = self.names or [f"x{position}" for position in range(self.n_columns)]
        ranges = np.zeros((3, self.n_columns)) if self.ranges is None else self.ranges
        template = Number.describe("", np.zeros(1), "none")
        columns = []
        for name, (low, high, total) in zip(names, ranges.T.tolist(), strict=True):
            fill = min(max(total / max(self.count, 1), low), high)
            measures = {"fill": fill, "low": low, "high": high, "count": self.count}
            columns.append(replace(template, name=name, **measures))
        named = self.names is not None
        return TableColumns(Encoding(columns=tuple(columns), named=named, spelling=self.spelling))


@dataclass
class TableColumns:
    """Columns of any kind. Their features are those of `encoding`, then any hashed text."""

    encoding: Encoding
    words: WordCounts | None = None

    def to_plain(self) -> dict[str, Any]:
        return {"encoding": self.encoding, "words": self.words and self.words.to_plain()}

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.encoding.columns, torch.float64)

    @cached_property
    def hashed(self) -> tuple[str, ...]:
        return tuple(c.name for c in self.encoding.columns if isinstance(c, FreeText))

    @property
    def names(self) -> list[str] | None:
        return self.encoding.names if self.encoding.named else None

    @property
    def n_columns(self) -> int:
        return len(self.encoding.columns)

    @property
    def n_features(self) -> int:
        return len(self.encoding.features) + (BUCKETS if self.hashed else 0)

    @property
    def n_continuous(self) -> int:
        return len(self.encoding.continuous)

    def described(self) -> Self:
        return self

    def read(self, data: Any, *, training: bool = False) -> Inputs:
        """The features of `data`. Rows for `training` are first added to the counts of words."""
        table = self._select(data)
        rows = torch.from_numpy(self.encoding.read(table))
        if not self.hashed and len(self.encoding.indicators) <= _DENSE_INDICATORS:
            return checked(np.ascontiguousarray(self.encoder(rows).numpy()))
        blocks = [self.encoder.sparse(rows)] if self.encoding.features else []
        if self.hashed:
            pairs = self.encoding.pairs(table)
            present = hash_text([cells for c, cells in pairs if isinstance(c, FreeText)])
            words = self.words or WordCounts()
            if training:
                self.words = words = words.after(present)
            blocks.append(words.weigh(present))
        return checked(blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr"))

    def extended(self, data: Any, n_rows: int) -> Self:
        """A copy of these columns after more of a stream, which then has had `n_rows`."""
        encoding = self.encoding.extended(self._select(data), rescale=False)
        columns = list(encoding.columns)
        for position, (old, new) in enumerate(zip(self.encoding.columns, columns, strict=True)):
            # The first rows may have been too few to tell sentences from labels.
            if isinstance(new, Category) and new != old and len(new.levels) > n_rows / 2:
                kind = describe_column(new.name, pd.Series(new.levels), "none", MAX_LEVELS)
                columns[position] = kind if isinstance(kind, FreeText) else new
        if tuple(columns) == self.encoding.columns:
            return copy.copy(self)
        return type(self)(replace(encoding, columns=tuple(columns)), self.words)

    def places_of(self, earlier: "TableColumns") -> np.ndarray | None:
        """Where each earlier feature now stands, or -1; None if nothing has moved."""
        now, before = self.encoding, earlier.encoding
        if now.indicators == before.indicators and self.n_features == earlier.n_features:
            return None
        places = {feature: self.n_continuous + i for i, feature in enumerate(now.indicators)}
        named = [*range(self.n_continuous), *(places.get(f, -1) for f in before.indicators)]
        hashed = len(now.features) + np.arange(earlier.n_features - len(named))
        return np.concatenate([np.array(named, dtype=np.int64), hashed])

    def _select(self, data: Any) -> Table:
        return self.encoding.select(as_table(data), owner=_OWNER)


Columns = NumberColumns | TableColumns


def columns_from_plain(plain: dict[str, Any]) -> Columns:
    if "encoding" in plain:
        words = plain["words"] and WordCounts.from_plain(plain["words"])
        return TableColumns(plain["encoding"], words)
    columns = NumberColumns(**plain)
    if columns.ranges is not None and columns.ranges.shape != (3, columns.n_columns):
        raise ValueError("there must be a range for each column")  # kernels check no bounds
    return columns


def first_rows(data: Any) -> tuple[Columns, Inputs]:
    """The columns of the first rows to learn from, and those rows."""
    numbers = _number_columns(data)
    if (inputs := numbers.admit(data)) is not None:
        return numbers, inputs
    columns = _table_columns([data])
    return columns, columns.read(data, training=True)


def columns_of_parts(tables: Sequence[Table]) -> Columns:
    """The columns that `first_rows` would give for all of `tables` together."""
    numbers = _number_columns(tables[0])
    if all(numbers.admit(table) is not None for table in tables):
        return numbers
    columns = _table_columns(tables)
    for table in tables if columns.hashed else ():
        columns.read(table, training=True)
    return columns


def _number_columns(data: Any) -> NumberColumns:
    if isinstance(data, pd.DataFrame) and column_names(data):
        return NumberColumns(data.shape[1], unique_names(data), spelling_of(data))
    return NumberColumns(data.shape[1])


def _table_columns(tables: Sequence[Table]) -> TableColumns:
    columns = TableColumns(Encoding.fit_parts(tables, "none"))
    if columns.n_features == 0:
        raise ValueError(
            f"{_OWNER} needs a column of numbers, dates, categories or free text, but "
            f"{columns.encoding.names} hold only identifiers"
        )
    return columns


def checked(inputs: Inputs) -> Inputs:
    """`inputs`, unless a value is not a number of a size that the rule can multiply."""
    values = inputs if isinstance(inputs, np.ndarray) else inputs.data
    if _is_moderate(values):
        return inputs
    position = int((np.abs(values) < np.float64(_LARGEST)).argmin())
    if isinstance(inputs, np.ndarray):
        row = position // inputs.shape[1]
    else:
        row = int(np.searchsorted(inputs.indptr, position, side="right")) - 1
    raise ValueError(
        f"X must hold numbers between {-_LARGEST} and {_LARGEST}, with no NaN if it is sparse, "
        f"but row {row} has {values.flat[position]}"
    )


def _is_moderate(values: np.ndarray) -> bool:
    if float(np.vdot(values, values)) < _LARGEST**2:  # the quickest pass, but it may overflow
        return True
    return float(values.min()) > -_LARGEST and float(values.max()) < _LARGEST
