"""A table too large for memory, as parts that are each a random sample of its rows.

Rows arrive in runs that fit in memory. Each run is shuffled and written to a temporary file in
small blocks, and a part gathers blocks from all the runs. So one pass mixes even a file that was
sorted by class, and reading a part takes no row-by-row seeking.
"""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

Item = TypeVar("Item")
Other = TypeVar("Other")

# More blocks mix a part better, but each column of each block costs 1 microsecond and 0.5 kB.
_FEWEST_BLOCKS, _MOST_BLOCKS, _BLOCK_COLUMNS = 32, 512, 40_000
_WITH_GAPS = {"i": "float64", "b": "object"}
_GOLDEN = (5**0.5 - 1) / 2  # its multiples stagger the runs' blocks more evenly than chance would


class Parts(Sequence[Item], Generic[Item]):
    """A sequence whose items are loaded when they are asked for, and not kept."""

    def __init__(self, load: Callable[[int], Item], count: int) -> None:
        self._load, self._count = load, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return mapped(self._load, chosen) if isinstance(chosen, range) else self._load(chosen)

    def __iter__(self) -> Iterator[Item]:  # the inherited one would swallow an IndexError
        return map(self._load, range(self._count))


def mapped(function: Callable[[Item], Other], parts: Sequence[Item]) -> Parts[Other]:
    """`function` of each part, worked out whenever that part is asked for."""
    return Parts(lambda index: function(parts[index]), len(parts))


def shuffled_on_disk(
    runs: Iterable[tuple[pa.Table, np.ndarray]], *, part_rows: int, folder: Path | None = None
) -> Parts[pd.DataFrame]:
    """Random parts of about `part_rows` rows. The same runs always give the same parts.

    The temporary file has no name, so that it goes away even if the process is killed.

    Args:
        runs: Tables of one schema, each with its rows' numbers, which become the parts' index.
        folder: Where the file takes up room; by default the system's temporary folder.

    Examples:
        >>> runs = [(pa.table({"class": [label] * 500}), np.arange(500)) for label in "ab"]
        >>> parts = shuffled_on_disk(runs, part_rows=250)
        >>> [part["class"].nunique() for part in parts]
        [2, 2, 2, 2]
    """
    spool = _Spool(folder)
    random = np.random.default_rng(0)
    places: list[np.ndarray] = []
    n_rows = 0
    for table, rows in runs:
        if len(rows):
            order = random.permutation(len(rows))
            run = table.append_column("", pa.array(rows)).take(order)
            blocks_a_part = np.clip(_BLOCK_COLUMNS // run.num_columns, _FEWEST_BLOCKS, _MOST_BLOCKS)
            n_blocks = spool.write(run, -(-part_rows // blocks_a_part))
            places.append((np.arange(n_blocks) + len(places) * _GOLDEN % 1) / n_blocks)
            n_rows += len(rows)
    if not places:
        return Parts(lambda _: pd.DataFrame(), 0)
    # In the order of their places within their runs, any stretch of blocks draws on all runs alike.
    blocks = np.concatenate(places).argsort(kind="stable")
    groups = np.array_split(blocks, min(-(-n_rows // part_rows), len(blocks)))
    return mapped(spool.read, groups)


class _Spool:
    """Blocks of rows in a temporary file. It is read, not mapped, to keep memory use bounded."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._lock = threading.Lock()
        self._starts = [0]
        self._with_gaps: set[str] = set()

    def write(self, table: pa.Table, block_rows: int) -> int:
        """Append `table`, whose last column is the index, and return the number of its blocks."""
        self._schema = table.schema
        self._with_gaps |= {name for name in table.column_names[:-1] if table[name].null_count}
        blocks = table.to_batches(block_rows)
        try:
            for block in blocks:
                self._starts.append(self._starts[-1] + self._file.write(block.serialize()))
            self._file.flush()
        except OSError as error:
            reason = f"{error.strerror}, for a shuffled copy of the table"
            raise OSError(error.errno, reason, str(self._folder)) from error
        return len(blocks)

    def read(self, blocks: np.ndarray) -> pd.DataFrame:
        batches = []
        for block in np.sort(blocks).tolist():
            start, stop = self._starts[block : block + 2]
            with self._lock:
                self._file.seek(start)
                message = pa.py_buffer(self._file.read(stop - start))
            batches.append(pa.ipc.read_record_batch(message, self._schema))
        table = pa.Table.from_batches(batches)
        *columns, index = range(table.num_columns)
        frame = table.select(columns).to_pandas(split_blocks=True)
        # pandas gives these types to a column with gaps, and all parts must be alike.
        for name in self._with_gaps:
            if dtype := _WITH_GAPS.get(frame[name].dtype.kind):
                frame[name] = frame[name].astype(dtype)
        return frame.set_axis(table.column(index).to_numpy())


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries to write the rest
        file.close()
