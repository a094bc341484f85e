import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

HEADER = "day,site,flow"
ROWS = "1,north,2.5\n2,south,3.25\n3,north,10.5"
TABLE = pd.DataFrame(
    {"day": [1, 2, 3], "site": ["north", "south", "north"], "flow": [2.5, 3.25, 10.5]}
)

SAME_TABLE = {
    "title": f"River flow\n\n{HEADER}\n{ROWS}",
    "title with a comma": f"River flow, 2020\n{HEADER}\n{ROWS}",
    "title with many commas": f"Flow, at two, or more, sites\n{HEADER}\n{ROWS}",
    "rule": f"day|site|flow\n---|---|---\n{ROWS.replace(',', '|')}",
    "padded title": f"River flow,,\n,,\n{HEADER}\n{ROWS}",
    "details": f"Exported,2020-01-01\nBy,lab\n\n{HEADER}\n{ROWS}",
    "padded details": f"Exported,2020-01-01,\nRows,3,\n,,\n{HEADER}\n{ROWS}",
    "comments": f"# made by a logger, version 2, build 7\n# do not edit\n{HEADER}\n{ROWS}",
    "separator line": f"sep=,\n{HEADER}\n{ROWS}",
    "code fence": f"```csv\n{HEADER}\n{ROWS}\n```\n",
    "group names": f"when,where,where\n{HEADER}\n{ROWS}",
    "units": f"{HEADER}\nd,,m3/s\n{ROWS}",
    "one unit": f"{HEADER}\n,,%\n{ROWS}",
    "units in brackets": f"{HEADER}\n[-],[-],[m3/s]\n{ROWS}",
    "empty rows": f"{HEADER}\n\n1,north,2.5\n,,\n  \n2,south,3.25\n3,north,10.5\n,,\n\n",
    "empty last columns": f"{HEADER},,\n1,north,2.5,,\n2,south,3.25\n3,north,10.5,,",
    "trailing commas on rows": f"{HEADER}\n1,north,2.5,\n2,south,3.25,\n3,north,10.5,",
    "empty first column": f",{HEADER}\n,1,north,2.5\n,2,south,3.25\n,3,north,10.5",
    "header again": f"{HEADER}\n1,north,2.5\n\nTwo\n\ufeff{HEADER}\n2,south,3.25\n3,north,10.5",
    "total": f"{HEADER}\n{ROWS}\nTotal,,16.25",
    "notes below": f"{HEADER}\n{ROWS}\n\nSource: a gauge, mostly\nEnd",
    "spaces": ' day , site ,flow \n 1, north , 2.5\n2, "south", 3.25\n3,north ,10.5 ',
    "pandas index": f",{HEADER}\n0,1,north,2.5\n1,2,south,3.25\n2,3,north,10.5",
    "R row names": f"{HEADER}\n1,1,north,2.5\n2,2,south,3.25\n3,3,north,10.5",
    "semicolons": "day;site;flow\n1;north;2,5\n2;south;3,25\n3;north;10,5",
    "bars": "day|site|flow\n1|north|2.5\n2|south|3.25\n3|north|10.5",
    "aligned": 'day  site    flow\n  1  north    2.5\n  2 "south"\t3.25\n  3  north   10.5 ',
    "numpy header": "# day site flow\n1 north 2.5\n2 south 3.25\n3 north 10.5",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_layouts_give_the_same_table(read, text):
    assert_frame_equal(read(text), TABLE)


def test_every_row_and_column_left_out_is_reported(read):
    table = read(f"Title\n{HEADER},\nd,,m3/s\n{ROWS}\n\n{HEADER}\n4,x,1\nTotal,,17", ignore="site")
    assert table.attrs["notes"] == [
        "left out row 1: above the table (--header overrides)",
        "left out row 3: units (--first-row overrides)",
        "left out row 7: empty",
        "left out row 8: the header or its title again",
        "left out row 10: below the table (--footer overrides)",
        "left out column 4: empty and without a name",
        "left out column site: not asked for",
    ]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (ROWS, ["1", "2", "3"], 3),
        ("Title\n" + ROWS, ["1", "2", "3"], 3),
        ("% of rooms,b\n1,2\n3,4", ["% of rooms", "b"], 2),
        ("# rooms,b\nx,y\nz,w", ["# rooms", "b"], 2),
        ("a,b,under 80\na,b,80-89\nc,b,90-99\na,d,80-89", ["1", "2", "3"], 4),
        ("1,5;2,5\n3,5;4,5", ["1", "2"], 2),
        ("1,2,3\n5,3,9", ["1", "2", "3"], 2),
        ("?,2,3\n5,3,9\n1,1,1", ["1", "2", "3"], 3),
        ("7,,,\n5,3,9,1\n1,1,1,1", ["1", "2", "3", "4"], 3),
        ("p,x\ne,x\np,y\ne,y", ["1", "2"], 4),
        ("colour,shape\nred,round\nred,flat", ["colour", "shape"], 2),
        ("country,2019,2020\nPeru,1.5,2.5\nChad,4,3", ["country", "2019", "2020"], 2),
        ("0,1,2\n0.5,0.25,7\n0.1,0.2,3", ["0", "1", "2"], 2),
        ("0,1,target\n0.5,0.25,7\n0.1,0.2,3", ["0", "1", "target"], 2),
        ("t,T\n1,2", ["t", "T"], 1),
        ("# of rooms,#\n1,2\n3,4", ["# of rooms", "#"], 2),
        ("x\n1,5\n2,5", ["x"], 2),
        ('x\n1\n""\n\n2', ["x"], 3),
        ("city\nNew York\nLos Angeles", ["city"], 2),
        ("first name,room no\nAl B,Room 1", ["first name", "room no"], 1),
        ("id,tags\n1,a;b\n2,c;d", ["id", "tags"], 2),
        ("home town    age\nNew York     31\nRome         4", ["home town", "age"], 2),
        ("name,x,y\nann,1,2\nbob,3,4\ncy,,", ["name", "x", "y"], 3),
        ("name,x\nTotal,1\nShell,2\nTotal,3", ["name", "x"], 3),
    ],
)
def test_header_and_rows_are_told_apart(read, text, names, rows):
    table = read(text)
    assert (list(table), len(table)) == (names, rows)


