import errno
import io
import sys

import numpy as np
import pandas as pd
import pytest

import feedfwd as ff
from feedfwd.tables import writing

HEADER = "day;load;grade;code;y\n"
TRAINING = HEADER + "".join(
    f"{i % 28 + 1:02}/04/2020;{-200 if i % 9 == 0 else f'{i % 3 + 1},{i}25'};"
    f"{['None', 'Gas', '7'][i % 3]};{i * 100};{i % 7},5\n"
    for i in range(40)
)


def fitted(folder, text, target, estimator=ff.RBFRegressor):
    (folder / "train.csv").write_text(text)
    table = ff.read_table(folder / "train.csv")
    model = estimator(random_state=0).fit(table.drop(columns=target), table[target])
    model.save(folder / "model.ffwd")
    return model, table


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    model, _ = fitted(folder, TRAINING, "y")
    return folder / "model.ffwd", model


@pytest.fixture
def predict(run, tmp_path, trained):
    """Predict the rows of a text; gives the output as text cells, and what was printed."""

    def predict(text, *flags, model=trained[0]):
        (tmp_path / "new.csv").write_text(text)
        status, out, errors = run(
            "predict", model, tmp_path / "new.csv", "-o", tmp_path / "out.csv", *flags
        )
        if status:
            assert errors.count("\n") == 1
            raise ValueError(errors)
        return pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False), out

    return predict


@pytest.mark.parametrize(
    ("text", "load", "grade"),
    [
        (HEADER + "03/04/2020;1,234;None;500;", 1.234, "None"),
        (HEADER + "03/04/2020;-200;7;500;oops", np.nan, "7"),
        (HEADER + "03/04/2020;NA;Gas;500;1", np.nan, "Gas"),
        ("Code,extra,GRADE,Load,day,extra\n500,x,gas,1.234,2020-04-03,y", 1.234, "Gas"),
        ("Title\n\nday\tload\tgrade\tcode\n3 Apr 2020\t2\t7.0\t500", 2, "7"),
    ],
)
def test_one_row_is_read_as_the_training_table_was(predict, trained, text, load, grade):
    row = pd.DataFrame(
        [{"day": pd.Timestamp("2020-04-03"), "load": load, "grade": grade, "code": 500}]
    )
    output, _ = predict(text)
    assert list(output) == ["prediction"]
    assert output["prediction"].map(float).tolist() == trained[1].predict(row).tolist()


def test_the_training_range_settles_a_thousands_mark(predict):
    rows = [f"{HEADER}03/04/2020;2;Gas;{code};" for code in ("1,200", "1200")]
    assert predict(rows[0])[0].equals(predict(rows[1])[0])


def test_kept_columns_have_their_text_and_their_order(predict):
    ids = ["007", "1234567890123456789", " x ", "=1+1", ""]
    text = f"id;prediction;{HEADER}" + "".join(
        f'"{id}";old;03/04/2020;1,50;Gas;5;\n\n' for id in ids
    )
    output, _ = predict(text, "--keep", "id", "--keep", "load")
    assert list(output) == ["id", "load", "prediction"]
    assert output["id"].tolist() == [*ids[:3], "'=1+1", ""]
    assert set(output["load"]) == {"1,50"}
    assert list(predict(text, "--keep", "*")[0])[:3] == ["id", "input_prediction", "day"]


def test_unusual_rows_are_counted(predict):
    rows = ["03/04/2020;2;Gas;5;", "03/04/2020;90;Oil;5;", "03/04/2020;2;Gas;99999;"]
    _, printed = predict(HEADER + "\n".join(rows))
    assert "2 rows far outside the training range, in load, code; the first is row 3" in printed
    assert "1 row with a category that was not learned, in grade" in printed
    assert "Warning" not in predict(HEADER + rows[0])[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day;laod;grade;code\n03/04/2020;2;Gas;5", "no column 'load'; the nearest name is 'laod'"),
        (HEADER + "03/04/2020;heavy;Gas;5;", "row 2, column 'load' must be a number, got 'heavy'"),
        (HEADER + "03/04/2020;inf;Gas;5;", "row 2, column 'load' must be a finite number"),
        ("03/04/2020;2;Gas;5", "no row seems to be a header.*--header 0"),
        (HEADER, "no rows of data"),
    ],
)
def test_bad_input_leaves_the_earlier_output(predict, tmp_path, text, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ValueError, match=rf"new\.csv: .*{message}"):
        predict(text)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_full_disk_leaves_the_earlier_output(predict, tmp_path, monkeypatch):
    def write_half(table, file, name):
        file.write(b"predic")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "write_tables", write_half)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ValueError, match=r"out\.csv: No space left"):
        predict(TRAINING)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_input_is_not_overwritten(run, trained, tmp_path):
    (table := tmp_path / "new.csv").write_text(TRAINING)
    assert run("predict", trained[0], table, "--output", table)[0] == 1
    assert table.read_text() == TRAINING


def test_a_pipeline_gets_only_predictions(run, trained, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TRAINING.encode())))
    _, out, errors = run("predict", trained[0], "-")
    assert pd.read_csv(io.StringIO(out)).shape == (40, 1)
    assert errors.startswith("Read standard input")


def test_columns_without_names_go_by_position(predict, tmp_path):
    rows = [f"{i * i}.5 {i % 5} {i % 3}" for i in range(20)]
    model, table = fitted(tmp_path, "\n".join(rows), "1")
    path, expected = tmp_path / "model.ffwd", model.predict(table[7:8])[0]
    for text in rows[7], "2,1":
        assert float(predict(text, model=path)[0]["prediction"][0]) == expected
    with pytest.raises(ValueError, match="must have 2 or 3 columns, got 4"):
        predict("1,2,3,4", model=path)
    assert len(predict("03/04/2020;2;Gas;5", "--header", "0")[0]) == 1


@pytest.mark.parametrize(
    ("estimator", "target", "names"),
    [
        ("RBFClassifier", "kind", ["prediction", "probability_a", "probability_b"]),
        ("PerceptronClassifier", "kind", ["prediction", "score_b"]),
        ("RBFRegressor", ["x", "y"], ["prediction_x", "prediction_y"]),
    ],
)
def test_the_columns_of_the_output(predict, tmp_path, estimator, target, names):
    text = "x,y,kind\n" + "".join(f"{i},{i % 4},{'ab'[i > 9]}\n" for i in range(20))
    model, table = fitted(tmp_path, text, target, getattr(ff, estimator))
    output, _ = predict(text, model=tmp_path / "model.ffwd")
    assert list(output) == names
    expected = model.predict(table).reshape(20, -1)
    assert (output.iloc[:, : expected.shape[1]].to_numpy().astype(expected.dtype) == expected).all()


def test_flags_override_what_the_model_remembers(predict):
    def printed(*flags):
        return predict(f"{HEADER}03/04/2020;-200;Gas;-7;", *flags)[1]

    assert "gaps: 1 in 1 column" in printed()
    assert "gaps:" not in printed("--missing", "")
    assert "gaps: 2 in 2" in printed("--missing", "-200", "--missing", "-7", "--decimal", ",")
    assert "month first" in printed("--date-order", "mdy")
