import datetime as dt
import decimal
import gzip
import io
import sys

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pandas.testing import assert_frame_equal

from feedfwd.tables.reading import _batch, _decoding, read_table

TEXT = "x,y\n1,a\n2,b\n"


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8-sig", "温度"),
        ("utf-16", "温度"),
        ("utf-16-le", "T"),
        ("gbk", "收盘价"),
        ("cp1252", "T (°C)"),
        ("cp1252", "Größe"),
    ],
)
def test_encodings(read, encoding, name):
    assert read(f"{name},y\r\n1,2\r\n".encode(encoding)).to_dict("list") == {name: [1], "y": [2]}


def test_one_chinese_name_among_english_text(read):
    text = "温度,remark\n" + "1,nothing to report from the station\n" * 50
    assert list(read(text.encode("gbk"))) == ["温度", "remark"]


def test_the_first_accent_may_come_late(read):
    text = "x,y\n" + "1,Paris\n" * 30_000 + "2,Zürich\n"
    assert read(text.encode("cp1252"))["y"].iloc[-1] == "Zürich"


def test_the_encoding_can_be_given(read):
    assert list(read("город,y\n1,2".encode("koi8-r"), encoding="koi8-r")) == ["город", "y"]
    with pytest.raises(ValueError, match=r"not all utf-8.*--encoding"):
        read("é,y\n1,2".encode("cp1252"), encoding="utf-8")
    with pytest.raises(ValueError, match="no text encoding 'klingon'"):
        read(TEXT, encoding="klingon")


def test_gzip_and_standard_input(read, monkeypatch):
    packed = gzip.compress(TEXT.encode())
    assert_frame_equal(read(packed, "any.name"), read(TEXT))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert_frame_equal(read_table("-"), read(TEXT))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Data")
    for row in [
        ["Title"],
        [],
        [None, "day", "x", "code", "ok"],
        [None, dt.date(2020, 4, 3), 1.234, "A1", True],
        [None, dt.datetime(2020, 4, 5, 10, 30), "NA", 7, False],
        [None, None, 2, "B2", False],
    ]:
        sheet.append(row)
    other = book.create_sheet("2021")
    other.append(["z"]), other.append([5])
    book.save(path := tmp_path / "book.xlsx")

    expected = {
        "day": pd.to_datetime(["2020-04-03 00:00", "2020-04-05 10:30", None]).as_unit("us"),
        "x": [1.234, None, 2],
        "code": ["A1", "7", "B2"],
        "ok": [True, False, False],
    }
    assert_frame_equal(read_table(path), pd.DataFrame(expected))
    for name in "2021", "3", 3:
        assert read_table(path, sheet=name).to_dict("list") == {"z": [5]}
    with pytest.raises(ValueError, match=r"one of \['Sheet', 'Data', '2021'\].*got 'Dta'"):
        read_table(path, sheet="Dta")


def test_a_workbook_may_have_numbers_as_text_beside_its_own(tmp_path):
    table = pd.DataFrame({"own": [1.234], "thousands": ["1.234"], "comma": ["2,5"]})
    table.to_excel(path := tmp_path / "book.xlsx", index=False)
    assert read_table(path).iloc[0].tolist() == [1.234, 1234, 2.5]


def test_parquet(tmp_path):
    columns = {
        "small": pa.array([1, 2], pa.int8()),
        "code": pa.array(["007", "010"]).dictionary_encode(),
        "dirty": ["1.5", "?"],
        "price": [decimal.Decimal("1.10"), None],
        "day": [dt.date(2020, 4, 3), None],
        "when": pa.array([0, 3600], pa.timestamp("s", "Asia/Tokyo")),
        "nested": [[1], None],
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "table.parquet")
    assert read_table(path).iloc[0].tolist() == [
        *(1, "007", 1.5, 1.1),
        *(pd.Timestamp("2020-04-03"), pd.Timestamp("1970-01-01"), "[1]"),
    ]
    assert read_table(path, categorical="small")["small"].tolist() == ["1", "2"]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"table\.parquet: the Parquet file is damaged"):
        read_table(path)


def test_parquet_keeps_a_named_index_and_leaves_out_row_numbers(tmp_path):
    table = pd.DataFrame({"x": [1.5, 2.5, 3.5]}, index=[5, 3, 9])
    table.to_parquet(path := tmp_path / "table.parquet")
    assert list(read_table(path)) == ["x"]
    table.rename_axis("id").to_parquet(path)
    assert list(read_table(path)) == ["x", "id"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "got image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "got image/jpeg"),
        (b'[{"x": 1, "y": 2},\n{"x": 3, "y": 4}]', "got JSON"),
        (b"PK\x03\x04 and no more", "an archive or a damaged workbook"),
        (gzip.compress(TEXT.encode())[:-9], "the gzip file is damaged"),
    ],
    ids=["png", "jpeg", "json", "zip", "gzip"],
)
def test_other_files_are_refused_by_name(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(content)


def test_a_folder_or_a_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(IsADirectoryError, match=f"got a folder.*{tmp_path.name}"):
        read_table(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (_batch, "MAX_COLUMNS", 1, "at most 1 columns, got 2"),
        (_batch, "MAX_CELLS", 3, "at most 3 cells"),
        (_batch, "MAX_BYTES", 5, "at most 5 bytes"),
        (_decoding, "MAX_LINE", 100, "a line may have at most 100 bytes"),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_limits(read, monkeypatch, module, limit, value, message):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(ValueError, match=message):
        read(TEXT + "3," + "c" * 70_000)
