"""What the user decides about a file, and what the caller wants from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from feedfwd.tables.columns import Column

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Percent = Literal["fraction", "points"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Overrides of the reader's choices, as `read_table` documents them. None leaves it free."""

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    first_row: int | None = None
    footer: int | None = None
    decimal: Decimal | None = None
    percent: Percent | None = None
    date_order: DateOrder | None = None
    missing: Collection[str | float] | None = None
    keep_case: bool = False
    numeric: Collection[str] = ()
    dates: Collection[str] = ()
    categorical: Collection[str] = ()
    ignore: Collection[str] = ()

    def __post_init__(self) -> None:
        for name, choices in ("decimal", Decimal), ("percent", Percent), ("date_order", DateOrder):
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise ValueError(f"{name} must be one of {get_args(choices)}, got {value!r}")
        for name, least in ("header", 0), ("first_row", 1), ("footer", 0):
            if (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"{name} must be at least {least}, got {value}")
        if self.header and self.first_row and self.first_row <= self.header:
            raise ValueError(f"first_row must be after row {self.header}, got {self.first_row}")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The columns that a caller is after. Each comes back under the name given here.

    Attributes:
        needed: Columns that must be there.
        only: If given, all other columns are left out unread.
        verbatim: Columns also wanted as the text that the file has; "*" stands for all.
        model: A fitted model's columns, whose kinds and ranges say how to read the file's.
        spelling: How the model's training file was written: `attrs["feedfwd"]` of its table.
        orders: Lists of names to give, by position, to the columns of a file that has none of
            the names wanted. The first list of the right length is used.
    """

    needed: Collection[str] = ()
    only: Sequence[str] | None = None
    verbatim: Collection[str] = ()
    model: Sequence[Column] = ()
    spelling: Mapping[str, Any] = field(default_factory=dict)
    orders: Sequence[Sequence[str]] = ()

    @property
    def names(self) -> list[str]:
        known = (column.name for column in self.model)
        return list(dict.fromkeys([*self.needed, *(self.only or ()), *known]))
