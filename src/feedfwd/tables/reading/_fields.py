"""Which of a file's columns to read, and under what names."""

from collections.abc import Collection

from feedfwd.tables.columns import Category, Date, FreeText, Number
from feedfwd.tables.frames import find_column, fold
from feedfwd.tables.reading._choice import Field
from feedfwd.tables.reading._layout import Layout
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._plain import Kind
from feedfwd.tables.reading._request import Request
from feedfwd.tables.reading._spelling import ColumnSpelling
from feedfwd.tables.reading._survey import Survey

_KINDS: dict[type, Kind] = {Number: "number", Date: "date", Category: "text", FreeText: "text"}


def column_names(layout: Layout, request: Request) -> list[str]:
    """The name of each position: the header's, or its number, or one from `request.orders`."""
    numbered = [name or str(number) for number, name in enumerate(layout.names, 1)]
    if {fold(name) for name in layout.names} & {fold(name) for name in request.names}:
        return numbered
    for order in request.orders:
        if len(order) == layout.required:
            return [*order, *numbered[len(order) :]]
    if request.orders:
        lengths = " or ".join(map(str, sorted({len(order) for order in request.orders})))
        raise ValueError(
            f"without the model's names, the table must have {lengths} columns, "
            f"got {layout.required}"
        )
    if not any(layout.names) and (named := [n for n in request.names if not n.isdecimal()]):
        way = "--header 0 for the model's order" if request.model else "a number from 1"
        raise ValueError(
            f"there is no column {named[0]!r}, since no row seems to be a header; "
            f"give the header's row with --header, or {way}"
        )
    return numbered


def select_fields(names: list[str], options: Options, request: Request) -> list[Field]:
    unique = {name: i for i, name in enumerate(names)} if len(set(names)) == len(names) else {}

    def positions(wanted: Collection[str], taken: Collection[str] = ()) -> dict[int, str]:
        return {
            unique[name] if name in unique else find_column(name, names, taken=taken): name
            for name in wanted
        }

    requested = positions(request.names, taken=request.names)
    declared: dict[int, Kind] = dict.fromkeys(positions(options.numeric), "number")
    declared |= dict.fromkeys(positions(options.dates), "date")
    declared |= dict.fromkeys(positions(options.categorical), "text")
    # Ignoring a name that stands twice ignores both.
    ignored = {i for i, name in enumerate(names) if name in options.ignore}
    ignored |= positions(set(options.ignore) - set(names)).keys()
    wants_all = request.only is None and not request.model
    chosen = (set(range(len(names))) - ignored if wants_all else set()) | requested.keys()

    known = {column.name: column for column in request.model}
    markers = request.spelling.missing if options.missing is None else options.missing
    missing = frozenset(str(marker).strip() for marker in markers) - {""}
    fields: dict[str, Field] = {}
    for position in sorted(chosen):
        name = requested.get(position, names[position])
        if name in fields:
            raise ValueError(
                f"column names must be unique, but columns {fields[name].position + 1} and "
                f"{position + 1} are both called {name!r}"
            )
        survey = Survey(missing, declared.get(position) or _KINDS.get(type(known.get(name))))
        spelling = request.spelling.columns.get(name, ColumnSpelling())
        fields[name] = Field(
            name, position, survey, position in declared, known.get(name), spelling
        )
    return list(fields.values())


def verbatim_positions(names: list[str], layout: Layout, request: Request) -> list[int]:
    if "*" in request.verbatim and "*" not in names:
        return list(range(layout.required))
    return [find_column(name, names) for name in dict.fromkeys(request.verbatim)]
