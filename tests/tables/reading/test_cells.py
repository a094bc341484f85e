import math

import pandas as pd
import pytest

NAN = math.nan


@pytest.fixture
def column(read):
    """Read cells as the column "x" of a file with tabs."""

    def column(cells, **options):
        lines = [f"{row}\t{cell}" for row, cell in enumerate(cells)]
        return read("\n".join(["id\tx", *lines]), **options)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1 234,5", "2\u00a0000"], [1234.5, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["12.3%", "7 %", "0", "1e1%"], [0.123, 0.07, 0, 0.1]),
        (["$1,234", "-$5", "($7)"], [1234, -5, -7]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["12 kg", "3.5kg", "4"], [12, 3.5, 4]),
        (["\u22121.5", "(2)", "3-", "+4"], [-1.5, -2, -3, 4]),
        (["－５．２", "１２"], [-5.2, 12]),
        (["3504.", "-.17", "2.20E+12"], [3504, -0.17, 2.2e12]),
        (["1", "?", "NA", "***", "None", "", "#DIV/0!", "nan"], [1, *[NAN] * 7]),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells).tolist() == pytest.approx(values, rel=0, abs=0, nan_ok=True)


def test_long_identifiers_keep_every_digit(column):
    assert column(["1234567890123456789", "7"]).tolist() == [1234567890123456789, 7]
    assert column(["1234567890123456789", ""])[0] == "1234567890123456789"
    assert column(["92345678901234567891", "7"])[0] == "92345678901234567891"


def test_an_ambiguous_mark_is_settled_by_another_column_or_by_the_user(read):
    assert read("a;b\n1,234;0,5")["a"][0] == 1.234
    table = read("a;b\n1,234;0.5")
    assert table["a"][0] == 1234
    assert table.attrs["notes"] == ["column a: 1,234 read as 1234 (--decimal overrides)"]
    assert read("a;b\n1,234;5", decimal=",")["a"][0] == 1.234
    assert read("a;b\n1.234;5", decimal=",")["a"][0] == 1234
    for cell in "1,234", "1.234":
        with pytest.raises(ValueError, match=f"row 3, column 'a'.*'{cell}'.*--decimal"):
            read(f"a;b\n7;1\n{cell};5")


def test_percent_can_stay_in_points(read, column):
    assert read("Humidity (%),x\n37%,1").iloc[0, 0] == 37
    assert column(["12.5%"], percent="points")[0] == 12.5


@pytest.mark.parametrize("stray", ["<0.01", "about 3", "12 kg", "2,5", "5%"])
def test_a_stray_cell_is_named(column, stray):
    cells = ["1.5", stray, "2.25", "4.5"]
    with pytest.raises(ValueError, match=f"row 3, column 'x' must be a number, got '{stray}'"):
        column(cells)
    assert column(cells, missing=stray).isna().tolist() == [False, True, False, False]
    assert column(cells, numeric="x").isna().tolist() == [False, True, False, False]
    assert column(cells, categorical="x").tolist() == cells


def test_a_stray_cell_in_the_first_row_is_not_taken_for_units(read):
    with pytest.raises(ValueError, match="row 2, column 'x'"):
        read("name,x\nann,pending\nbob,2\ncy,3\ndee,4")


def test_measurements_mostly_below_a_limit_are_not_categories(column):
    with pytest.raises(ValueError, match=r"got '<0\.01'"):
        column([f"{i}.5" for i in range(20)] + ["<0.01"] * 40)


def test_a_fault_in_an_ignored_column_does_not_matter(read):
    assert list(read("a,b,c,c\n1,2,0,0\n3,inf,0,0\n5,x,0,0", ignore=["b", "c"])) == ["a"]


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinities_are_refused(column, cell):
    for first in "1", "1.5", "1,5":
        with pytest.raises(ValueError, match="row 3, column 'x' must be a"):
            column([first, cell])


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Gas", "NA", "?"],
        ["None", "None"],
        ["0", "1", "2", "3+"] * 5,
        ["3A", "4A", "1st"],
        ["1.2.3", "1.2.10"],
        ["18.00.00", "19.00.00"],
        ["mW", "MW", "MW", "MW", "MW"],
        ["AAA", "Aaa"] * 4,
        ['5" nail', "inf"],
    ],
)
def test_text_stays_as_it_is(column, cells):
    assert column(cells).tolist() == cells


