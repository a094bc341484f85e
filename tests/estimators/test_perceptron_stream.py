import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import feedfwd as ff
from feedfwd import PerceptronClassifier
from feedfwd.tables.hashing import BUCKETS

CENTERS = {"ant": (4, 0), "bee": (-4, 0), "cat": (0, 6)}


def blobs(labels, rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(labels, rows)
    return np.array([CENTERS[label] for label in y]) + rng.normal(0, 0.7, (rows, 2)), y


def growing_table(rows=120):
    """A category, a class and the first gap each appear late."""
    rng, late = np.random.default_rng(0), np.arange(rows) >= rows // 2
    colour = np.where(late & (rng.random(rows) < 0.5), "blue", rng.choice(["red", "green"], rows))
    note = [f"{word} is number {row}" for row, word in enumerate(rng.choice(["x", "y"], rows))]
    size = np.where(late & (rng.random(rows) < 0.2), np.nan, rng.normal(size=rows))
    return pd.DataFrame({"size": size, "colour": colour, "note": note}), np.char.upper(colour)


def feed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("average", [False, True])
def test_a_stream_is_one_epoch(size, average):
    X, y = blobs(["ant", "bee"], 70)
    X += np.random.default_rng(1).normal(0, 4, X.shape)
    options = {"average": average, "shuffle": False, "scale": False}
    whole = PerceptronClassifier(max_iter=1, **options).fit(X, y)
    stream = PerceptronClassifier(**options).partial_fit(X[:1], y[:1], classes=["ant", "bee"])
    feed(stream, X[1:], y[1:], size)
    np.testing.assert_allclose(stream.decision_function(X), whole.decision_function(X))
    assert (stream.n_rows_seen_, stream.n_mistakes_) == (70, whole.mistakes_[0])


@pytest.mark.parametrize("declared", [None, list(CENTERS)])
@pytest.mark.parametrize("late", list(CENTERS))
def test_a_batch_of_only_a_new_class_is_learned(late, declared):
    early = [label for label in CENTERS if label != late]
    model = PerceptronClassifier(random_state=0).partial_fit(*blobs(early, 3000), classes=declared)
    model.partial_fit(*blobs([late], 30))
    assert model.classes_.tolist() == list(CENTERS)
    assert model.score(*blobs([late], 100, seed=1)) > 0.95
    assert model.score(*blobs(early, 100, seed=1)) > 0.7


def test_rows_one_at_a_time_find_their_own_scale():
    X, y = blobs(list(CENTERS), 400)
    X = X * [1e-6, 1e3] + [0, 1.7e9]
    model = PerceptronClassifier().partial_fit(X[:1], y[:1])
    assert model.predict(X[:5]).tolist() == [y[0]] * 5
    assert feed(model, X[1:300], y[1:300], 1).score(X[300:], y[300:]) > 0.97


def test_sparse_and_dense_streams_agree():
    rng = np.random.default_rng(0)
    X = rng.poisson(np.geomspace(0.01, 3, 40), (90, 40)).astype(float)
    y = rng.integers(3, size=90)
    dense, csr = (feed(PerceptronClassifier(), rows, y, 1) for rows in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(dense.coef_, csr.coef_, atol=1e-9)


def test_new_categories_get_weights_of_their_own():
    X, y = growing_table()
    X = X.drop(columns="note")
    model = feed(PerceptronClassifier(random_state=0), X, y, 5)
    assert model.weights_.loc["colour = blue"].idxmax() == "BLUE"
    assert "size is missing" in model.weights_.index
    assert model.score(X, y) > 0.95


def test_a_new_category_leaves_the_old_weights_in_place():
    X, y = growing_table()
    model = PerceptronClassifier(average=False, scale=False, random_state=0).fit(X[:60], y[:60])
    named, hashed = model.weights_, model.coef_[:, -BUCKETS:]
    row = X[:1].assign(colour="pink", size=np.nan)
    model.partial_fit(row, model.predict(row))  # no mistake, so no update
    assert "colour = pink" in model.weights_.index
    pd.testing.assert_frame_equal(model.weights_.loc[named.index], named)
    np.testing.assert_array_equal(model.coef_[:, -BUCKETS:], hashed)


def test_sentences_are_recognised_after_a_short_first_one():
    text = [
        "Great",
        *(f"a {word} film, number {i}" for i in range(15) for word in ("dull", "fine")),
    ]
    X, y = pd.DataFrame({"text": text}), np.array(["dull" in cell for cell in text])
    model = feed(PerceptronClassifier(), X, y, 1)
    later = pd.DataFrame({"text": ["a dull film, number 99", "a fine film, number 99"]})
    assert model.predict(later).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["table", "dense", "sparse"])
def test_saving_and_going_on_equals_never_having_stopped(kind, tmp_path):
    X, y = growing_table()
    if kind != "table":
        X = np.random.default_rng(0).poisson(0.8, (len(y), 9)).astype(float)
        X = sparse.csr_array(X) if kind == "sparse" else X
    model = feed(PerceptronClassifier(), X[:50], y[:50], 10)
    model.save(tmp_path / "model.ffwd")
    copies = ff.load(tmp_path / "model.ffwd"), pickle.loads(pickle.dumps(model))
    scores = [feed(each, X[50:], y[50:], 10).decision_function(X) for each in (model, *copies)]
    np.testing.assert_array_equal(scores[1:], [scores[0]] * 2)


def test_a_refused_batch_changes_nothing():
    X, y = blobs(["ant", "bee"], 40)
    model, twin = (PerceptronClassifier(random_state=0).partial_fit(X, y) for _ in range(2))
    for rows, labels in (([[1, np.inf]], ["cat"]), ([[1, 2, 3]], ["ant"]), ([[1, 2]], [None])):
        with pytest.raises(ValueError, match=r"row 0|3 features"):
            model.partial_fit(rows, labels)
    model.partial_fit([[9, 9]], ["cat"], sample_weight=[0])
    assert model.classes_.tolist() == ["ant", "bee"]
    assert model.encoding_ == twin.encoding_
    np.testing.assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 20}])
def test_class_weights_move_a_stream(class_weight):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.04
    X = rng.normal(size=(2000, 2)) + y[:, None]
    plain, weighted = (
        feed(PerceptronClassifier(class_weight=each, random_state=0), X, y, 100)
        for each in (None, class_weight)
    )
    assert weighted.predict(X[y]).mean() > plain.predict(X[y]).mean() + 0.3


def test_a_threshold_also_learns_from_narrow_wins_but_counts_only_mistakes():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (200, 5))
    y = np.where(rng.random(200) < 0.9, X[:, 0], -X[:, 0]).astype(int)
    weights, mistakes = np.zeros(6), 0
    for row, sign in zip(np.column_stack([X, np.ones(200)]), y, strict=True):
        lead = sign * weights @ row
        mistakes += lead <= 0
        weights += (lead <= 12) * sign * row

    model = PerceptronClassifier(threshold=12, average=False, shuffle=False, scale=False)
    model.partial_fit(X[:90], y[:90]).partial_fit(X[90:], y[90:])
    assert [*model.coef_[0], *model.intercept_] == weights.tolist()
    assert model.n_mistakes_ == mistakes
    with pytest.raises(ValueError, match="needs two classes, got 3"):
        model.partial_fit(X[:1], [7])
    assert model.classes_.tolist() == [-1, 1]
    with pytest.raises(ValueError, match="from zero up"):
        PerceptronClassifier(threshold=-1).fit(X, y)
