import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedfwd.tables.splits import splits
from feedfwd.tables.targets import holds_classes

tables = st.lists(st.tuples(*[st.integers(0, 9)] * 2), min_size=1, max_size=60).map(
    lambda rows: pd.DataFrame(rows, columns=["x", "key"])
)


@given(tables)
def test_every_row_is_scored_once_and_repeats_stay_together(table):
    pairs = list(splits(table, 5))
    for train, test in pairs:
        assert table.iloc[train].merge(table.iloc[test]).empty
    if len(table.drop_duplicates()) > 1:
        assert sorted(np.concatenate([test for _, test in pairs])) == list(range(len(table)))


@given(tables.filter(lambda table: table["key"].nunique() > 1))
def test_groups_and_repeats_stay_on_one_side(table):
    for train, test in splits(table[["x"]], 5, groups=table["key"]):
        for column in table:
            assert not set(table[column].iloc[train]) & set(table[column].iloc[test])


@given(tables)
def test_scored_rows_come_later(table):
    for train, test in splits(table, 5, times=table["key"]):
        assert table["key"].iloc[train].max() < table["key"].iloc[test].min()


def test_a_rare_class_is_spread_over_the_folds():
    table = pd.DataFrame({"x": range(100), "y": np.arange(100) < 5})
    assert [table["y"].iloc[test].sum() for _, test in splits(table, 5, labels=table["y"])] == [
        1
    ] * 5


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (["a", "b"], True),
        ([0, 1], True),
        ([1, 2, 3] * 9, True),
        ([1, 2, 3], False),
        ([0.5, 1.5] * 9, False),
        ([*range(40)] * 9, False),
    ],
)
def test_the_guess_at_the_task(target, expected):
    assert holds_classes(pd.DataFrame({"y": target})) is expected
