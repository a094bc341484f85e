"""Delimited and space-aligned text."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, TextIO, TypeVar

import chardet
import pyarrow as pa
import pyarrow.csv

from feedfwd.tables.reading import _delimiter
from feedfwd.tables.reading._batch import MAX_BYTES, Batch
from feedfwd.tables.reading._layout import HEAD_ROWS
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._source import Grid

BLOCK = 2**23
MAX_LINE = 2**24
_HEAD_CHARACTERS = 2**17
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "gb18030",
    "cp1252",
]

_Item = TypeVar("_Item", str, list[str])


class TextFile(Grid):
    """Blocks of lines go through pyarrow, and the few that it cannot take through `csv`."""

    delimiter: str

    def __init__(self, open_bytes: Callable[[], IO[bytes]], options: Options) -> None:
        super().__init__(options)
        self._open_bytes = open_bytes
        self.encoding = options.encoding or self._detect_encoding()
        if options.delimiter is not None:
            self.delimiter = _delimiter.check_delimiter(options.delimiter)
        else:
            with self._open() as text:
                self.delimiter = _delimiter.find_delimiter(_first(_lines(text), 0, HEAD_ROWS))
        between = _delimiter.NAMES.get(self.delimiter, repr(self.delimiter))
        between = "one column" if self.delimiter == _delimiter.NO_DELIMITER else between
        self.description = f"{self.encoding} text, {between}"

    def _detect_encoding(self) -> str:
        with self._open_bytes() as file:
            blocks = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
            first = next(blocks, b"")
            # The first accent may come late, and ASCII says nothing of the encoding.
            sample = next((b for b in chain([first], blocks) if not b.isascii()), first)
        found = chardet.detect(sample, include_encodings=_ENCODINGS)
        if found["encoding"] is None:
            raise ValueError(
                f"a table must be text, a workbook or Parquet, got {found['mime_type']} "
                "(if it is text, give --encoding)"
            )
        return found["encoding"]

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with self._open_bytes() as file:
            try:
                with io.TextIOWrapper(file, self.encoding) as text:
                    yield text
            except UnicodeError as error:
                message = f"the text is not all {self.encoding}; give its encoding with --encoding"
                raise ValueError(message) from error
            except LookupError as error:
                if type(error) is not LookupError:
                    raise
                raise ValueError(f"there is no text encoding {self.encoding!r}") from error

    def _head(self, least: int, most: int) -> list[list[str]]:
        with self._open() as text:
            return _first(self._records(self._regular(_lines(text)), 1), least, most)

    def _batches(self, first_row: int, width: int) -> Iterator[Batch]:
        with self._open() as text:
            lines = self._regular(_lines(text))
            row = 1 + sum(1 for _ in islice(self._records(lines, 1), first_row - 1))
            size = 0
            while block := text.read(BLOCK) + next(_lines(text), ""):
                if (size := size + len(block)) > MAX_BYTES:
                    raise ValueError(f"a file may hold at most {MAX_BYTES >> 30} GB of text")
                block = _delimiter.regular(block, self.delimiter).removesuffix("\n") + "\n"
                batch = self._split_quickly(block, row, width)
                if batch is None:
                    # A quoted cell may run on past the block, into `lines`.
                    records = self._records(
                        chain(io.StringIO(block), lines), row, block.count("\n")
                    )
                    batch = Batch.of_records(list(records), row, width)
                row += len(batch)
                yield batch

    def _regular(self, lines: Iterable[str]) -> Iterator[str]:
        return (_delimiter.regular(line, self.delimiter) for line in lines)

    def _split_quickly(self, block: str, first_row: int, width: int) -> Batch | None:
        """The rows of `block`, if each is one line of `width` cells."""
        separator, quoted = _delimiter.separator(self.delimiter), '"' in block
        if quoted and (f'{separator} "' in block or block.startswith(' "')):
            return None
        names = [str(position) for position in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                # An empty line after the last shows whether a quote was left open.
                pa.py_buffer((block + "\n" if quoted else block).encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=max(BLOCK // 4, 2**16)),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and len(table) != block.count("\n") + 1:
            return None
        return Batch.of_columns(table[: len(table) - quoted].columns, first_row)

    def _records(
        self, lines: Iterable[str], first_row: int, until_line: int | None = None
    ) -> Iterator[list[str]]:
        """The cells of each row, until the row that holds the line numbered `until_line`."""
        taken: list[str] = []
        row, line = first_row, 0
        try:
            for record in _delimiter.split((taken.append(x) or x for x in lines), self.delimiter):  # type: ignore[func-returns-value]
                if len(taken) > 1:  # two stray quotes must not swallow the rows between them
                    next(_delimiter.split(taken, self.delimiter, strict=True))
                row, line = row + 1, line + len(taken)
                taken.clear()
                yield record
                if until_line is not None and line >= until_line:
                    return
        except csv.Error as error:
            raise ValueError(
                f"row {row} has a quote that is not closed properly, or a cell of more than "
                f"{csv.field_size_limit():,} characters"
            ) from error


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise ValueError(f"a line must be shorter than {MAX_LINE:,} characters")
        yield line


def _first(items: Iterable[_Item], least: int, most: int) -> list[_Item]:
    """The first `most` lines or records; of very long ones, just 10 more than `least`."""
    head: list[_Item] = []
    size = 0
    for item in islice(items, most):
        head.append(item)
        size += len(",".join(item) if isinstance(item, list) else item)
        if size > _HEAD_CHARACTERS and len(head) >= least + 10:
            break
    return head
