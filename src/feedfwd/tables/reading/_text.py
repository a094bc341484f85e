"""Delimited and space-aligned text."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from feedfwd.tables.reading import _decoding, _delimiter
from feedfwd.tables.reading._arrays import is_text, to_numpy, without
from feedfwd.tables.reading._batch import Batch
from feedfwd.tables.reading._layout import HEAD_ROWS
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._plain import PLAIN_GAPS, SAMPLE, Kind, plain_type
from feedfwd.tables.reading._source import Grid, Opener

# Each column of each block has a fixed cost, so wider tables take larger blocks.
BLOCK_BYTES_PER_COLUMN = 2**18
_LARGEST_BLOCK = 2**25
_PIECE = 2**18  # what pyarrow parses at once stays in the cache: 16 ms for 5 MB, against 22
_HEAD_CHARACTERS = 2**15

_Item = TypeVar("_Item")
_Columns = list[pa.ChunkedArray]


class TextFile(Grid):
    """Regular blocks of lines go through pyarrow; the first and any odd one, through `csv`."""

    delimiter: str

    def __init__(self, open_bytes: Opener, options: Options) -> None:
        super().__init__(options)
        self._open_bytes = open_bytes
        self._decoder = _decoding.Decoder(options.encoding)
        if options.delimiter is not None:
            self.delimiter = _delimiter.check_delimiter(options.delimiter)
        else:
            with self._blocks(_HEAD_CHARACTERS) as blocks:
                lines = chain.from_iterable(io.StringIO(_decoding.as_text(b)) for b in blocks)
                self.delimiter = _delimiter.find_delimiter(_first(lines, 0, HEAD_ROWS, len))

    @property
    def description(self) -> str:
        return f"{self._decoder.encoding or 'ASCII'} text, {_delimiter.name_of(self.delimiter)}"

    @contextmanager
    def _blocks(self, size: int) -> Iterator[Iterator[bytes]]:
        with self._open_bytes() as file:
            try:
                yield self._decoder.blocks(file, size)
            except UnicodeError as error:
                message = f"the text is not all {self._decoder.encoding}"
                raise ValueError(f"{message}; give its encoding with --encoding") from error

    def _head(self, least: int, most: int) -> list[list[str]]:
        with self._blocks(_HEAD_CHARACTERS) as blocks:
            records = self._records(blocks, 1, to_the_end=True)
            return _first(records, least, most, lambda record: len(",".join(record)))

    def _batches(
        self, first_row: int, width: int, convertible: Mapping[int, Kind | None]
    ) -> Iterator[Batch]:
        with self._blocks(min(BLOCK_BYTES_PER_COLUMN * width, _LARGEST_BLOCK)) as blocks:
            records: list[list[str]] = []
            while len(records) < first_row and (block := next(blocks, None)):
                records += self._records(chain([block], blocks), len(records) + 1)
            del records[: first_row - 1]
            if not records:
                return
            yield (batch := Batch.of_records(records, first_row, width))

            # The first rows show how the others are likely to look.
            length = len(records[len(records) // 2]) or width
            sample = [record for record in records[: 4 * SAMPLE] if len(record) == length]
            types = [
                plain_type((record[i] for record in sample), convertible.get(i, "text"))
                for i in range(length)
            ]
            row = first_row + len(batch)
            pairs = _ahead(partial(self._split, types=types), blocks)
            for block, columns in pairs:
                if columns and all(c.null_count == len(c) for c in columns[width:]):
                    batch = Batch.of_columns(columns, row, width)
                else:
                    following = (later for later, _ in pairs)
                    records = list(self._records(chain([block], following), row))
                    batch = Batch.of_records(records, row, width)
                row += len(batch)
                yield batch

    def _split(self, block: bytes, types: list[pa.DataType]) -> _Columns | None:
        """The columns of `block`, if each row is one line of the usual length."""
        separator, quoted = _delimiter.separator(self.delimiter), b'"' in block
        if separator != self.delimiter:
            block = _delimiter.regular(_decoding.as_text(block), self.delimiter).encode()
        if quoted:  # an empty line after the last shows whether a quote was left open
            block += block[-1:]
        columns = _read_csv(block, separator, types)
        if columns is None and any(type != pa.string() for type in types):
            columns = _read_csv(block, separator, [pa.string()] * len(types))
        if columns and len(columns) == 1 and columns[0].null_count > quoted:
            return None  # pyarrow does not tell an empty line from an empty cell
        if columns is None or not quoted:
            return columns
        if len(columns[0]) != block.count(block[-1:]):
            return None
        if any(pc.any(pc.starts_with(c, ' "')).as_py() for c in columns if is_text(c)):
            return None  # pyarrow takes a quote after a space for text
        return [cells[:-1] for cells in columns]

    def _records(
        self, blocks: Iterable[bytes], first_row: int, *, to_the_end: bool = False
    ) -> Iterator[list[str]]:
        """The cells of each row of the first block, and of any that a quoted cell runs into."""
        unfinished: list[str] = []

        def lines() -> Iterator[str]:
            for block in blocks:
                text = _delimiter.regular(_decoding.as_text(block), self.delimiter)
                for line in io.StringIO(text):
                    unfinished.append(line)
                    yield line
                if not (unfinished or to_the_end):
                    return

        row = first_row
        try:
            for record in _delimiter.split(lines(), self.delimiter):
                if len(unfinished) > 1:  # two stray quotes must not swallow the rows between them
                    next(_delimiter.split(unfinished, self.delimiter, strict=True))
                unfinished.clear()
                yield record
                row += 1
        except csv.Error as error:
            raise ValueError(
                f"row {row} has a quote that is not closed properly, or a cell of more than "
                f"{csv.field_size_limit():,} characters"
            ) from error


def _read_csv(block: bytes, separator: str, types: list[pa.DataType]) -> _Columns | None:
    names = [str(position) for position in range(len(types))]
    piece = max(_PIECE, 2**12 * len(types))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=piece, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)), null_values=list(PLAIN_GAPS)
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.combine_chunks().columns
    return [without(c, to_numpy(pc.equal(c, ""))) if is_text(c) else c for c in columns]


def _ahead(
    function: Callable[[bytes], _Item], blocks: Iterable[bytes]
) -> Iterator[tuple[bytes, _Item]]:
    """Each block with `function` of it, which other threads have worked out meanwhile."""
    threads = min(pa.cpu_count(), 8)
    if threads == 1:
        yield from ((block, function(block)) for block in blocks)
        return
    started: deque[tuple[bytes, Future[_Item]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            started.append((block, pool.submit(function, block)))
            if len(started) > threads:
                oldest, future = started.popleft()
                yield oldest, future.result()
        yield from ((block, future.result()) for block, future in started)


def _first(
    items: Iterable[_Item], least: int, most: int, size: Callable[[_Item], int]
) -> list[_Item]:
    """The first `most` lines or records; of very long ones, just 10 more than `least`."""
    head: list[_Item] = []
    total = 0
    for item in islice(items, most):
        head.append(item)
        total += size(item)
        if total > _HEAD_CHARACTERS and len(head) >= least + 10:
            break
    return head
