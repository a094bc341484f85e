"""A file that has been surveyed, and can then be read whole or piece by piece."""

import gzip
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from feedfwd.tables.parts import Parts, mapped, shuffled_on_disk
from feedfwd.tables.reading._batch import Batch, check_bytes, check_size
from feedfwd.tables.reading._opening import STANDARD_INPUT, open_source
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._plan import Plan, make_plan
from feedfwd.tables.reading._request import Request

# Both count the bytes of values, and for each cell of text one more for each level, up to 64.
LARGE = 200_000_000
"""Above this size a table is read in pieces: in memory, an MLP took 1.9 GB for 340 MB."""
PIECE = 2**26
_MOST_COUNTED_LEVELS = 64


@dataclass(frozen=True)
class Reading:
    """A table or a piece of one, and how it was read.

    Attributes:
        name: What to call the file in a message.
        rows: The row of the file that each row of `frame` came from.
        carried: The text of the columns that were requested verbatim.
    """

    name: str
    frame: pd.DataFrame
    rows: np.ndarray
    carried: pa.Table
    plan: Plan


def read(path: Path, options: Options, request: Request) -> Reading:
    """The whole table in memory. Every complaint starts with the file's name."""
    return Scan(path, options, request, whole=True).whole()


class Scan:
    """One pass over a file, which settles how each of its columns is read.

    Args:
        whole: Whether the table must fit in memory. One past the limits is then refused.

    Attributes:
        name: What to call the file in a message.
        is_large: Whether the table is better read in pieces.
    """

    def __init__(
        self, path: Path, options: Options, request: Request, *, whole: bool = False
    ) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        path = path.expanduser()
        self._kept: list[Batch] = []
        n_rows = n_bytes = 0

        def keep(batch: Batch) -> None:
            nonlocal n_rows, n_bytes
            n_rows += len(batch)
            n_bytes += sum(map(_bytes_as_values, batch.columns))
            if whole:
                check_size(n_rows, sum(not pa.types.is_null(c.type) for c in batch.columns))
                check_bytes(n_bytes)
            self._kept.append(batch)
            if n_bytes > LARGE and not whole:
                self._kept.clear()

        with naming(self.name):
            if whole and path.is_file():
                check_bytes(path.stat().st_size)
            source = open_source(path, options)
            if whole and source.shape:
                check_size(*source.shape)
            self.plan = make_plan(source, options, request, keep)
        if not all(map(self.plan.can_use, self._kept)):
            self._kept.clear()
        self._row_size = n_bytes / n_rows + _counted_levels(self.plan)
        self.is_large = not whole and n_rows * self._row_size > LARGE

    def whole(self) -> Reading:
        return next(map(self._reading, self._runs(math.inf)))

    def pieces(self) -> Iterator[Reading]:
        """The rows in the file's order, a bounded number at a time."""
        return map(self._reading, self._runs(self._piece_rows))

    def shuffled(
        self, keeps: Callable[[pd.DataFrame], np.ndarray], folder: Path | None
    ) -> Parts[pd.DataFrame]:
        """Random parts of the table, kept in `folder`, whose index holds the file's row numbers.

        Args:
            keeps: Given each piece of the table, says which of its rows to keep.
        """

        def kept(run: _Run) -> tuple[pa.Table, np.ndarray]:
            with naming(self.name):
                mask = keeps(run.values.to_pandas(split_blocks=True).set_axis(run.rows))
            return run.values if mask.all() else run.values.filter(mask), run.rows[mask]

        runs = map(kept, self._runs(self._piece_rows))
        parts = shuffled_on_disk(runs, part_rows=self._piece_rows, folder=folder)
        return mapped(self._annotated, parts)

    @property
    def _piece_rows(self) -> int:
        return math.ceil(PIECE / self._row_size)

    def _runs(self, least_rows: float) -> Iterator["_Run"]:
        """The values of consecutive batches, joined until they have `least_rows` rows."""
        # Each batch of text is let go as soon as it is read.
        kept = (self._kept.pop(0) for _ in range(len(self._kept)))
        waiting: list[_Run] = []
        n_rows = 0
        with naming(self.name):
            for batch in kept if self._kept else self.plan.batches():
                n_rows += len(batch)
                waiting.append(_Run(self.plan.apply(batch), self.plan.carry(batch), batch.rows))
                if sum(len(run.rows) for run in waiting) >= least_rows:
                    yield _joined(waiting)
            if n_rows != self.plan.n_rows:
                raise ValueError("the file changed while it was being read")
            if any(len(run.rows) for run in waiting):
                yield _joined(waiting)

    def _reading(self, run: "_Run") -> Reading:
        # Each column's chunks are let go once they are joined, which halves the memory needed.
        # A single chunk would be shared instead, and be read-only.
        in_chunks = run.values.column(0).num_chunks > 1
        frame = run.values.to_pandas(split_blocks=in_chunks, self_destruct=in_chunks)
        return Reading(self.name, self._annotated(frame), run.rows, run.carried, self.plan)

    def _annotated(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs = {"notes": self.plan.notes, "feedfwd": self.plan.spelling().to_attrs()}
        return frame


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Start any complaint about a table with the name of its file."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{file}: the gzip file is damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error


@dataclass(frozen=True)
class _Run:
    """Consecutive rows: their values, the text that was requested verbatim, and their numbers."""

    values: pa.Table
    carried: pa.Table
    rows: np.ndarray


def _joined(runs: list[_Run]) -> _Run:
    """All of `runs` as one. The list is emptied, so that it holds no memory."""
    values, carried, rows = zip(*((r.values, r.carried, r.rows) for r in runs), strict=True)
    runs.clear()
    return _Run(pa.concat_tables(values), pa.concat_tables(carried), np.concatenate(rows))


def _bytes_as_values(cells: pa.Array | pa.ChunkedArray) -> int:
    if pa.types.is_null(cells.type):  # a column that is not read
        return 0
    # Text that repeats is held once for now, but once for each row in a DataFrame.
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary):
        return len(cells) * max(cells.dictionary.nbytes // len(cells.dictionary), 8)
    return max(cells.nbytes, 8 * len(cells))


def _counted_levels(plan: Plan) -> int:
    surveys = (field.survey for field, parser in plan.columns if parser.kind == "text")
    return sum(
        _MOST_COUNTED_LEVELS if s.labels is None else min(len(s.labels), _MOST_COUNTED_LEVELS)
        for s in surveys
    )
