import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import feedfwd as ff

MLP = ff.MLPClassifier(16, members=2, max_iter=300, batch_size=64, random_state=0)
PERCEPTRON = ff.PerceptronClassifier(max_iter=8, random_state=0)
BOTH = pytest.mark.parametrize("model", [MLP, PERCEPTRON], ids=["mlp", "perceptron"])


def rows(n, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    X["town"] = random.choice(["Ayr", "Ely"], n)
    value = X["a"] - X["b"] + (X["town"] == "Ely") + 0.3 * random.normal(size=n)
    return X, pd.Series(np.where(value > 1, "high", "low"), name="y"), value


X, Y, VALUE = rows(3000, 0)
X_TEST, Y_TEST, VALUE_TEST = rows(3000, 1)


def in_parts(*columns, count=4):
    return [tuple(column[start::count] for column in columns) for start in range(count)]


def outputs(model):
    has_probabilities = hasattr(model, "predict_proba")
    return (model.predict_proba if has_probabilities else model.decision_function)(X_TEST)


class Killed(Exception):
    pass


def killed_after(step):
    def callback(progress):
        if progress.step > step:
            raise Killed

    return callback


@BOTH
def test_one_part_gives_the_model_of_fit(model):
    weights = np.arange(len(X)) % 3
    whole = clone(model).fit(X, Y, weights)
    assert np.array_equal(outputs(clone(model).fit_parts([(X, Y, weights)])), outputs(whole))


@BOTH
def test_parts_train_as_well_as_the_whole(model, tmp_path):
    ours, whole = clone(model).fit_parts(in_parts(X, Y)), clone(model).fit(X, Y)
    assert ours.score(X_TEST, Y_TEST) == pytest.approx(whole.score(X_TEST, Y_TEST), abs=0.01)
    ours.save(tmp_path / "model.ffwd")
    assert np.array_equal(outputs(ff.load(tmp_path / "model.ffwd")), outputs(ours))


def test_targets_are_scaled_by_all_parts():
    targets = np.column_stack([VALUE, 1e6 * VALUE + 3e7])
    model = ff.MLPRegressor(16, members=2, max_iter=300, random_state=0)
    model.fit_parts(in_parts(X.to_numpy()[:, :2].astype(float), targets))
    assert [v.center for v in model.target_encoding_.values] == pytest.approx(targets.mean(0))
    assert [v.scale for v in model.target_encoding_.values] == pytest.approx(targets.std(0))
    assert model.score(X.to_numpy()[:, :2].astype(float), targets) > 0.8


@BOTH
def test_a_class_may_be_in_the_last_part_alone(model):
    labels = Y.where(np.arange(len(Y)) != len(Y) - 1, "rare")
    assert list(clone(model).fit_parts(in_parts(X, labels)).classes_) == ["high", "low", "rare"]


@BOTH
def test_weights_count_across_parts(model):
    """Half of the parts have the wrong labels, and little weight."""
    wrong = np.arange(len(Y)) % 2 == 1
    labels = Y.where(~wrong, Y.map({"high": "low", "low": "high"}))
    fitted = clone(model).fit_parts(in_parts(X, labels, np.where(wrong, 1e-3, 1)))
    assert fitted.score(X_TEST, Y_TEST) > 0.9


def test_classes_are_balanced_over_all_parts():
    labels = np.where(VALUE > 3.5, "high", "low")
    plain = clone(MLP).fit_parts(in_parts(X, labels))
    balanced = clone(MLP).set_params(class_weight="balanced").fit_parts(in_parts(X, labels))
    assert (balanced.predict(X) == "high").sum() > 1.3 * (plain.predict(X) == "high").sum()


def test_the_perceptron_hashes_the_text_of_all_parts():
    text = [f"order {row} came {'late' if y == 'high' else 'early'} again" for row, y in Y.items()]
    frame = pd.DataFrame({"remark": text})
    ours, whole = clone(PERCEPTRON).fit_parts(in_parts(frame, Y)), clone(PERCEPTRON).fit(frame, Y)
    assert ours.encoding_ == whole.encoding_
    assert ours.converged_
    assert ours.margin_ > 0
    assert ours.score(frame, Y) == 1


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(("model", "step"), [(MLP, 170), (PERCEPTRON, 3)], ids=["mlp", "rule"])
def test_a_resumed_fit_equals_an_unbroken_one(model, step, count, tmp_path):
    parts, said, steps = in_parts(X, Y, count=count), [], []
    checkpoint = ff.Checkpoint(tmp_path / "fit.checkpoint", every=0, notify=said.append)
    with pytest.raises(Killed):
        clone(model).fit_parts(parts, checkpoint=checkpoint, callback=killed_after(step))
    checkpoint.every = np.inf
    resumed = clone(model).fit_parts(parts, checkpoint=checkpoint, callback=steps.append)
    unbroken = clone(model).fit_parts(parts)
    assert steps[0].step > step
    assert said[0].startswith("Resuming")
    assert np.array_equal(outputs(resumed), outputs(unbroken))
    assert np.array_equal(resumed.history_["loss"], unbroken.history_["loss"])

    again = clone(model).fit_parts(parts, checkpoint=checkpoint.path, callback=killed_after(0))
    assert np.array_equal(outputs(again), outputs(unbroken))
    assert again.stop_reason_ == unbroken.stop_reason_


def test_an_interrupted_fit_resumes_too(tmp_path):
    model, parts = clone(MLP).set_params(max_iter=120), in_parts(X, Y)
    checkpoint = ff.Checkpoint(tmp_path / "fit.checkpoint", every=0)
    model.fit_parts(parts, checkpoint=checkpoint, callback=lambda progress: progress.step == 50)
    assert (model.stop_reason_, model.n_iter_) == ("interrupted", 50)
    model.fit_parts(parts, checkpoint=checkpoint.path)
    assert np.array_equal(outputs(model), outputs(clone(model).fit_parts(parts)))


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"random_state": 1}, (X, Y)),
        ({"average": False}, (X, Y)),
        ({}, (X.assign(a=X["a"].where(X.index != 7, 0.0)), Y)),
        ({}, (X.assign(town=X["town"][::-1].to_numpy()), Y)),
        ({}, (X, Y[::-1])),
        ({}, (X, Y, np.arange(len(X)) + 1.0)),
    ],
)
def test_other_data_or_options_start_afresh(options, columns, tmp_path):
    said = []
    checkpoint = ff.Checkpoint(tmp_path / "fit.checkpoint", every=0, notify=said.append)
    clone(PERCEPTRON).fit_parts(in_parts(X, Y), checkpoint=checkpoint)
    model = clone(PERCEPTRON).set_params(**options)
    model.fit_parts(in_parts(*columns), checkpoint=checkpoint)
    assert said[0].startswith("Starting afresh")
    assert np.array_equal(outputs(model), outputs(clone(model).fit_parts(in_parts(*columns))))


