"""Turning a column's cells into values, once the way to read them is decided.

A parser looks at each cell alone, so that any division of a file into batches gives one result.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedfwd.tables.reading._arrays import (
    Cells,
    encoded,
    is_in,
    is_text,
    matches,
    to_numpy,
    without,
)
from feedfwd.tables.reading._dates import TIMESTAMP, Dates
from feedfwd.tables.reading._numbers import GAP, INFINITY, Numerals, as_floats
from feedfwd.tables.reading._options import DateOrder, Decimal
from feedfwd.tables.reading._plain import Kind
from feedfwd.tables.reading._survey import TRUTH


class BadCell(Exception):
    """The cell at `position` of a batch is not what its column holds."""

    def __init__(self, position: int, expected: str, text: str) -> None:
        self.position, self.expected, self.text = position, expected, text


@dataclass(frozen=True, kw_only=True)
class Parser(ABC):
    """Reads one column.

    Attributes:
        missing: Texts to read as gaps, besides the usual ones.
        lenient: Whether a cell that cannot be read is a gap, rather than an error.
    """

    kind: ClassVar[Kind]
    missing: frozenset[str] = frozenset()
    lenient: bool = False

    def __call__(self, cells: Cells) -> Cells:
        if not is_text(cells) and self.takes(cells.type):
            return self._finish(cells)
        cells = encoded(cells)
        texts, positions = pc.utf8_trim_whitespace(cells.dictionary), cells.indices
        texts = without(texts, is_in(texts, self.missing | {""}))
        values = self._read(texts)
        if values.null_count > texts.null_count and not self.lenient:
            unread = texts.filter(values.is_null())
            bad = to_numpy(values.is_null())
            bad[bad] = to_numpy(unread.is_valid()) & ~matches(unread, GAP)
            if bad.any():
                first = int(bad.argmax())
                position = pc.index(positions, first).as_py()
                raise BadCell(position, self.expected, texts[first].as_py())
        return self._finish(values.take(positions))

    @property
    @abstractmethod
    def expected(self) -> str:
        """What a cell must be, for an error message."""

    @abstractmethod
    def takes(self, type: pa.DataType) -> bool:
        """Whether cells that already have this type need not be read from their text."""

    @abstractmethod
    def _read(self, texts: pa.Array) -> pa.Array:
        """The value of each text, or null."""

    def _finish(self, values: Cells) -> Cells:
        return values


@dataclass(frozen=True, kw_only=True)
class NumberParser(Parser):
    """Reads numbers.

    Attributes:
        unit: The sign or word that may stand beside each.
        fraction: Whether 12% is 0.12, rather than 12.
        whole: Whether to give int64.
        markers: Numbers that stand for gaps.
    """

    kind: ClassVar[Kind] = "number"
    decimal: Decimal = "."
    unit: str = ""
    fraction: bool = False
    whole: bool = False
    markers: frozenset[float] = frozenset()

    @property
    def expected(self) -> str:
        number = f"a number in {self.unit}" if self.unit else "a number"
        return number if self.decimal == "." else f"{number} with a decimal comma"

    def takes(self, type: pa.DataType) -> bool:
        is_float = pa.types.is_floating(type) and self.decimal == "."
        return (is_float or pa.types.is_integer(type)) and not self.fraction

    def _read(self, texts: pa.Array) -> pa.Array:
        numerals = Numerals.of(texts)
        standard = numerals.standard(self.decimal)
        fits = is_in(numerals.units, frozenset({self.unit, ""}))
        if self.fraction:  # beside 12%, a bare 13 might be 13% or 1300%
            bare, numbers = is_in(numerals.units, frozenset({""})), as_floats(standard)
            fits &= ~bare | np.isin(numbers, [0, *self.markers])
            # An exponent keeps 12.3% exactly 0.123, which a division would not.
            shifted = pc.binary_join_element_wise(standard, "e-2", "")
            divided = pa.array(numbers / 100, from_pandas=True).cast(pa.string())
            shifted = pc.if_else(matches(standard, ".*[eE].*"), divided, shifted)
            standard = pc.if_else(bare, standard, shifted)
        standard = without(standard, ~fits)
        if not self.whole and standard.null_count:
            standard = pc.if_else(matches(texts, INFINITY), "inf", standard)
        return standard.cast(pa.int64() if self.whole else pa.float64())

    def _finish(self, values: Cells) -> Cells:
        if self.markers:
            values = without(values, np.isin(as_floats(values), list(self.markers)))
        if self.whole:
            return values
        values = values.cast(pa.float64(), safe=False)
        if (infinite := np.isinf(to_numpy(values))).any():
            position = int(infinite.argmax())
            raise BadCell(position, "a finite number", str(values[position]))
        return values


@dataclass(frozen=True, kw_only=True)
class DateParser(Parser):
    kind = "date"
    order: DateOrder | None = None
    compact: bool = False

    @property
    def expected(self) -> str:
        return f"a date in the order {self.order}" if self.order else "a date"

    def takes(self, type: pa.DataType) -> bool:
        return type == TIMESTAMP and not self.missing

    def _read(self, texts: pa.Array) -> pa.Array:
        dates = Dates.of(texts, compact=self.compact).read(self.order or "dmy")
        return pa.array(dates, TIMESTAMP, from_pandas=True)


@dataclass(frozen=True, kw_only=True)
class BooleanParser(Parser):
    kind = "boolean"
    expected = "true or false"

    def takes(self, type: pa.DataType) -> bool:
        return pa.types.is_boolean(type)

    def _read(self, texts: pa.Array) -> pa.Array:
        return without(pc.equal(pc.utf8_lower(texts), "true"), ~matches(texts, TRUTH))


@dataclass(frozen=True, kw_only=True)
class TextParser(Parser):
    """Trims text, and replaces each key of `respellings` by its value."""

    kind = "text"
    expected = "text"
    respellings: Mapping[str, str] = field(default_factory=dict)

    def takes(self, type: pa.DataType) -> bool:
        return False

    def _read(self, texts: pa.Array) -> pa.Array:
        if not self.respellings:
            return texts
        variants = pc.index_in(texts, pa.array(self.respellings.keys()))
        return pc.coalesce(pa.array(self.respellings.values()).take(variants), texts)


@dataclass(frozen=True, kw_only=True)
class EmptyParser(NumberParser):
    """Reads a column that has nothing but gaps."""

    kind = "empty"
