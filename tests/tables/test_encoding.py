import datetime as dt

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from feedfwd.tables.columns import UNSEEN, Category, Date, FreeText, Number
from feedfwd.tables.encoding import MAX_LEVELS, Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.frames import as_table


def fitted(cells, scaling="standard"):
    return Encoding.fit(pd.DataFrame({"a": cells}), scaling)


def inputs(encoding, cells):
    rows = encoding.read(pd.DataFrame({"a": cells}))
    return Encoder(encoding.columns, torch.float32)(torch.from_numpy(rows)).numpy()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([1, 2, None], Number),
        ([True, False, None], Number),
        (pd.array([1, None], "Int64"), Number),
        (pd.to_timedelta([1, 2], "h"), Number),
        ([str(i / 7) for i in range(50)], Number),
        ([dt.date(2020, 1, 1), None], Date),
        (pd.date_range("2020", periods=3, tz="Asia/Tokyo"), Date),
        (["1", "2"], Category),
        ([f"{i:05}" for i in range(50)], Category),
        (pd.Categorical(range(50)), Category),
        (["a fine film, well told", "nothing much to see here"], FreeText),
        (["这部电影很好看", "一点意思也没有"], FreeText),
    ],
)
def test_kinds_of_column(cells, kind):
    encoding = fitted(cells)
    assert type(encoding.columns[0]) is kind
    assert np.isfinite(inputs(encoding, cells)).all()


def test_a_stray_word_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"'a' must hold numbers, but row 50 has '<0\.01'"):
        fitted([*(str(i / 7) for i in range(50)), "<0.01"])


def test_identifiers_add_no_inputs_and_levels_are_bounded():
    assert fitted([f"id{i}" for i in range(5000)]).features == []
    assert len(fitted([f"id{i % 1000}" for i in range(5000)]).features) == MAX_LEVELS


def test_another_case_matches_only_when_one_level_fits():
    column = fitted(["Yes", "mW", "MW", "007"]).columns[0]
    codes = column.read(pd.Series(["yes ", "MW", "mw", 7, "new", None]))
    assert_array_equal(codes, [*map(column.levels.index, ["Yes", "MW"]), UNSEEN, 0, UNSEEN, np.nan])


def test_timestamps_keep_their_seconds_in_float32():
    times = pd.Timestamp("2026-06-01") + pd.to_timedelta(range(10), "s")
    assert_allclose(np.diff(inputs(fitted(times), times)[:, 0]), 1 / np.std(range(10)), rtol=1e-5)


def test_dates_get_only_the_cycles_that_they_show():
    names = [f.name for f in fitted(pd.date_range("2020", periods=60, freq="D")).features]
    assert names == ["a", "a (time of week)"]


def test_a_column_that_never_varied_cannot_move_a_prediction():
    assert inputs(fitted([5.0, 5.0]), [1e9]).tolist() == [[0.0]]


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="'a' appears 2 times"):
        Encoding.fit(pd.DataFrame([[1, 2]], columns=["a", "a"]), "standard")


def test_columns_that_differ_in_case_do_not_stand_in_for_each_other():
    encoding = Encoding.fit(pd.DataFrame({"t": [1], "T": [2]}), "standard")
    with pytest.raises(ValueError, match="no column 'T'"):
        encoding.select(pd.DataFrame({"t": [1]}))


def test_lists_keep_numbers_beside_text():
    columns = Encoding.fit(as_table([[1.5, "a"], [2.5, "b"]]), "standard").columns
    assert [type(column) for column in columns] == [Number, Category]


batch = st.lists(st.integers(-1000, 1000).map(float) | st.just(np.nan), min_size=1, max_size=8)


@given(batch, batch)
def test_a_stream_reaches_the_statistics_of_the_whole(first, second):
    streamed = fitted(first).extended(pd.DataFrame({"a": second}), rescale=True).columns[0]
    whole = fitted(first + second).columns[0]
    for name in ("center", "scale", "low", "high", "count", "has_gaps"):
        assert getattr(streamed, name) == pytest.approx(getattr(whole, name), abs=1e-9)


@pytest.mark.parametrize("names", [["size", "town", "kind"], ["town"], ["plain"]])
def test_sparse_inputs_equal_the_dense_ones(names):
    table = pd.DataFrame(
        {
            "size": [1.5, None, 0.0, 4.0],
            "town": ["Ayr", "Ely", None, "Ayr"],
            "kind": ["a", "b", "c", "c"],
            "plain": [0, 1, 2, 3],
        }
    )[names]
    encoding = Encoding.fit(table, "none")
    later = table.replace({"Ely": "Wye", "b": None})  # an unseen level, and an unseen gap
    rows = torch.from_numpy(encoding.read(pd.concat([table, later])))
    encoder = Encoder(encoding.columns, torch.float64)
    assert np.array_equal(encoder.sparse(rows).toarray(), encoder(rows).numpy())
