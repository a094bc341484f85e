"""What a model remembers of its training file, to read a file of one row in the same way."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from feedfwd.tables.reading._options import DateOrder, Decimal, Percent


class ColumnSpelling(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one column was written.

    Attributes:
        counts_thousands: Whether it held only whole numbers, some of four digits or more.
        lenient: Whether the user asked for a gap in place of any cell that could not be read.
    """

    decimal: Decimal | None = None
    counts_thousands: bool = False
    unit: str = ""
    percent: Percent | None = None
    markers: tuple[float, ...] = ()
    date_order: DateOrder | None = None
    lenient: bool = False


class Spelling(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a file was written.

    Attributes:
        names: All its columns in order, read or not.
        missing: The texts that the user declared to be gaps.
    """

    names: tuple[str, ...] = ()
    has_header: bool = True
    delimiter: str | None = None
    missing: tuple[str, ...] = ()
    columns: dict[str, ColumnSpelling] = {}

    def to_attrs(self) -> dict[str, str]:
        """As one string, since pandas copies `attrs` deeply whenever a column is taken."""
        return {"json": msgspec.json.encode(self).decode()}

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        return msgspec.json.decode(attrs.get("json", "{}"), type=cls)
