"""The plan for a file: its layout and a parser for each column, to apply to any batch of rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import starmap
from typing import TypeVar

import pyarrow as pa

from feedfwd.tables.frames import listed
from feedfwd.tables.reading._arrays import Cells, is_text
from feedfwd.tables.reading._batch import Batch
from feedfwd.tables.reading._choice import Field, choose_parsers
from feedfwd.tables.reading._dates import TIMESTAMP
from feedfwd.tables.reading._fields import column_names, select_fields, verbatim_positions
from feedfwd.tables.reading._layout import Layout
from feedfwd.tables.reading._options import Options, Percent
from feedfwd.tables.reading._parsers import BadCell, DateParser, NumberParser, Parser
from feedfwd.tables.reading._plain import Kind, plain_values
from feedfwd.tables.reading._request import Request
from feedfwd.tables.reading._sifting import LeftOut
from feedfwd.tables.reading._source import Source
from feedfwd.tables.reading._spelling import ColumnSpelling, Spelling
from feedfwd.tables.reading._survey import FEW

_Item = TypeVar("_Item")

# Starting threads costs more than it saves on fewer cells of text.
_THREADED_CELLS = 200_000


@dataclass(frozen=True)
class Plan:
    """Everything that was decided about a file.

    Attributes:
        names: The name of every position, read or not.
        columns: The columns to read, each with its parser.
        verbatim: The positions whose text is also wanted as it is.
        notes: What the user should hear: each guess, and each row or column left out.
    """

    source: Source
    layout: Layout
    n_rows: int
    names: list[str]
    columns: list[tuple[Field, Parser]]
    verbatim: list[int]
    notes: list[str]

    def batches(self) -> Iterator[Batch]:
        """The file's rows of data, read again, with plain numbers and dates already converted."""
        plain: dict[int, Kind] = {
            field.position: parser.kind
            for field, parser in self.columns
            if field.position not in self.verbatim
            and (parser.takes(pa.float64()) or parser.takes(TIMESTAMP))
        }

        def converted(position: int, cells: pa.ChunkedArray) -> pa.ChunkedArray:
            if position not in plain or not is_text(cells):
                return cells
            typed = plain_values(cells, plain[position])
            return cells if typed is None else typed

        for batch in self.source.batches(self.layout, LeftOut(), plain):
            yield replace(batch, columns=list(starmap(converted, enumerate(batch.columns))))

    def apply(self, batch: Batch) -> pa.Table:
        def parse(column: tuple[Field, Parser]) -> Cells:
            field, parser = column
            try:
                return parser(batch.columns[field.position])
            except BadCell as bad:
                raise ValueError(self._complaint(bad, batch, field)) from None

        values = _map(parse, self.columns, batch)
        return pa.table(values, names=[field.name for field, _ in self.columns])

    def _complaint(self, bad: BadCell, batch: Batch, field: Field) -> str:
        text = bad.text if len(bad.text) <= 40 else f"{bad.text[:37]}..."
        row = batch.rows[bad.position]
        ways = [f"--missing {text!r} to read it as a gap"]
        if field.known is None:
            ways.append(f"--categorical {field.name!r} to read the column as text")
        if row == self.layout.first_row and not any(self.layout.names):
            ways.append(f"--header {row} if the row has names")
        requirement = f"row {row}, column {field.name!r} must be {bad.expected}"
        return f"{requirement}, got {text!r}; give {', or '.join(ways)}"

    def carry(self, batch: Batch) -> pa.Table:
        texts = [batch.columns[position].cast(pa.string()) for position in self.verbatim]
        return pa.table(texts, names=[self.names[position] for position in self.verbatim])

    def can_use(self, batch: Batch) -> bool:
        """Whether a batch that the survey converted early still has the text that is needed."""
        for field, parser in self.columns:
            cells = batch.columns[field.position]
            if field.survey.had_text and not (is_text(cells) or parser.takes(cells.type)):
                return False
        return True

    def spelling(self) -> Spelling:
        columns = {field.name: _spelling(field, parser) for field, parser in self.columns}
        return Spelling(
            names=tuple(self.names[: self.layout.required]),
            has_header=any(self.layout.names),
            delimiter=self.source.delimiter,
            missing=tuple(
                sorted({text for field, _ in self.columns for text in field.survey.missing})
            ),
            columns={
                name: column for name, column in columns.items() if column != ColumnSpelling()
            },
        )


