"""The flags of every command that reads a table, and its account of what it read."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

from cyclopts import Parameter

if TYPE_CHECKING:
    from feedfwd.estimators.base import Estimator
    from feedfwd.tables.reading import Options, Reading, Scan

_KINDS = {
    "number": "numbers",
    "date": "dates",
    "boolean": "true or false",
    "text": "text",
    "empty": "only gaps",
}
_MOST_NAMES = 100


@Parameter(name="*", group="Reading the table", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides of what the reader works out by itself.

    Parameters
    ----------
    sheet
        The sheet of a workbook, by name or by number from 1.
    encoding
        The text encoding, such as utf-8, gbk or cp1252.
    delimiter
        One character, or tab, space (any run), spaces (two or more) or none.
    header
        The row that has the names, counted from 1; 0 if there is none.
    first_row
        The first row of data.
    footer
        How many rows to leave out at the end.
    decimal
        The decimal mark: a point or a comma.
    percent
        Whether 12% is the fraction 0.12, or 12 points.
    date_order
        The order of day, month and year in a date like 03/04/20.
    missing
        A word or number that marks a gap, in place of any found. Repeat for more; '' for none.
    keep_case
        Do not merge a stray "yes" with "Yes".
    numeric
        A column to read as numbers, with a gap for any other cell. Repeat for more.
    dates
        A column to read as dates, with a gap for any other cell. Repeat for more.
    """

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    first_row: int | None = None
    footer: int | None = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    percent: Literal["fraction", "points"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)] = (
        None
    )
    keep_case: bool = False
    numeric: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()


def scan_table(
    path: Path,
    options: ReadOptions | None,
    *,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    needed: Collection[str] = (),
    only: Sequence[str] | None = None,
    whole: bool,
) -> "Scan":
    """Go through a table that is to be learned from.

    Columns in `needed` must be there; if `only` is given, the others are left out unread. Both
    come back under the names given here, even if the file has them in another letter case.
    """
    from feedfwd.tables.reading import Request, Scan

    chosen = _options(options, categorical=categorical, ignore=ignore)
    return Scan(path, chosen, Request(needed=needed, only=only), whole=whole)


def read_for_model(
    path: Path, options: ReadOptions | None, model: "Estimator", *, needed: Collection[str] = ()
) -> "Reading":
    return scan_for_model(path, options, model, needed=needed, whole=True).whole()


def scan_for_model(
    path: Path,
    options: ReadOptions | None,
    model: "Estimator",
    *,
    needed: Collection[str] = (),
    verbatim: Collection[str] = (),
    whole: bool,
) -> "Scan":
    """Find a model's columns, and any `needed` beside them, to read as its training table was."""
    from feedfwd.tables.columns import Number
    from feedfwd.tables.reading import Request, Scan, Spelling

    encoding, header = model.encoding_, options.header if options else None
    spelling = Spelling.from_attrs(encoding.spelling)
    by_position = not (encoding.named and spelling.has_header)
    orders = []
    if by_position or header == 0:
        trained = spelling.names or encoding.names
        inputs = [name for name in trained if name not in model.target_encoding_.names]
        orders = [trained, inputs, encoding.names]
    has_numbers = any(isinstance(column, Number) for column in encoding.columns)
    if by_position and header is None and not has_numbers:
        header = 0  # a row of words would pass for a header
    request = Request(
        needed=needed,
        verbatim=verbatim,
        model=encoding.columns,
        spelling=spelling,
        orders=orders,
    )
    return Scan(path, _options(options, header=header), request, whole=whole)


def describe(table: "Reading | Scan", file: TextIO) -> None:
    """Print what was understood of a table that was read whole, or that will be read in batches."""
    from feedfwd.tables.frames import listed
    from feedfwd.tables.reading import Scan

    plan = table.plan
    size = f"{counted(plan.n_rows, 'row')}, {counted(len(plan.columns), 'column')}"
    lines = [f"Read {table.name} ({plan.source.description}): {size}"]
    for kind, label in _KINDS.items():
        if names := [field.name for field, parser in plan.columns if parser.kind == kind]:
            lines.append(f"  {label}: {listed(names, _MOST_NAMES)}")
    if isinstance(table, Scan):
        lines.append("  too large to hold in memory: going through it in batches")
    elif (gaps := table.frame.isna().sum()).any():
        lines.append(f"  gaps: {gaps.sum():,} in {counted((gaps > 0).sum(), 'column')}")
    for line in [*lines, *(f"  {note}" for note in plan.notes)]:
        say(line, file)


def say(line: str, file: TextIO) -> None:
    """Print a line that quotes the user's file, whose text must not steer the terminal."""
    file.write("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) + "\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _options(options: ReadOptions | None, **others: Any) -> "Options":
    from feedfwd.tables.reading import Options

    return Options(**asdict(options or ReadOptions()) | others)