def test_text_that_holds_many_numbers_is_reported(read):
    assert "15 of its cells are numbers" in read("x\n" + "0\n1\n2\n3+\n" * 5).attrs["notes"][0]


def test_a_stray_spelling_is_merged_and_reported(read):
    text = "x,y\nYes,Zürich\nyes,Zu\u0308rich\nYes,Paris\nNo,paris\nNo,Paris"
    table = read(text)
    assert (set(table["x"]), set(table["y"])) == ({"Yes", "No"}, {"Zürich", "Paris"})
    assert "column x: 'yes' read as 'Yes' (--keep-case overrides)" in table.attrs["notes"]
    assert set(read(text, keep_case=True)["x"]) == {"Yes", "yes", "No"}


def test_slips_of_typing_are_merged(column):
    slips = ["No Holiday.", "No\xa0Holiday", "No  Holiday", "Ｎｏ Holiday", "No Holiday\0"]
    assert set(column(["No Holiday"] * 9 + slips)) == {"No Holiday"}


def test_booleans(column):
    assert column(["true", "FALSE", "True"]).to_numpy().tolist() == [True, False, True]
    assert column(["true", "NA"]).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        *((cell, "2024-01-31") for cell in ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24"]),
        *(
            (cell, "2024-01-31")
            for cell in ["31.01.2024", "31 Jan 2024", "31-JAN-24", "2024年1月31日"]
        ),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("03.04.2020", "2020-04-03"),
        ("05/05/2020", "2020-05-05"),
        ("2024-02", "2024-02-01"),
        ("Feb 2024", "2024-02-01"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("31/01/2024 1:05:09.25 pm", "2024-01-31 13:05:09.25"),
        ("2024-01-31T10:00:00-03:30", "2024-01-31 13:30"),
        ("2024-01-31T10:00:00Z", "2024-01-31 10:00"),
    ],
)
def test_dates(column, cell, iso):
    assert column([cell, "?"]).tolist() == [pd.Timestamp(iso), pd.NaT]


def test_an_ambiguous_date_is_settled_by_another_cell_or_by_the_user(read, column):
    march, april = pd.Timestamp("2020-03-04"), pd.Timestamp("2020-04-03")
    assert column(["03/04/2020", "13/04/2020"])[0] == april
    assert read("a,b\n03/04/2020,04/13/2020")["a"][0] == march
    assert column(["03/04/2020"], date_order="mdy")[0] == march
    assert column(["20/03/04"], date_order="ymd")[0] == march
    assert column(["20200304"], dates="x")[0] == march
    with pytest.raises(ValueError, match=r"row 2, column 'x': '03/04/2020'.*--date-order"):
        column(["03/04/2020"])


@pytest.mark.parametrize("stray", ["30/02/2020", "04/25/2020", "soon"])
def test_an_impossible_date_is_named(column, stray):
    with pytest.raises(ValueError, match=f"row 4, column 'x' must be a date.*'{stray}'"):
        column(["13/01/2020", "14/01/2020", stray])


@pytest.mark.parametrize(
    ("rest", "extreme", "count", "is_gap"),
    [
        (range(-5, 40), -200, 2, True),
        (range(600, 2000, 50), -200, 2, True),
        (range(0, 10**6, 10**4), -999, 2, True),
        (range(18, 90), 999, 3, True),
        (range(-5, 40), -999, 1, False),
        (range(800), -1, 50, False),
        (range(-150, 150), -200, 2, False),
        (range(-400, 500, 100), -500, 2, False),
        (range(100, 900), 999, 5, False),
        ([0] * 90 + list(range(1000, 8000, 700)), 99999, 2, False),
        (range(50), 5000, 3, False),
    ],
)
def test_markers_are_gaps_and_real_extremes_stay(column, rest, extreme, count, is_gap):
    assert column([*rest, *[extreme] * count]).isna().sum() == count * is_gap


def test_a_marker_is_reported_holds_for_other_columns_and_can_be_overridden(read):
    text = "a,b,c\n1,5,-300\n-200,7,-200\n3,-200,100\n-200,6,-150"
    table = read(text)
    assert table.isna().sum().tolist() == [2, 1, 0]
    assert table.attrs["notes"] == ["columns a, b: -200 read as a gap (--missing overrides)"]
    assert read(text, missing=[]).isna().sum().tolist() == [0, 0, 0]
    assert read(text, missing=[-300, 7]).isna().sum().tolist() == [0, 1, 1]
