"""Reading tables as people really save them.

A file is opened as a `Source` of batches of rows. One pass over them, a `Scan`, fills a `Survey`
of each column, from which a `Plan` is made: the layout, and a `Parser` for each column. The plan
then turns any batch into values, whatever the other batches hold.
"""

from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._read import read_batches, read_parts, read_table
from feedfwd.tables.reading._request import Request
from feedfwd.tables.reading._scan import Reading, Scan, naming, read
from feedfwd.tables.reading._spelling import Spelling

__all__ = [
    "Options",
    "Reading",
    "Request",
    "Scan",
    "Spelling",
    "naming",
    "read",
    "read_batches",
    "read_parts",
    "read_table",
]
