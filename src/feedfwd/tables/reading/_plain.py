"""The quick route for cells written as programs write them, which pyarrow converts by itself."""

import re
from collections.abc import Iterable
from typing import Literal

import pyarrow as pa

from feedfwd.tables.reading._arrays import is_in, try_cast, without
from feedfwd.tables.reading._dates import TIMESTAMP

Kind = Literal["number", "date", "boolean", "text", "empty"]

PLAIN_GAPS = frozenset({"", "?", "NA", "N/A", "NaN", "nan", "NULL", "null", "None"})
SAMPLE = 64

_WHOLE = re.compile(r"-?\d{1,18}")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# 1.234 may be a thousand and more; 0.234, 1.23 and 1234.567 may not.
_PROVES_POINT = re.compile(r"[-+]?((0?|\d{4,})\.\d+|\d+\.(\d{0,2}|\d{4,}))|.*\..*[eE].*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")


def plain_type(sample: Iterable[str | None], expected: Kind | None) -> pa.DataType:
    """int64, float64 or a timestamp if `sample` can be read in just that one way; else text."""
    texts = {text for text in sample if text} - PLAIN_GAPS
    if texts and expected in ("number", None):
        if all(map(_WHOLE.fullmatch, texts)):
            return pa.int64()
        if all(map(_DECIMAL.fullmatch, texts)) and any(map(_PROVES_POINT.fullmatch, texts)):
            return pa.float64()
    if texts and expected in ("date", None) and all(map(_DATE.fullmatch, texts)):
        return TIMESTAMP
    return pa.string()


def plain_values(cells: pa.ChunkedArray, expected: Kind | None) -> pa.ChunkedArray | None:
    """`cells` converted to their plain type, if they all have it."""
    sample = (cells.drop_null() if cells.null_count else cells)[:SAMPLE].to_pylist()
    if (type := plain_type(sample, expected)) == pa.string():
        return None
    if PLAIN_GAPS.isdisjoint(sample) and (values := try_cast(cells, type)) is not None:
        return values
    return try_cast(without(cells, is_in(cells, PLAIN_GAPS)), type)
