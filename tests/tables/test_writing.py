import csv
import gzip
import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedfwd.tables.writing import format_of, write_tables


def written(columns, name="out.csv"):
    table = pa.table(columns)
    write_tables([table[:1], table[1:]], file := io.BytesIO(), name=Path(name))
    return file.getvalue()


def cells(data, delimiter=","):
    return list(csv.reader(io.StringIO(data.decode(), newline=""), delimiter=delimiter))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-cmd|' /C'!A0"])
def test_formulas_stay_text_in_cells_and_in_names(text):
    assert cells(written({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["-5", "+1.5e-3", "-1,5", "-12 %", "-", "007", "a=b", " x "])
def test_other_text_is_unchanged(text):
    assert cells(written({"x": [text]}))[1] == [text]


def test_a_semicolon_cannot_start_a_new_cell():
    assert cells(written({"x": ["a;=1+1"]}), ";")[1] == ["a;=1+1"]


@given(st.text('a,;"\t\r\n é').map("x{}".format), st.floats(allow_nan=False))
def test_text_and_numbers_read_back_exactly(text, number):
    _, (read_text, read_number) = cells(written({"a": [text], "b": [number]}))
    assert (read_text, float(read_number)) == (text, number)


def test_the_name_chooses_the_format():
    columns = {"a": ["=x", None], "b": [1, 2]}
    assert gzip.decompress(written(columns, "OUT.TSV.GZ")) == b"a\tb\n'=x\t1\n\t2\n"
    parquet = pa.BufferReader(written(columns, "out.parquet"))
    assert pyarrow.parquet.read_table(parquet).to_pydict() == columns
    with pytest.raises(ValueError, match=r"\.csv, \.tsv or \.parquet, got out\.xlsx"):
        format_of(Path("out.xlsx"))
