import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import feedfwd as ff
from feedfwd import PerceptronClassifier
from feedfwd.solvers import StopReason

GATE_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def separable(n_classes=2, rows=600, seed=0):
    """Columns of unlike sizes, and classes with a thin gap between them."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, 6))
    scores = Z @ rng.normal(size=(6, n_classes))
    kept = np.diff(np.sort(scores)[:, -2:])[:, 0] > 0.15
    return Z[kept] * 10.0 ** np.arange(-3, 3) + 50, scores[kept].argmax(1)


def noisy(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, (X[:, 0] - X[:, 1] + 0.7 * rng.normal(size=rows) > 0).astype(int)


def reviews(good, bad, filler, separator, rows=200):
    rng = np.random.default_rng(0)
    liked = rng.random(rows) < 0.5
    words = [[*rng.choice(filler, 5), rng.choice(good if like else bad)] for like in liked]
    text = [separator.join(rng.permutation(row)) for row in words]
    return pd.DataFrame({"review": text, "label": np.where(liked, "good", "bad")})


ENGLISH = ["great", "lovely"], ["awful", "dull"], ["the", "a", "film", "was", "plot", "it"], " "
CHINESE = ["很好", "喜欢"], ["不好", "难看"], ["这部", "电影", "我", "觉得", "剧情", "真的"], ""


@pytest.mark.parametrize(
    ("y", "weights", "bias"), [([-1, -1, -1, 1], [3, 2], -4), ([-1, 1, 1, 1], [2, 2], -1)]
)
def test_the_textbook_rule_gives_the_textbook_weights(y, weights, bias):
    model = PerceptronClassifier(average=False, shuffle=False, scale=False).fit(GATE_INPUTS, y)
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([weights], [bias])
    assert model.converged_
    assert model.mistakes_[-1] == 0
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(weights))


def test_on_xor_it_stops_and_says_so():
    model = PerceptronClassifier(random_state=0).fit(GATE_INPUTS, [0, 1, 1, 0])
    assert model.stop_reason_ == StopReason.NO_IMPROVEMENT
    assert not model.converged_
    assert np.isnan(model.margin_)
    assert model.summary().startswith("Did not converge")
    model.set_params(max_iter=20, shuffle=False, scale=False).fit(GATE_INPUTS, [0, 1, 1, 0])
    assert model.mistakes_.tolist() == [4] * 20


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_the_defaults_separate_what_is_separable(n_classes, seed):
    X, y = separable(n_classes, seed=seed)
    model = PerceptronClassifier(random_state=seed).fit(X, y)
    assert model.converged_
    assert model.score(X, y) == 1
    assert model.margin_ > 0


@pytest.mark.parametrize("scale", [False, True])
def test_averaged_weights_separate_a_gate_in_any_order(scale):
    for seed in range(40):
        model = PerceptronClassifier(scale=scale, random_state=seed).fit(GATE_INPUTS, [0, 0, 0, 1])
        assert model.predict(GATE_INPUTS).tolist() == [0, 0, 0, 1]
        assert model.margin_ > 1e-6


def test_the_margin_of_many_classes_is_a_distance():
    X, y = np.array([[0.0], [1], [4], [5], [8], [9]]), [0, 0, 1, 1, 2, 2]
    model = PerceptronClassifier(random_state=0).fit(X, y)
    boundaries = -np.diff(model.intercept_) / np.diff(model.coef_[:, 0])
    assert model.margin_ == pytest.approx(np.abs(X - boundaries).min())


def test_the_pocket_and_the_average_beat_the_last_weights_on_noisy_rows():
    def accuracy(**options):
        models = (PerceptronClassifier(random_state=s, max_iter=10, **options) for s in range(5))
        return np.mean([model.fit(*noisy()).score(*noisy()) for model in models])

    last = accuracy(average=False)
    assert accuracy() > last + 0.02
    assert accuracy(average=False, pocket=True) > last + 0.02
    assert accuracy(pocket=True) >= accuracy()
    assert not hasattr(PerceptronClassifier(pocket=True), "partial_fit")


def test_validation_rows_choose_the_epoch():
    held = noisy(seed=1)
    model = PerceptronClassifier(average=False, random_state=0)
    model.fit(*noisy(), X_val=held[0], y_val=held[1])
    assert 1 - model.score(*held) == pytest.approx(model.history_["validation_loss"].min())


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("scale", [False, True])
def test_csr_and_dense_rows_give_the_same_model(n_classes, scale):
    rng = np.random.default_rng(0)
    X = rng.poisson(np.geomspace(0.02, 20, 12), (400, 12)).astype(float)  # counts make ties
    y = rng.integers(n_classes, size=400)
    dense, csr = (
        PerceptronClassifier(scale=scale, max_iter=8, random_state=0).fit(rows, y)
        for rows in (X, sparse.csr_matrix(X))
    )
    assert dense.mistakes_.tolist() == csr.mistakes_.tolist()
    np.testing.assert_allclose(dense.coef_, csr.coef_, atol=1e-9)
    np.testing.assert_allclose(
        dense.decision_function(X), csr.decision_function(sparse.csc_array(X)), atol=1e-8
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_are_not_copied(layout, dtype):
    values = np.random.default_rng(0).normal(size=(4000, 300)).astype(dtype)
    X, y = layout(values), values[:, 0] > 0
    model = PerceptronClassifier(max_iter=2).fit(X, y)  # compiles
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < values.nbytes / 8


def test_weights_are_named_and_in_the_users_units():
    X, y = separable()
    table = pd.DataFrame(X[:, :5], columns=list("abcde")).assign(kind=np.where(y, "in", "out"))
    model = PerceptronClassifier(random_state=0).fit(table, y)
    weights = model.weights_[1]
    assert weights.index.tolist() == [*"abcde", "kind = in", "kind = out"]
    by_hand = table[list("abcde")] @ weights[:5] + weights["kind = " + table["kind"]].to_numpy()
    np.testing.assert_allclose(by_hand + model.intercept_, model.decision_function(table), 1e-6)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("layout", [np.asarray, pd.DataFrame])
def test_the_module_and_the_encoding_describe_a_fit_on_plain_numbers(layout):
    X, y = noisy(rows=200_003)  # enough for threads
    model = PerceptronClassifier(max_iter=1, random_state=0).fit(layout(X), y)
    described = [(c.low, c.fill, c.high) for c in model.encoding_.columns]
    np.testing.assert_allclose(described, np.transpose([X.min(0), X.mean(0), X.max(0)]))
    rows = X[:50].copy()
    rows[::2, 1] = np.nan
    scores = model.as_module()(torch.from_numpy(rows)).detach().numpy()
    np.testing.assert_allclose(scores[:, 0], model.decision_function(rows))


def test_many_categories_are_learned():
    shops = np.arange(1500) % 150
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    assert PerceptronClassifier(random_state=0).fit(X, shops % 2).score(X, shops % 2) == 1


@pytest.mark.parametrize(
    ("value", "layout"), [(np.nan, sparse.csr_array), (np.inf, np.asarray), (1e200, np.asarray)]
)
def test_a_value_that_cannot_be_used_is_named_by_its_row(value, layout):
    X, y = noisy(rows=30)
    model = PerceptronClassifier().fit(X, y)
    X[17, 2] = value
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match="row 17"):
            call(layout(X), y)


def test_sparse_indices_outside_the_shape_are_refused():
    X = sparse.csr_array(([1.0, 1.0], [0, 9], [0, 1, 2]), shape=(2, 3))
    with pytest.raises(ValueError, match="from 0 to 2, got 9"):
        PerceptronClassifier().fit(X, [0, 1])


@pytest.mark.parametrize("language", [ENGLISH, CHINESE], ids=["English", "Chinese"])
def test_free_text_is_learned(language, tmp_path):
    table = reviews(*language).assign(stars=3.0)
    X, y = table.drop(columns="label"), table["label"]
    model = PerceptronClassifier(random_state=0).fit(X[:150], y[:150])
    assert model.hashed_columns_ == ["review"]
    assert model.score(X[150:], y[150:]) >= 0.96
    good, bad = model.word_weights([language[0][0], language[1][0]])["good"]
    assert good > 0 > bad
    with pytest.raises(ValueError, match="free text"):
        model.as_module()
    model.save(tmp_path / "model.ffwd")
    assert (tmp_path / "model.ffwd").stat().st_size < 200_000
    reloaded = ff.load(tmp_path / "model.ffwd")
    np.testing.assert_array_equal(reloaded.decision_function(X), model.decision_function(X))


def test_the_command_fits_chinese_reviews(run, tmp_path):
    reviews(*CHINESE).to_csv(tmp_path / "reviews.csv", index=False)
    options = "--target", "label", "--model", "perceptron", "--output", tmp_path / "model.ffwd"
    status, output, errors = run("fit", tmp_path / "reviews.csv", *options)
    assert status == 0, errors
    assert "Converged" in output + errors
    rows = pd.DataFrame({"review": ["我很喜欢这部电影", "剧情真的难看"]})
    assert ff.load(tmp_path / "model.ffwd").predict(rows).tolist() == ["good", "bad"]