def test_a_short_fit_writes_no_checkpoint(tmp_path):
    checkpoint = ff.Checkpoint(tmp_path / "fit.checkpoint", every=1e6)
    clone(PERCEPTRON).fit_parts([(X, Y)], checkpoint=checkpoint)
    assert not list(tmp_path.iterdir())


def test_no_other_file_is_taken_for_a_checkpoint(tmp_path):
    clone(PERCEPTRON).fit(X, Y).save(path := tmp_path / "model.ffwd")
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"model\.ffwd must be a checkpoint"):
        clone(PERCEPTRON).fit_parts([(X, Y)], checkpoint=ff.Checkpoint(path, every=0))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "parts", "error", "message"),
    [
        ({}, iter([(X, Y)]), TypeError, "read again"),
        ({}, [], ValueError, "at least one"),
        ({}, [(X, Y), (X[["a"]], Y)], ValueError, "no column 'b'"),
        ({"pocket": True}, [(X, Y)] * 2, ValueError, "pocket=False"),
        ({"random_state": None}, [(X, Y)], ValueError, "random_state must be a whole number"),
    ],
)
def test_refusals_leave_the_estimator_unfitted(options, parts, error, message, tmp_path):
    model = clone(PERCEPTRON).set_params(**options)
    with pytest.raises(error, match=message):
        model.fit_parts(parts, checkpoint=tmp_path / "fit.checkpoint")
    assert not hasattr(model, "classes_")
