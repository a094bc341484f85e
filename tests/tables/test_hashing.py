import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedfwd.tables import hashing
from feedfwd.tables.hashing import WordCounts, buckets_of, hash_text


def hashed(*cells, name="text"):
    return hash_text([pd.Series(cells, name=name, dtype=object)])


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("Not GOOD, not", ["not", "good", ",", "not good", "good,", ", not"]),
        ("不好ＡＢ", ["不", "好", "ab", "不好", "好ab"]),
    ],
)
def test_a_cell_holds_its_words_and_pairs_once_each(text, features):
    assert hashed(text).indices.tolist() == sorted(buckets_of(features, "text"))


def test_buckets_never_change_because_saved_weights_depend_on_them():
    assert buckets_of(["good", "not good", "good not", "好"], "text").tolist() == [
        246285,
        399981,
        317302,
        64935,
    ]


def test_columns_hash_apart_and_add_up():
    title, body = (pd.Series(["same words"], name=name) for name in ("title", "body"))
    assert hash_text([title, body]).nnz == 6


def test_gaps_and_blanks_have_no_features():
    assert hashed(None, "", " \u3000\n", np.nan).nnz == 0


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text(max_size=20), min_size=1, max_size=6))
def test_a_row_does_not_depend_on_its_neighbours(cells):
    together = hashed(*cells)
    for row, cell in enumerate(cells):
        alone = hashed(cell)
        assert (together[[row]] != alone).nnz == 0


def test_rare_words_weigh_more_in_rows_of_equal_length():
    present = hashed("the cat", "the dog", "the end of it", None)
    features = WordCounts().after(present[:1]).after(present[1:]).weigh(present)
    the, cat, pair = features[[0]].toarray()[0, buckets_of(["the", "cat", "the cat"], "text")]
    assert the < pair < cat
    np.testing.assert_allclose(features.power(2).sum(1), [16, 16, 16, 0], rtol=1e-5)


def test_rows_past_the_first_batch_keep_their_place():
    cells = [f"word{row % 7} again" for row in range(hashing._BATCH_ROWS + 3)]
    assert (hashed(*cells)[-5:] != hashed(*cells[-5:])).nnz == 0
