"""Any table, written in any dialect, reads back equal."""

import csv
import datetime as dt
import gzip
import io
from dataclasses import dataclass

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from feedfwd.tables.reading import _decoding, _text

WORDS = ["red", "None", "NA", "New York", "a,b", "x;y", 'say "hi"', "two\nlines", "20 °C or so"]
CELLS = {
    "whole": st.integers(-90, 5 * 10**6),  # no number that would mark a gap
    "decimal": st.integers(-9000, 10**9).map(lambda n: n / 100),
    "percent": st.integers(0, 2000).map(lambda n: n / 1000),
    "date": st.dates(dt.date(1970, 1, 1), dt.date(2060, 1, 1)),
    "text": st.sampled_from(WORDS),
}
# Every table has this row somewhere, so that no dialect leaves it ambiguous.
DECIDING = {"whole": 1234567, "decimal": 0.25, "percent": 0.125, "text": "温度很高"}
DECIDING["date"] = dt.date(2020, 1, 31)


@dataclass
class Dialect:
    delimiter: str
    decimal: str
    thousands: bool
    date: str
    gap: str
    line_end: str
    encoding: str
    quote_all: bool
    padding: str
    extras: set[str]

    def cell(self, kind, value):
        if value is None:
            return "" if kind == "text" else self.gap
        if kind in ("text", "date"):
            return value if kind == "text" else value.strftime(self.date)
        grouping = "," if self.thousands else ""
        text = format(value, ".1%" if kind == "percent" else grouping)
        return text.translate(str.maketrans(".,", ",.")) if self.decimal == "," else text

    def write(self, names, kinds, rows):
        lines = [[self.cell(*pair) for pair in zip(kinds, row, strict=True)] for row in rows]
        if "header again" in self.extras:
            lines.insert(len(lines) // 2 + 1, names)
        if "empty row" in self.extras:
            lines.insert(1, [""] * len(names))
        if "units" in self.extras:
            lines.insert(0, ["" if kind == "text" else "[kg]" for kind in kinds])
        trailing = ["", ""] if "empty columns" in self.extras else []
        lines = [[cell + self.padding for cell in line] + trailing for line in [names, *lines]]
        if "title" in self.extras:
            lines = [["Results of the trial"], [], *lines]
        text = io.StringIO()
        quoting = csv.QUOTE_ALL if self.quote_all else csv.QUOTE_MINIMAL
        csv.writer(text, delimiter=self.delimiter, quoting=quoting, lineterminator="\n").writerows(
            lines
        )
        data = text.getvalue().replace("\n", self.line_end).encode(self.encoding)
        return gzip.compress(data) if "gzip" in self.extras else data


DIALECTS = st.builds(
    Dialect,
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    date=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]),
    gap=st.sampled_from(["", "?", "NA", "***", "None"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    padding=st.sampled_from(["", " "]),
    extras=st.sets(
        st.sampled_from(["title", "units", "empty row", "empty columns", "header again", "gzip"])
    ),
)


@st.composite
def tables(draw):
    others = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))
    kinds = draw(st.permutations(["whole", *others]))
    cells = [
        CELLS[k] if i == kinds.index("whole") else st.none() | CELLS[k] for i, k in enumerate(kinds)
    ]
    rows = draw(st.lists(st.tuples(*cells), max_size=12))
    rows.insert(draw(st.integers(0, len(rows))), tuple(DECIDING[kind] for kind in kinds))
    return ["t", "T", "flow rate", "温度", "cost, net"][: len(kinds)], kinds, rows


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(table=tables(), dialect=DIALECTS, block=st.sampled_from([48, 2**15]))
def test_any_table_reads_back_equal(read, monkeypatch, table, dialect, block):
    monkeypatch.setattr(_decoding, "FIRST_BLOCK", block)
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_COLUMN", block)
    names, kinds, rows = table
    expected = pd.DataFrame(rows, columns=names)
    for name, kind in zip(names, kinds, strict=True):
        if kind == "date":
            expected[name] = pd.to_datetime(expected[name]).dt.as_unit("us")
    assert_frame_equal(read(dialect.write(*table)), expected, check_exact=True)
