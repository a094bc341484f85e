"""The quick route for cells written as programs write them, which pyarrow converts by itself."""

from typing import Literal

import pyarrow as pa

from feedfwd.tables.reading._arrays import is_in, matches, try_cast, without
from feedfwd.tables.reading._dates import TIMESTAMP

Kind = Literal["number", "date", "boolean", "text", "empty"]

PLAIN_GAPS = frozenset({"", "?", "NA", "N/A", "NaN", "nan", "NULL", "null", "None"})

# 1.234 may be a thousand and more; 0.234, 1.23 and 1234.567 may not.
_PROVES_POINT = r"[-+]?(?:(?:0?|\d{4,})\.\d+|\d+\.(?:\d{0,2}|\d{4,}))|.*\..*[eE].*"
_SAMPLE = 256


def plain_values(cells: pa.ChunkedArray, expected: Kind | None) -> pa.ChunkedArray | None:
    """`cells` as int64, float64 or timestamps, if there is just one way to read them all."""
    sample = _without_gaps(cells.drop_null()[:_SAMPLE]).drop_null()
    if not len(sample):
        return None
    types = [TIMESTAMP] if expected in ("date", None) else []
    if expected in ("number", None) and try_cast(sample, pa.float64()) is not None:
        types = [pa.int64(), pa.float64()]
    for type in types:
        if try_cast(sample, type) is None:
            continue
        if type == pa.float64() and not matches(sample, _PROVES_POINT).any():
            return None
        if (values := try_cast(_without_gaps(cells), type)) is not None:
            return values
    return None


def _without_gaps(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return without(cells, is_in(cells, PLAIN_GAPS))
