"""What the user decides about a file."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np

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

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From keywords as users give them, where one name or marker may stand for a list."""
        lists = ("missing", "numeric", "dates", "categorical", "ignore")
        given.update({name: several(given[name]) for name in lists if given.get(name) is not None})
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in ("decimal", Decimal), ("percent", Percent), ("date_order", DateOrder):
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise ValueError(f"{name} must be one of {get_args(choices)}, got {value!r}")
        for name, least in ("header", 0), ("first_row", 1), ("footer", 0):
            if (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"{name} must be at least {least}, got {value}")
        if self.header and self.first_row and self.first_row <= self.header:
            raise ValueError(f"first_row must be after row {self.header}, got {self.first_row}")


def several(given: Any) -> list[str]:
    return [str(item) for item in ([given] if np.isscalar(given) else given)]