def test_options_override_the_layout(read):
    assert list(read(ROWS, header=1)) == ["1", "north", "2.5"]
    assert len(read("colour,shape\nred,round", header=0)) == 2
    assert list(read(f"{HEADER}\n{ROWS}", first_row=3, footer=1)["day"]) == [2]
    assert len(read("name,x\na,1\nb,2\nTotal,3", footer=0)) == 3
    assert list(read("a:b\n1:2", delimiter=":")) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (" \n,,\n", "the file is empty"),
        (HEADER, "no rows of data below the header"),
        (f"{HEADER}\n{ROWS}\n4,east", "row 5 must have 3 cells like the rest of the table, got 2"),
        (f"{HEADER}\n1,a,2,9\n{ROWS}", "row 2 must have 3 cells like the rest of the table, got 4"),
        (f"{HEADER}\n1,a\n{ROWS}", "row 2 must have 3 cells"),
        (f"{HEADER}\n{ROWS}\n4", "row 5 must have 3 cells"),
        (f"{HEADER}\n1,a,2,5\n7,b,3,5\n3,c,1,5", "row 2 must have 3 cells"),
        ("name,x\nann,1\nbob\ncy,3", "row 3 must have 2 cells"),
        ("a,b,a\n1,2,3", "columns 1 and 3 are both called 'a'"),
        (f'{HEADER}\n1,"a,2\n2,b,3\n3,"c,4\n', "row 2 has a quote that is not closed"),
        (f'{HEADER}\n1,a,2\n2,b,"3\n3,c,4\n', "row 3 has a quote that is not closed"),
    ],
)
def test_a_fault_is_one_line_that_names_its_place(read, text, message):
    with pytest.raises(ValueError, match=rf"\A\S*table\.csv: .*{message}.*\Z"):
        read(text)
