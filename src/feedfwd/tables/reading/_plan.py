"""The plan for a file: its layout and a parser for each column, to apply to any batch of rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from feedfwd.tables.reading._arrays import Cells
from feedfwd.tables.reading._batch import Batch, check_size
from feedfwd.tables.reading._choice import Field, choose_parsers
from feedfwd.tables.reading._fields import column_names, select_fields, verbatim_positions
from feedfwd.tables.reading._layout import Layout
from feedfwd.tables.reading._options import Options, Request
from feedfwd.tables.reading._parsers import BadCell, DateParser, NumberParser, Parser
from feedfwd.tables.reading._sifting import LeftOut
from feedfwd.tables.reading._source import Source
from feedfwd.tables.reading._survey import FEW

_Item = TypeVar("_Item")

# Starting threads costs more than it saves on fewer cells.
_THREADED_CELLS = 50_000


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
    names: list[str]
    columns: list[tuple[Field, Parser]]
    verbatim: list[int]
    notes: list[str]

    def batches(self) -> Iterator[Batch]:
        """The file's rows of data, read again from the start."""
        return self.source.batches(self.layout, LeftOut())

    def apply(self, batch: Batch) -> pa.Table:
        def parse(column: tuple[Field, Parser]) -> Cells:
            field, parser = column
            try:
                return parser(batch.columns[field.position])
            except BadCell as bad:
                raise ValueError(_complaint(bad, batch, field)) from None

        values = _map(parse, self.columns, len(batch))
        return pa.table(values, names=[field.name for field, _ in self.columns])

    def carry(self, batch: Batch) -> pa.Table:
        texts = [batch.columns[position].cast(pa.string()) for position in self.verbatim]
        return pa.table(texts, names=[self.names[position] for position in self.verbatim])

    def can_use(self, batch: Batch) -> bool:
        """Whether a batch that the survey converted early still has the text that is needed."""
        return all(
            not field.survey.converted or cells.type == pa.string() or parser.takes(cells.type)
            for field, parser in self.columns
            for cells in [batch.columns[field.position]]
        )

    def spelling(self) -> dict[str, Any]:
        """What a model should remember, to read a file of one row as this one was read."""
        columns = {field.name: _spelling(field, parser) for field, parser in self.columns}
        return {
            "names": self.names[: self.layout.required],
            "header": any(self.layout.names),
            "missing": sorted({text for _, parser in self.columns for text in parser.missing}),
            "columns": {name: spelling for name, spelling in columns.items() if spelling},
        }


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
    for batch in source.batches(layout, left_out):
        rows += len(batch)
        check_size(rows, len(fields))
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
    remembered = request.spelling.get("columns", {}).values()
    known_markers = {marker for column in remembered for marker in column.get("markers", ())}
    parsers = choose_parsers(fields, source, options, known_markers)

    notes = [] if any(layout.names) else ["no header, so columns go by number (--header overrides)"]
    if names[0] != (layout.names[0] or "1"):
        notes = ["columns taken in the order of the model's training table"]
    notes += left_out.notes()
    notes += _grouped("left out {}: {}", [*reasons.items(), *((n, why_unread) for n in unread)])
    notes += _grouped("{}: {}", ((field.name, note) for field in fields for note in field.notes))
    return Plan(source, layout, names, list(zip(fields, parsers, strict=True)), verbatim, notes)


def _survey(batch: Batch, fields: Sequence[Field], verbatim: Sequence[int]) -> Batch:
    def add(field: Field) -> pa.ChunkedArray:
        return field.survey.add(batch.columns[field.position], batch.rows)

    kept = dict(zip((f.position for f in fields), _map(add, fields, len(batch)), strict=True))
    kept |= {position: batch.columns[position] for position in verbatim}
    unread = pa.chunked_array([pa.nulls(len(batch))])
    return replace(batch, columns=[kept.get(i, unread) for i in range(len(batch.columns))])


def _map(function: Callable[[_Item], Cells], columns: Sequence[_Item], rows: int) -> list[Cells]:
    if pa.cpu_count() == 1 or rows * len(columns) < _THREADED_CELLS:
        return [function(column) for column in columns]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, columns))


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
    return [template.format(listed(names), remark) for remark, names in columns.items()]


def listed(names: Sequence[str], most: int = 15) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{'columns' if len(names) > 1 else 'column'} {', '.join(names[:most])}{more}"


def _complaint(bad: BadCell, batch: Batch, field: Field) -> str:
    text = bad.text if len(bad.text) <= 40 else f"{bad.text[:37]}..."
    ways = f"give --missing {text!r} to read it as a gap"
    if field.known is None:
        ways += f", or --categorical {field.name!r} to read the column as text"
    place = f"row {batch.rows[bad.position]}, column {field.name!r}"
    return f"{place} must be {bad.expected}, got {text!r}; {ways}"


def _spelling(field: Field, parser: Parser) -> dict[str, Any]:
    spelling: dict[str, Any] = {}
    if isinstance(parser, DateParser):
        spelling = {"date_order": parser.order, "lenient": parser.lenient}
    elif isinstance(parser, NumberParser):
        has_marks = parser.decimal == "," or "either" in field.survey.styles("number")
        is_percent = parser.unit == "%"
        spelling = {
            "decimal": has_marks and parser.decimal,
            "unit": not is_percent and parser.unit,
            "percent": is_percent and ("fraction" if parser.fraction else "points"),
            "markers": sorted(parser.markers),
            "lenient": parser.lenient,
        }
    return {key: value for key, value in spelling.items() if value}
