"""What a caller wants from a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from feedfwd.tables.columns import Column
from feedfwd.tables.reading._spelling import Spelling


@dataclass(frozen=True, kw_only=True)
class Request:
    """The columns that a caller is after. Each comes back under the name given here.

    Attributes:
        needed: Columns that must be there.
        only: If given, all other columns are left out unread.
        verbatim: Columns also wanted as the text that the file has; "*" stands for all.
        model: A fitted model's columns, whose kinds and ranges say how to read the file's.
        spelling: How the model's training file was written.
        orders: Lists of names to give, by position, to the columns of a file that has none of
            the names wanted. The first list of the right length is used.
    """

    needed: Collection[str] = ()
    only: Sequence[str] | None = None
    verbatim: Collection[str] = ()
    model: Sequence[Column] = ()
    spelling: Spelling = field(default_factory=Spelling)
    orders: Sequence[Sequence[str]] = ()

    @cached_property
    def names(self) -> Collection[str]:
        known = (column.name for column in self.model)
        return dict.fromkeys([*self.needed, *(self.only or ()), *known]).keys()