def make_plan(
    source: Source,
    options: Options,
    request: Request,
    keep: Callable[[Batch], object] = lambda batch: None,
) -> Plan:
    """Go through `source` once, in bounded memory, and decide how to read it.

    Each batch is handed to `keep`, with plain numbers and dates already converted, so that a
    caller with room for them need not read the file again.
    """
    layout = source.layout(request.names)
    names = column_names(layout, request)
    fields = select_fields(names, options, request)
    verbatim = verbatim_positions(names, layout, request)
    left_out, rows = LeftOut(), 0
    convertible = {f.position: f.survey.expected for f in fields if f.position not in verbatim}
    for batch in source.batches(layout, left_out, convertible):
        rows += len(batch)
        keep(_survey(batch, fields, verbatim))
    if not rows:
        raise ValueError("there are no rows of data below the header")

    reasons = {field.name: _why_left_out(field, layout, request) for field in fields}
    chosen = {field.position for field in fields}
    unread = [name for i, name in enumerate(names[: layout.required]) if i not in chosen]
    why_unread = "not used by the model" if request.model else "not asked for"
    fields = [field for field in fields if not reasons[field.name]]
    if not fields:
        raise ValueError("there is no column left to read")
    parsers = choose_parsers(fields, source, options, request.spelling)

    notes = _header_notes(layout, names, options)
    notes += left_out.notes()
    notes += _grouped("left out {}: {}", [*reasons.items(), *((n, why_unread) for n in unread)])
    notes += _grouped("{}: {}", ((field.name, note) for field in fields for note in field.notes))
    columns = list(zip(fields, parsers, strict=True))
    return Plan(source, layout, rows, names, columns, verbatim, notes)


def _survey(batch: Batch, fields: Sequence[Field], verbatim: Sequence[int]) -> Batch:
    def add(field: Field) -> Cells:
        return field.survey.add(batch.columns[field.position], batch.rows)

    kept = dict(zip((f.position for f in fields), _map(add, fields, batch), strict=True))
    kept |= {position: batch.columns[position] for position in verbatim}
    unread = pa.chunked_array([pa.nulls(len(batch))])
    return replace(batch, columns=[kept.get(i, unread) for i in range(len(batch.columns))])


def _map(function: Callable[[_Item], Cells], columns: Sequence[_Item], batch: Batch) -> list[Cells]:
    texts = sum(map(is_text, batch.columns))
    if pa.cpu_count() == 1 or len(batch) * texts < _THREADED_CELLS:
        return [function(column) for column in columns]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, columns))


def _header_notes(layout: Layout, names: list[str], options: Options) -> list[str]:
    if names[0] != (layout.names[0] or "1"):
        return ["columns taken in the order of the model's training table"]
    if not any(layout.names):
        return ["no header, so columns go by number (--header overrides)"]
    if options.header is None and layout.headings and any(map(str.isdecimal, layout.names)):
        return ["the numbers in the first row are taken for names (--header overrides)"]
    return []


def _why_left_out(field: Field, layout: Layout, request: Request) -> str:
    survey = field.survey
    if layout.names[field.position] or field.declared or field.name in request.names:
        return ""
    if not survey.forms and (any(layout.names) or field.position >= layout.required):
        return "empty and without a name"
    is_whole = survey.count("number") == survey.rows and "." not in survey.fractional
    is_at_an_end = field.position in (0, len(layout.names) - 1)
    if (
        is_whole
        and is_at_an_end
        and any(layout.names)
        and len(survey.numbers) >= min(survey.rows, FEW)
    ):
        return "row numbers without a name (--numeric overrides)"
    return ""


def _grouped(template: str, remarks: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each remark, with the columns that it is about."""
    columns = defaultdict(list)
    for name, remark in remarks:
        if remark:
            columns[remark].append(name)
    return [template.format(_columns(names), remark) for remark, names in columns.items()]


def _columns(names: Sequence[str]) -> str:
    return f"{'columns' if len(names) > 1 else 'column'} {listed(names, 15)}"


def _spelling(field: Field, parser: Parser) -> ColumnSpelling:
    if isinstance(parser, DateParser):
        return ColumnSpelling(date_order=parser.order, lenient=parser.lenient)
    if not isinstance(parser, NumberParser):
        return ColumnSpelling()
    has_marks = parser.decimal == "," or "either" in field.survey.styles("number")
    percent: Percent = "fraction" if parser.fraction else "points"
    return ColumnSpelling(
        decimal=parser.decimal if has_marks else None,
        counts_thousands=parser.whole and field.survey.extents[parser.decimal].high >= 1000,
        unit="" if parser.unit == "%" else parser.unit,
        percent=percent if parser.unit == "%" else None,
        markers=tuple(sorted(parser.markers)),
        lenient=parser.lenient,
    )
