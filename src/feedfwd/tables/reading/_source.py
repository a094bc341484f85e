"""What the reader needs from a file, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import IO

from feedfwd.tables.reading._batch import Batch
from feedfwd.tables.reading._layout import HEAD_ROWS, Layout, find_layout
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._plain import Kind
from feedfwd.tables.reading._sifting import LeftOut, sift

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
"""Opens a file at its start, as often as it is called."""


class Source(ABC):
    """An opened file, whose rows can be gone through any number of times.

    Attributes:
        delimiter: What separates cells, if the file is text.
        has_types: Whether the format gives each column a type.
        stores_fractions: The positions at which the file holds fractions as numbers, not as text.
        shape: The numbers of rows and columns, if the format states them.
    """

    delimiter: str | None = None
    has_types = False
    stores_fractions: Collection[int] = ()
    shape: tuple[int, int] | None = None

    @property
    @abstractmethod
    def description(self) -> str:
        """The format, in a few words for the user."""

    @abstractmethod
    def layout(self, wanted: Collection[str]) -> Layout:
        """Where the table is. The `wanted` column names help to find the header."""

    @abstractmethod
    def batches(
        self, layout: Layout, left_out: LeftOut, convertible: Mapping[int, Kind | None]
    ) -> Iterator[Batch]:
        """The rows of data. Any others are added to `left_out`.

        Where it saves time, the `convertible` positions may come as values in place of text:
        of the kind given, or of any kind for None.
        """


class Grid(Source):
    """Cells of text with a table somewhere among them: a text file, or a sheet."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def layout(self, wanted: Collection[str]) -> Layout:
        start = max(self.options.header or 0, self.options.first_row or 0)
        return find_layout(self._head(start, start + HEAD_ROWS), self.options, wanted)

    def batches(
        self, layout: Layout, left_out: LeftOut, convertible: Mapping[int, Kind | None]
    ) -> Iterator[Batch]:
        everything = self._batches(layout.first_row, len(layout.names), convertible)
        return sift(everything, layout, self.options.footer, left_out)

    @abstractmethod
    def _head(self, least: int, most: int) -> list[list[str]]:
        """The first `most` rows, or fewer if they are very long, but more than `least`."""

    @abstractmethod
    def _batches(
        self, first_row: int, width: int, convertible: Mapping[int, Kind | None]
    ) -> Iterator[Batch]:
        """Every row from `first_row` on."""
