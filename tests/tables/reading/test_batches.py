"""A file reads the same however it is cut into batches, and its last row counts like its first."""

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from feedfwd.tables.reading import Options, Request, _plan, read_table
from feedfwd.tables.reading._opening import open_source

pytestmark = pytest.mark.usefixtures("small_blocks")


def numbered(cell, count=60):
    return "id;x\n" + "".join(f"{row};{cell}\n" for row in range(count))


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("7", "2.5", 7.0, 2.5),
        ("7", "2,5", 7.0, 2.5),
        ("1.234", "2,5", 1234.0, 2.5),
        ("", "word", None, "word"),
        ("03/04/2020", "04/13/2020", pd.Timestamp("2020-03-04"), pd.Timestamp("2020-04-13")),
    ],
)
def test_the_last_row_can_decide(read, early, late, first, last):
    column = read(f"{numbered(early)}60;{late}")["x"]
    assert column.iloc[-1] == last
    assert pd.isna(column[0]) if first is None else column[0] == first


def test_numbers_that_turn_out_to_be_codes_keep_their_text(read):
    column = read(numbered("007") + "".join(f"0;A{row}\n" for row in range(70)))["x"]
    assert column[:60].tolist() == ["007"] * 60


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("60;oops", "row 62, column 'x' must be a number"),
        ("60;inf", "row 62, column 'x' must be a finite number"),
        ("60", "row 62 must have 2 cells"),
        ("60;1;2", "row 62 must have 2 cells"),
        ('60;"1', "row 62 has a quote"),
    ],
)
def test_a_late_fault_has_its_row_number(read, row, message):
    with pytest.raises(ValueError, match=message):
        read(f"{numbered(0.5)}{row}\n" + "61;0.5\n" * 40)


@pytest.mark.parametrize("shift", range(12))
def test_odd_rows_and_quoted_line_ends_may_fall_on_any_boundary(read, shift):
    rows = 'a,1,"two\nlines"\n' * 3 + 'b,2, "x,y"\n' + "c,3,plain\n" * 9
    header = "name,n,note\n"
    text = f"{header}z,0,{'z' * (1 + 10 * shift)}\n{rows}\nPart two,,\n{header}{rows}Total,75,\n"
    assert read(text)["note"][1:].tolist() == (["two\nlines"] * 3 + ["x,y"] + ["plain"] * 9) * 2


@pytest.mark.parametrize("rows", [2, 60])
def test_the_table_can_be_changed(read, rows):
    table = read(numbered(0.5, rows))
    table.loc[0, "x"] = table.loc[0, "id"] = 7
    assert table.loc[0].tolist() == [7, 7]


def test_threads_give_the_same_table(read, monkeypatch):
    text = numbered("1,5", 300)
    monkeypatch.setattr(pa, "cpu_count", lambda: 1)
    alone = read(text)
    monkeypatch.setattr(pa, "cpu_count", lambda: 3)
    monkeypatch.setattr(_plan, "_THREADED_CELLS", 0)
    assert_frame_equal(read(text), alone)


def test_a_plan_applied_to_each_batch_gives_the_table(tmp_path):
    (path := tmp_path / "table.csv").write_text(numbered("7") + "60;-999\n61;-999\n62;2,5\n")
    plan = _plan.make_plan(open_source(path, Options()), Options(), Request())
    parts = [plan.apply(batch) for batch in plan.batches()]
    assert len(parts) > 3
    assert_frame_equal(pa.concat_tables(parts).to_pandas(), read_table(path))
    assert read_table(path)["x"].isna().sum() == 2
