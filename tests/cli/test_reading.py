import sys

from feedfwd.cli._reading import ReadOptions, describe, scan_table


def test_the_account_of_a_table(tmp_path, capsys):
    path = tmp_path / "air.csv"
    path.write_text("Air\nday;co;site\x1b;id\n31/01/2020;1,5;a;1\n01/02/2020;?;b;2\n")
    describe(scan_table(path, None, ignore=["id"], whole=True).whole(), sys.stdout)
    assert capsys.readouterr().out.splitlines() == [
        f"Read {path} (ASCII text, semicolons): 2 rows, 3 columns",
        "  numbers: co",
        "  dates: day",
        "  text: site\\x1b",
        "  gaps: 1 in 1 column",
        "  left out row 1: above the table (--header overrides)",
        "  left out column id: not asked for",
        "  column day: day first (--date-order overrides)",
        "  column co: decimal commas",
    ]


def test_columns_come_back_as_they_were_asked_for(tmp_path):
    (path := tmp_path / "table.csv").write_text("Price,t,T,zip,junk\n-5,1,2,007,inf\n")
    roles = {"needed": ["price"], "only": ["T", "zip"], "categorical": ["ZIP"]}
    table = scan_table(path, ReadOptions(missing=["-5"]), **roles, whole=True).whole().frame
    assert table.fillna(0).to_dict("records") == [{"price": 0, "T": 2, "zip": "007"}]
