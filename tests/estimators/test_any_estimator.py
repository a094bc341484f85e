"""What holds for every estimator: scikit-learn's checks, and what users of other libraries met."""

import copy
import io
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from every_estimator import ESTIMATORS, expected_failures, mixed_table, numbers, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import feedfwd as ff

CLASSIFIERS = [estimator for estimator in ESTIMATORS if is_classifier(estimator)]


def fresh(estimators):
    @pytest.fixture(params=estimators, ids=lambda estimator: type(estimator).__name__)
    def fixture(request):
        if reason := expected_failures(request.param).get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
        return clone(request.param)

    return fixture


estimator = fresh(ESTIMATORS)
classifier = fresh(CLASSIFIERS)
regressor = fresh([estimator for estimator in ESTIMATORS if estimator not in CLASSIFIERS])
with_learning_rate = fresh([e for e in ESTIMATORS if "learning_rate" in e.get_params()])


@pytest.mark.filterwarnings("ignore")  # the checks provoke warnings on purpose
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "labels",
    [["cat", "dog"], [False, True], [0.5, 1.5], pd.to_datetime(["2020-01-01", "2021-06-01"])],
    ids=["text", "truth", "fraction", "date"],
)
def test_labels_keep_their_type_through_a_file(classifier, labels, tmp_path):
    X, y = numbers(classifier)
    y = np.asarray(labels)[y]
    classifier.fit(X, y).save(tmp_path / "model.ffwd")
    predicted = ff.load(tmp_path / "model.ffwd").predict(X)
    assert type(predicted.tolist()[0]) is type(y.tolist()[0])
    assert np.mean(predicted == y) > 0.9


def test_a_huge_learning_rate_leaves_finite_weights(with_learning_rate):
    X, y = numbers(with_learning_rate)
    model = with_learning_rate.set_params(learning_rate=1e6).fit(X, y)
    assert np.isfinite(outputs(model, X)).all()


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_units_do_not_matter(estimator, factor):
    X, y = numbers(estimator)
    plain = clone(estimator).fit(X, y).score(X, y)
    X, y = (X + 3) * factor, y if is_classifier(estimator) else y * 1e5 + 3e5
    assert plain > 0.9
    assert estimator.fit(X, y).score(X, y) == pytest.approx(plain, abs=0.0101)


def test_weights_move_a_rare_class(classifier):
    generator = np.random.default_rng(0)
    y = (np.arange(1000) < 20).astype(int)
    X = generator.normal(size=(1000, 2)) + y[:, None]
    plain = clone(classifier).fit(X, y).predict(X).sum()
    by_row = clone(classifier).fit(X, y, sample_weight=1 + 48 * y).predict(X).sum()
    by_class = classifier.set_params(class_weight="balanced").fit(X, y).predict(X).sum()
    assert min(by_row, by_class) > plain + 20


def test_a_weight_of_zero_drops_the_row(estimator):
    X, y = numbers(estimator)
    spoiled = np.vstack([X, X[:20] * 1e6]), np.concatenate([y, 1 - y[:20]])
    weighted = clone(estimator).fit(*spoiled, sample_weight=np.arange(220) < 200)
    assert_allclose(outputs(weighted, X), outputs(estimator.fit(X, y), X), atol=1e-6)


def test_takes_a_validation_set(estimator):
    X_val, y_val = numbers(estimator, rows=50, seed=1)
    model = estimator.fit(*numbers(estimator), X_val=X_val, y_val=y_val)
    assert model.score(X_val, y_val) > 0.85
    with pytest.raises(ValueError, match="2 features"):
        estimator.fit(*numbers(estimator), X_val=X_val[:, :2], y_val=y_val)


def test_a_category_may_come_back_as_a_number(estimator):
    X, y = numbers(estimator)
    frame = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 1] > 0, "1", "2")})
    expected = outputs(estimator.fit(frame, y), frame)
    for dtype in (int, float):
        assert_array_equal(outputs(estimator, frame.astype({"kind": dtype})), expected)


def test_a_model_from_a_gpu_loads_without_one(estimator, tmp_path):
    X, y = numbers(estimator)
    expected = outputs(estimator.fit(X, y), X)
    if "device" in estimator.get_params():
        estimator.set_params(device="cuda:7")
    estimator.save(tmp_path / "model.ffwd")
    assert_array_equal(outputs(ff.load(tmp_path / "model.ffwd"), X), expected)


