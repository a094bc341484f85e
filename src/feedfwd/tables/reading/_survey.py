"""What one column's cells look like, added up batch by batch."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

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
from feedfwd.tables.reading._dates import Dates
from feedfwd.tables.reading._markers import Extent
from feedfwd.tables.reading._numbers import GAP, INFINITY, Numerals, as_floats
from feedfwd.tables.reading._plain import Kind, plain_values

TRUTH = "(?i:true|false)"
FEW = 12
"""Up to this many different numbers or words may be the levels of a category."""
MAX_LABELS = 10_000
"""A column with more different texts holds identifiers, whose spelling is left alone."""


class Form(NamedTuple):
    """One way in which cells are written.

    Attributes:
        kind: What they are. "empty" stands for a word such as NA.
        style: The decimal mark or date order that they prove; "either" if they read differently
            under two; "" if they read the same under all.
        unit: The sign or word beside a number.
    """

    kind: Kind
    style: str = ""
    unit: str = ""


@dataclass
class Survey:
    """The evidence about one column. Its size does not grow with the number of rows.

    Attributes:
        missing: Texts that the user declared to be gaps.
        expected: The kind that the column is known to have, if any.
        forms: How many cells have each form.
        examples: The first row and text of each form that could be read in two ways.
        extents: The reach of the numbers, under each decimal mark.
        numbers: Different numbers, until there are more than `FEW`; `words` likewise.
        labels: How often each text stands, or None once there are too many.
        fractional: The decimal marks under which some number is not written as a whole one.
        had_text: Whether any cells came as text, and not already as numbers or dates.
    """

    missing: frozenset[str] = frozenset()
    expected: Kind | None = None
    rows: int = 0
    forms: Counter[Form] = field(default_factory=Counter)
    examples: dict[Form, tuple[int, str]] = field(default_factory=dict)
    extents: dict[str, Extent] = field(default_factory=lambda: {".": Extent(), ",": Extent()})
    numbers: set[float] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    labels: Counter[str] | None = field(default_factory=Counter)
    fractional: set[str] = field(default_factory=set)
    had_text: bool = False

    def add(self, cells: pa.ChunkedArray, rows: np.ndarray) -> Cells:
        """Take in more cells. Returns them in a smaller form, which spares a parser some work."""
        self.rows += len(cells)
        if not is_text(cells):
            self._add_typed(cells)
            return cells
        self.had_text = True
        if (typed := plain_values(cells, self.expected)) is not None:
            self._tally(Form("empty"), typed.null_count - cells.null_count)
            self._add_typed(typed)
            return typed
        self._add_texts(texts := encoded(cells), rows)
        return texts

    def count(self, kind: Kind) -> int:
        return sum(n for form, n in self.forms.items() if form.kind == kind)

    def styles(self, kind: Kind) -> Counter[str]:
        styles: Counter[str] = Counter()
        for form, n in self.forms.items():
            if form.kind == kind and form.style:
                styles[form.style] += n
        return styles

    def _add_typed(self, cells: pa.ChunkedArray) -> None:
        if pa.types.is_timestamp(cells.type) or pa.types.is_boolean(cells.type):
            form = Form("boolean" if pa.types.is_boolean(cells.type) else "date")
        else:
            whole = pa.types.is_integer(cells.type)
            form, values = Form("number", "" if whole else "."), to_numpy(cells)
            extent = Extent.of(values)
            for decimal in ".," if whole else ".":
                self.extents[decimal] += extent
            self.fractional |= set() if whole else {".", ","}
            self._add_levels(values)
        self._tally(form, len(cells) - cells.null_count)

    def _tally(self, form: Form, count: int) -> None:
        if count:
            self.forms[form] += count

    def _add_levels(self, values: np.ndarray) -> None:
        for part in values[:256], values:  # most columns settle it in their first rows
            if len(self.numbers) <= FEW:
                different = np.unique(part)
                self.numbers.update(different[~np.isnan(different)][: FEW + 1].tolist())

    def _add_texts(self, cells: pa.DictionaryArray, rows: np.ndarray) -> None:
        texts, places = (
            pc.utf8_trim_whitespace(cells.dictionary),
            to_numpy(cells.indices.drop_null()),
        )
        counts = np.bincount(places, minlength=len(texts))
        left = ~is_in(texts, self.missing | {""})
        self._add_labels(texts.filter(left), counts[left])
        if self.expected == "text":
            return

        def claim(form: Form, which: np.ndarray) -> None:
            if (which := which & left).any():
                self.forms[form] += int(counts[which].sum())
                left[which] = False
                if form.style == "either" and form not in self.examples:
                    first = int(which[places].argmax())
                    row = rows[to_numpy(cells.is_valid())][first]
                    self.examples[form] = int(row), texts[places[first]].as_py()

        if self.expected != "date":
            for form, which in self._number_forms(without(texts, ~left), places):
                claim(form, which)
        if left.any():
            rest = without(texts, ~left)
            claim(Form("empty"), matches(rest, f"{GAP}|{INFINITY}"))
            claim(Form("boolean"), matches(rest, TRUTH))
        if left.any():
            for form, which in _date_forms(Dates.of(rest, compact=self.expected == "date")):
                claim(form, which)
        if len(self.words) <= FEW:
            self.words.update(texts.filter(left)[: FEW + 1].to_pylist())
        claim(Form("text"), left)

    def _add_labels(self, texts: pa.Array, counts: np.ndarray) -> None:
        if self.labels is not None and len(texts) <= MAX_LABELS:
            for text, count in zip(texts.to_pylist(), counts.tolist(), strict=True):
                self.labels[text] += count
            if len(self.labels) <= MAX_LABELS:
                return
        self.labels = None

    def _number_forms(self, texts: pa.Array, places: np.ndarray) -> list[tuple[Form, np.ndarray]]:
        numerals = Numerals.of(texts)
        if numerals.digits.null_count == len(texts):
            return []
        values = {}
        for decimal in ".", ",":
            standard = numerals.standard(decimal)
            values[decimal] = as_floats(standard)
            self.extents[decimal] += Extent.of(values[decimal][places])
            if decimal not in self.fractional and matches(standard, r".*[.eE].*").any():
                self.fractional.add(decimal)
        self._add_levels(np.fmin(values["."], values[","]))
        styles = _styles(values, {name: ~np.isnan(read) for name, read in values.items()})
        units = numerals.units.dictionary_encode()
        codes = to_numpy(units.indices)
        return [
            (Form("number", style, unit), which & (codes == code))
            for code, unit in enumerate(units.dictionary[:FEW].to_pylist())
            for style, which in styles.items()
        ]


def _date_forms(dates: Dates) -> list[tuple[Form, np.ndarray]]:
    if np.isnan(dates.fields["year"]).all():
        return []
    values = {"dmy": dates.read("dmy"), "mdy": dates.read("mdy")}
    valid = {order: ~np.isnat(read) for order, read in values.items()}
    valid["mdy"] &= ~(dates.dotted & valid["dmy"])
    styles = _styles(values, valid) | {"ymd": ~np.isnat(dates.read("ymd"))}
    return [(Form("date", style), which) for style, which in styles.items()]


def _styles(values: dict[str, np.ndarray], valid: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Which cells have each `Form.style`, given how they read under two rival styles."""
    one, other = values
    both = valid[one] & valid[other]
    same = values[one] == values[other]
    return {
        "": both & same,
        "either": both & ~same,
        one: valid[one] & ~both,
        other: valid[other] & ~both,
    }
