"""Where the table stands among the first rows of a file: its titles, header and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa

from feedfwd.tables.frames import fold
from feedfwd.tables.reading._arrays import matches
from feedfwd.tables.reading._batch import check_width
from feedfwd.tables.reading._numbers import GAP, INFINITY
from feedfwd.tables.reading._options import Options

HEAD_ROWS = 300

# Looser than the parsers: anything made of digits, as opposed to a name.
VALUE = (
    r"[-+(<>\x{2212}\p{Sc} ]*[.,]?\d[-+\d.,:/'\pZ\p{Sc}%)eETZ\x{5e74}\x{6708}\x{65e5}]*"
    rf"(?: [^\d ]{{1,3}})?|(?i:true|false)|\d\d?[- ][A-Za-z]{{3}}[- ]\d\d.*|{INFINITY}"
)
_RULE = re.compile(r"[-=:+]{3,}")
_COMMENT = re.compile(r"#+ |##|% |```|sep=|@(relation|attribute|data)", re.IGNORECASE)
_UNIT = re.compile(r"|[-/1%]|[(\[].*[)\]]")


@dataclass(frozen=True)
class Layout:
    """The shape of a table.

    Attributes:
        names: One for each position; "" where the file gives none.
        first_row: The row at which the data start.
        required: How many cells a row must have.
        headings: The cells of the header and the units row, which may come again further down.
        valued: The positions that hold numbers or dates.
        above: Each row above the data that is left out, with the reason.
    """

    names: list[str]
    first_row: int
    required: int
    headings: list[list[str]] = field(default_factory=list)
    valued: Collection[int] = ()
    above: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Row:
    """A row that is not empty, with the positions of its cells of each sort."""

    number: int
    cells: list[str]
    filled: set[int]
    values: set[int]
    words: set[int]


def find_layout(head: Sequence[Sequence[str]], options: Options, wanted: Collection[str]) -> Layout:
    """The layout of a file that starts with `head`. A row with the `wanted` names is its header."""
    check_width(max(map(len, head), default=0))
    rows = _describe(head)
    if not rows:
        raise ValueError("the file is empty")
    body = _Body(rows)
    if options.header is not None:
        header = next((row for row in rows if row.number == options.header), None)
        if options.header and not header:
            raise ValueError(f"--header must give a row that has names, got {options.header}")
    else:
        header = _named_header(rows, wanted) or body.header()
    below = [row for row in rows if row.number > (header.number if header else 0)]
    units = list(takewhile(body.is_units, below[:-1][:2])) if header else []
    if options.first_row:
        first_row, units = options.first_row, []
    else:
        first_row = [header, *units][-1].number + 1 if header else body.first_data_row()
    above = {
        row.number: _reason(row, header, units)
        for row in rows
        if row.number < first_row and row is not header
    }
    if header is None:
        return Layout([""] * body.width, first_row, body.reach, [], body.valued, above)
    names = body.names(header)
    required = max((i + 1 for i, name in enumerate(names) if name), default=1)
    headings = [row.cells for row in (header, *units)]
    return Layout(names, first_row, required, headings, body.valued, above)


def _describe(head: Sequence[Sequence[str]]) -> list[_Row]:
    records = [[cell.strip() for cell in record] for record in head]
    flat = pa.array([cell for record in records for cell in record], pa.string())
    ends = np.cumsum([len(record) for record in records], dtype=int)
    is_value, is_gap = matches(flat, VALUE), matches(flat, GAP)
    rows = []
    for number, (cells, end) in enumerate(zip(records, ends, strict=True), 1):
        if filled := {i for i, cell in enumerate(cells) if cell}:
            span = slice(end - len(cells), end)
            values = set(np.flatnonzero(is_value[span]).tolist())
            words = set(np.flatnonzero(~is_value[span] & ~is_gap[span]).tolist())
            rows.append(_Row(number, cells, filled, values, words))
    return rows


def _named_header(rows: list[_Row], wanted: Collection[str]) -> _Row | None:
    names = {fold(name) for name in wanted if not name.isdecimal()}
    for row in rows if len(names) > 1 else ():
        if names <= {fold(cell) for cell in row.cells}:
            return row
    return None


def _reason(row: _Row, header: _Row | None, units: list[_Row]) -> str:
    if row in units:
        return "units (--first-row overrides)"
    if header and row.number > header.number:
        return "before --first-row"
    return "above the table (--header overrides)"


class _Body:
    """What the lower rows of the head say a row of data is like."""

    def __init__(self, rows: list[_Row]) -> None:
        self.rows = rows
        lengths = Counter(len(row.cells) for row in rows if not _is_comment(row) or rows[-1] is row)
        # The length that accounts for most cells, unless it is seen only once.
        self.width = max(lengths, key=lambda n: (n > 1, lengths[n] > 1 and n * lengths[n]))
        regular = [row for row in rows if len(row.cells) == self.width]
        self.sample = regular[len(regular) // 2 :]
        self.used = set().union(*(row.filled for row in self.sample))
        self.reach = max(self.used) + 1
        values = Counter(i for row in self.sample for i in row.values)
        words = Counter(i for row in self.sample for i in row.words)
        self.valued = {i for i, count in values.items() if count >= words[i]}

    def header(self) -> _Row | None:
        start = self._top()
        top = self.rows[start]
        if self._recurs(top):
            return None
        if labels := list(takewhile(self._is_label, self.rows[start : start + 3])):
            # Group names above the header, and units below it, repeat or have blanks.
            fitting = [row for row in labels if max(row.filled) < self.width] or labels
            return max(fitting, key=lambda row: len(set(row.cells) - {""}))
        previous = self.rows[start - 1] if start else None
        if previous and not self.valued and len(previous.filled) == self.width > 1:
            return previous  # no comment after all: "# rooms,type"
        if self._names_columns(top, self.rows[start + 1 :]):
            return top
        if previous and self._is_label(previous) and len(previous.filled) >= max(2, self.reach - 1):
            return previous  # a comment, or a header that is one cell short
        return None

    def first_data_row(self) -> int:
        """Where a table without a header starts: its first rows may be mostly gaps."""
        start = self._top()
        while start and len((row := self.rows[start - 1]).cells) == self.width:
            if _is_comment(row) or not row.values & self.valued or row.words & self.valued:
                break
            start -= 1
        return self.rows[start].number

    def names(self, header: _Row) -> list[str]:
        names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in header.cells]
        if names[0] == "#" and len(names) > self.width:  # numpy's "# x y z"
            del names[0]
        names[0] = names[0].removeprefix("# ") if self._is_numpy_header(header) else names[0]
        firsts = [row.cells[0] for row in self.sample]
        if len(names) == self.reach - 1 and _count_up(firsts, step=1):  # R's row names
            names.insert(0, "")
        return names

    def is_units(self, row: _Row) -> bool:
        if all(_RULE.fullmatch(row.cells[i]) for i in row.filled):
            return True
        if (
            not self._is_label(row)
            or max(row.filled) >= self.width
            or len(row.cells) < min(2, self.width)
        ):
            return False
        plain = all(_UNIT.fullmatch(row.cells[i]) for i in row.filled - self.valued)
        words = row.words & self.valued
        if any(re.match(r"[<>]|.*\d\.\d", row.cells[i]) for i in words):
            return False
        if plain:
            return len(self.used) > 1 or all(_UNIT.fullmatch(row.cells[i]) for i in words)
        return 2 * len(words) > len(self.valued) > 1

    def _top(self) -> int:
        """The place of the first row that is as wide as the table."""
        wide = [i for i, row in enumerate(self.rows) if self._is_wide(row)] or [0]
        # Above a narrow table, details such as "Site,Lyon" are as wide; an empty row ends them.
        for i in wide[1:20] if len(self.used) <= 3 else ():
            row, before = self.rows[i], self.rows[:i]
            if row.number > before[-1].number + 1 and row.filled >= self.used:
                are_details = all(len(r.filled) <= 2 and r.cells != row.cells for r in before)
                if are_details and self._is_label(row) and row is not self.rows[-1]:
                    return i
        return wide[0]

    def _is_wide(self, row: _Row) -> bool:
        if len(row.cells) < self.reach or (_is_comment(row) and row is not self.rows[-1]):
            return False
        return 2 * len(row.filled | {min(self.used)}) > len(self.used)

    def _is_label(self, row: _Row) -> bool:
        """Whether `row` has words, and nothing else, where the data have numbers."""
        return bool(row.words & self.valued) and not row.values & self.valued

    def _is_numpy_header(self, row: _Row) -> bool:
        return self.valued >= self.used and not row.cells[0].startswith("# of ")

    def _recurs(self, row: _Row) -> bool:
        """Whether most of the words of `row` are categories, which other rows have too."""
        recurring = {i for other in self._unlike(row) for i in _same(row, other)}
        return 2 * len(recurring) > len(row.filled)

    def _unlike(self, row: _Row) -> list[_Row]:
        """The rows below `row`, but for repeats of it and other headers."""
        below = (other for other in self.rows if other.number > row.number)
        return [other for other in below if other.cells != row.cells and not self._is_label(other)]

    def _names_columns(self, row: _Row, below: list[_Row]) -> bool:
        """Whether a first row is a header, though it is not plainly words above numbers."""
        if not row.values & self.valued:
            return not (self.valued and any(_same(row, other) for other in self._unlike(row)))
        if row.words & self.valued:  # id,2019,2020
            return len(set(row.cells)) >= len(row.filled)
        # Years or wavelengths; or 0,1,2 above anything but small whole numbers.
        names = [row.cells[i] for i in sorted(row.values)]
        if len(names) < 2 or not below or not _count_up(names):
            return False
        if _count_up([below[0].cells[i] for i in sorted(below[0].values)]):
            return False
        if names[:2] == ["0", "1"]:
            return len(names) > 4 or not all(map(str.isdecimal, below[0].cells))
        return int(names[0]) >= 200 and (len(names) > 2 or _count_up(names, step=1))


def _is_comment(row: _Row) -> bool:
    return bool(_COMMENT.match(row.cells[0])) or row.cells == ["#"]


def _same(row: _Row, other: _Row) -> set[int]:
    return {i for i in row.words & other.words if row.cells[i] == other.cells[i]}


def _count_up(texts: list[str], step: int | None = None) -> bool:
    """Whether `texts` are whole numbers that rise in even steps."""
    if not all(map(str.isdecimal, texts)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(texts)}
    return len(steps) == 1 and min(steps) > 0 and step in (None, *steps)