def test_the_file_does_not_grow_with_the_rows(estimator, tmp_path):
    """Less than a byte for each added row, once the network's own size is set aside."""
    if "centers" in estimator.get_params():
        estimator.set_params(centers=20)
    overheads = []
    for rows in (200, 2000):
        estimator.fit(*numbers(estimator, rows)).save(tmp_path / "model.ffwd")
        weights = sum(tensor.nbytes for tensor in estimator.module_.state_dict().values())
        overheads.append((tmp_path / "model.ffwd").stat().st_size - weights)
    assert overheads[1] < overheads[0] + 1800


def test_a_last_batch_of_one_row_trains(estimator):
    if "batch_size" in estimator.get_params():
        estimator.set_params(batch_size=64)
    X, y = numbers(estimator, rows=257)
    assert estimator.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("seed", [0, None])
def test_a_seed_repeats_and_global_state_is_untouched(estimator, seed, capsys):
    def global_state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        settings = torch.get_num_threads(), torch.get_default_dtype()
        return random.getstate(), numpy_state, torch.get_rng_state().tolist(), settings

    X, y = numbers(estimator)
    before = global_state()
    first = outputs(estimator.set_params(random_state=seed).fit(X, y), X)
    assert global_state() == before
    assert capsys.readouterr() == ("", "")
    if seed is not None:
        assert_array_equal(outputs(clone(estimator).fit(X, y), X), first)


def test_copies_after_a_forward_pass(estimator):
    X, y = numbers(estimator)
    expected = outputs(estimator.fit(X, y), X)
    estimator.as_module()(torch.tensor(X, requires_grad=True)).sum().backward()
    torch.save(estimator, saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(estimator), pickle.loads(pickle.dumps(estimator)), loaded):
        assert_array_equal(outputs(twin, X), expected)


def test_a_mixed_table_through_every_route(estimator, tmp_path):
    X, y = mixed_table(estimator)
    expected = outputs(estimator.fit(X, y), X)
    assert estimator.score(X, y) > 0.85

    estimator.save(tmp_path / "model.ffwd")
    loaded = ff.load(tmp_path / "model.ffwd")
    assert loaded.get_params() == estimator.get_params()
    assert_array_equal(outputs(loaded, X), expected)
    assert_array_equal(outputs(estimator, X.iloc[:, ::-1].assign(extra=1)), expected)
    assert_array_equal(outputs(estimator, X.rename(columns=str.upper)), expected)
    assert_array_equal(outputs(estimator, pl.from_pandas(X)), expected)
    assert_allclose(outputs(estimator, X.iloc[[7]]), expected[[7]], rtol=1e-4, atol=1e-5)
    rows = torch.from_numpy(estimator.encoding_.read(X))
    whole = estimator.as_module()(rows).detach().numpy()
    assert_allclose(whole.reshape(expected.shape), expected, rtol=1e-4, atol=1e-5)

    assert np.isfinite(outputs(estimator, X.assign(colour="unseen", weight=np.nan))).all()
    with pytest.raises(ValueError, match="no column 'size'; the nearest name is 'sise'"):
        estimator.predict(X.rename(columns={"size": "sise"}))


def test_several_targets(regressor):
    X, y = numbers(regressor)
    Y = np.column_stack([y, 1e4 * X[:, 2] + 5e6])
    assert regressor.fit(X, Y).predict(X).shape == Y.shape
    assert regressor.score(X, Y) > 0.9


def test_a_gap_in_the_target_is_named(estimator):
    X, y = numbers(estimator)
    with pytest.raises(ValueError, match="row 17 has NaN"):
        estimator.fit(X, np.where(np.arange(200) == 17, np.nan, y))
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_a_failed_fit_keeps_the_earlier_model(estimator):
    X, y = numbers(estimator)
    expected = outputs(estimator.fit(X, y), X)
    with pytest.raises(ValueError, match="column 'x1' must hold finite numbers, but row 0 has inf"):
        estimator.fit(np.where([0, 1, 0], np.inf, X), 5 * y)
    assert_array_equal(outputs(estimator, X), expected)


def test_a_fit_cut_short_still_gives_a_model(estimator):
    X, y = numbers(estimator)
    y = np.random.default_rng(0).permutation(y)  # nothing to converge on
    interrupted = clone(estimator).fit(X, y, callback=lambda progress: True)
    out_of_time = estimator.set_params(time_limit=1e-6).fit(X, y)
    assert (interrupted.stop_reason_, out_of_time.stop_reason_) == ("interrupted", "time_limit")
    assert np.isfinite([outputs(interrupted, X), outputs(out_of_time, X)]).all()


def test_fits_where_gradients_are_off(estimator):
    X, y = numbers(estimator)
    with torch.inference_mode():
        assert estimator.fit(X, y).score(X, y) > 0.9
