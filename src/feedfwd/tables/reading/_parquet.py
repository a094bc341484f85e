"""A Parquet file."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from feedfwd.tables.reading._batch import Batch, check_width
from feedfwd.tables.reading._dates import TIMESTAMP
from feedfwd.tables.reading._layout import Layout
from feedfwd.tables.reading._sifting import LeftOut
from feedfwd.tables.reading._source import Opener, Source

_BATCH_CELLS = 2**22
_BUFFER = 2**16  # without one, each column of a row group is read whole, however long


class ParquetFile(Source):
    description = "Parquet"
    has_types = True

    def __init__(self, open_bytes: Opener) -> None:
        self._open_bytes = open_bytes
        with self._open() as file:
            self._schema = file.schema_arrow
            self.shape = (file.metadata.num_rows, len(self._schema))
        check_width(len(self._schema))

    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        with self._open_bytes() as file:
            try:
                yield pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER)
            except (pa.ArrowInvalid, OSError) as error:
                reason = " ".join(str(error).split())
                raise ValueError(f"the Parquet file is damaged ({reason})") from error

    def layout(self, wanted: Collection[str]) -> Layout:
        names = [name.strip() for name in self._schema.names]
        names = ["" if name.startswith("__index_level_") else name for name in names]
        return Layout(names, first_row=1, required=len(names))

    def batches(self, layout: Layout, left_out: LeftOut, convertible: object) -> Iterator[Batch]:
        row = 1
        with self._open() as file:
            for part in file.iter_batches(_BATCH_CELLS // len(layout.names)):
                columns = [pa.chunked_array([_simple(cells)]) for cells in part.columns]
                yield Batch.of_columns(columns, row, len(columns))
                row += len(part)


def _simple(cells: pa.Array) -> pa.Array:
    """`cells` as int64, float64, booleans, timestamps in UTC or text."""
    is_type = pa.types
    if is_type.is_dictionary(cells.type):
        return _simple(cells.dictionary_decode())
    if is_type.is_boolean(cells.type):
        return cells
    if is_type.is_integer(cells.type):
        too_long = cells.type == pa.uint64() and (pc.max(cells).as_py() or 0) >= 2**63
        return cells.cast(pa.string() if too_long else pa.int64())
    if is_type.is_floating(cells.type):
        floats = cells.cast(pa.float64())
        return pc.if_else(pc.is_nan(floats), None, floats)
    if is_type.is_decimal(cells.type):
        return cells.cast(pa.string()).cast(pa.float64())
    if is_type.is_timestamp(cells.type) or is_type.is_date(cells.type):
        return cells.cast(TIMESTAMP, safe=False)
    if is_type.is_duration(cells.type):  # in seconds, as an estimator reads them
        microseconds = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    try:
        return cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records and raw bytes
        texts = [None if x is None else json.dumps(x, default=str) for x in cells.to_pylist()]
        return pa.array(texts, pa.string())
