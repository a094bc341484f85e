import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from every_estimator import ESTIMATORS, mixed_table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

import feedfwd as ff
from feedfwd.comparison import baselines, schedule
from feedfwd.comparison.losses import estimate
from feedfwd.comparison.rows import SplitRows
from feedfwd.comparison.trial import SharedRows, Trial
from feedfwd.workers.dispatch import Done

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (150, 2))
NOISE = RANDOM.normal(0, 0.1, 150)
SMALL = {"shallow": ff.ShallowRegressor(4, n_init=1, max_iter=15)}


@pytest.fixture(autouse=True)
def fewer_trees(monkeypatch):
    monkeypatch.setattr(baselines, "_TREE_ROUNDS", 30)


def split_rows(X, y, **options):
    defaults = dict.fromkeys(["task", "sample_weight", "groups", "times"])
    return SplitRows(X, y, seed=0, **defaults | options)


class Broken(ff.ShallowRegressor):
    def _fit_problem(self, problem):
        raise RuntimeError("no luck")


def test_the_best_network_is_refitted_and_saved(tmp_path):
    y = pd.Series(X[:, 0] * X[:, 1] + NOISE, name="gain")
    found = ff.compare(X, y, families=SMALL | {"broken": Broken()}, time_limit=None)
    assert list(found.table.index) == ["shallow", "trees", "linear", "broken"]
    best = found.table.loc["shallow"]
    assert best["RMSE"] == pytest.approx(0.11, abs=0.02)
    assert best["standard_error"] == pytest.approx(best["RMSE"] / np.sqrt(2 * 150), rel=0.3)
    assert best["R2"] == pytest.approx(1 - best["RMSE"] ** 2 / y.var(ddof=0))
    assert best["parameters"] == 17
    assert found.verdict == "The best is shallow, clearly."
    assert "broken: failed: RuntimeError: no luck" in str(found)
    assert "150 rows, held out at random in 5 splits" in found._repr_html_()
    found.save(tmp_path / "best.ffwd")
    saved, direct = ff.load(tmp_path / "best.ffwd"), clone(SMALL["shallow"])
    assert saved.target_encoding_.names == ("gain",)
    direct.set_params(random_state=0).fit(X, y)
    np.testing.assert_allclose(saved.predict(X), direct.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "winner"),
    [(X[:, 0] + NOISE, "A linear model"), (np.sign(X[:, 0]) * 1.5, "Gradient-boosted trees")],
    ids=["line", "step"],
)
def test_a_baseline_that_wins_is_named(y, winner):
    weak = {"rbf": ff.RBFRegressor(centers=2, width=0.5, kernel="gaussian")}
    found = ff.compare(X, y, families=weak, time_limit=None, refit=False)
    assert found.verdict.startswith(f"{winner} did better than every network. The best network is")
    assert found.best_model_note == "trained on 120 of the 150 rows"


def test_every_classifier_runs_on_a_messy_table():
    families = {type(e).__name__: e for e in ESTIMATORS if is_classifier(e)}
    table, y = mixed_table(ff.MLPClassifier(), rows=100)
    table["empty"], y[0] = np.nan, "unique"
    done = len(families) + 2
    found = ff.compare(
        table, y, families=families, time_limit=None, callback=lambda p: p.step >= done
    )
    assert found.table["problem"].tolist() == [""] * done
    assert found.table["Brier"].is_monotonic_increasing
    assert found.table["accuracy"].median() > 0.7
    assert "in 1 split;" in found.design


def test_several_targets_count_equally_and_rule_out_a_formula():
    found = ff.compare(X, X * [1, 1e6], families=["formula"], callback=lambda p: p.step >= 2)
    assert found.table.loc["formula", "problem"] == "does not apply to several targets"
    assert 0.01 < found.table.loc["trees", "RMSE"] < 0.5  # in standard deviations
    with pytest.raises(ValueError, match="no network to save"):
        found.save("unused.ffwd")


@pytest.fixture
def clock(monkeypatch):
    """The schedule's clock, which only the test's estimators move."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(schedule, "time", clock := Clock())
    return clock


def test_hungry_families_share_the_limit(clock):
    limits = []

    class Hungry(ff.ShallowRegressor):
        def _fit_problem(self, problem):
            limits.append(self.time_limit)
            clock.now += self.time_limit
            fitted = super()._fit_problem(problem)
            return fitted._replace(solution=ff.solvers.Solution(cut_short, 1, 0.0))

    cut_short = ff.solvers.StopReason.TIME_LIMIT
    families = {name: Hungry(1, n_init=1, max_iter=1) for name in "ab"}
    found = ff.compare(X, NOISE, families=families, time_limit=6000)
    assert 0.85 * 6000 < clock.now <= 6000
    assert len(limits) == 2 * 5 + 1
    assert max(limits[:10]) < 2 * min(limits[:10])
    assert found.table["cut_short"].to_dict() == {"a": 1, "b": 1, "linear": 0, "trees": 0}
    assert "Cut short by the time limit" in found.verdict
    assert found.best_model_note == "trained on all 150 rows, until the time limit"


@pytest.mark.parametrize("stuck_at", [1, 2])
def test_a_fit_that_ignores_the_clock_is_left_behind(clock, stuck_at):
    released, calls = threading.Event(), []

    class Stuck(ff.ShallowRegressor):
        def _fit_problem(self, problem):
            calls.append(self)
            if len(calls) == stuck_at:
                clock.now += 1e4
                released.wait()
                raise RuntimeError
            return super()._fit_problem(problem)

    try:
        found = ff.compare(X, NOISE, families=SMALL | {"stuck": Stuck(1)}, time_limit=6000)
    finally:
        released.set()
    assert found.table.loc["stuck", "problem"] == ("ran out of time" if stuck_at == 1 else "")
    # A split that not all have finished counts for none, unless it is the first.
    assert found.design.startswith("Scored on 30 rows")
    assert found.best_model_note.endswith("there was no time to refit it")


def test_a_trial_keeps_the_warning_filters_that_were_set_while_it_ran():
    class Meddling(ff.ShallowRegressor):
        def _fit_problem(self, problem):
            warnings.filterwarnings("ignore", "set meanwhile")
            return super()._fit_problem(problem)

    rows, before = split_rows(X, NOISE), list(warnings.filters)
    Trial(Meddling(1, n_init=1, max_iter=1), 0, np.inf).run(
        SharedRows(rows.sample, rows.splits), lambda: False
    )
    assert warnings.filters[0][1].pattern == "set meanwhile"
    assert warnings.filters[1:] == before


def test_a_limit_that_allows_nothing_gives_an_empty_table():
    found = ff.compare(X, NOISE, time_limit=1e-6)
    assert set(found.table["problem"]) == {"ran out of time"}
    assert str(found).endswith("ran out of time\nNo family finished in time.")
    assert found.best_model is None


def test_groups_and_times_are_held_out_whole():
    table = pd.DataFrame(
        {"x": X[:, 0], "patient": np.arange(150) // 10, "day": np.arange(150)[::-1]}
    )
    weights = np.arange(150) % 7
    rows = split_rows(table, NOISE, groups="patient", sample_weight=weights)
    assert list(rows.sample.table) == ["x", "day"]
    patients = table["patient"][weights > 0].to_numpy()
    for train, test in rows.splits:
        assert not set(patients[train]) & set(patients[test])
    assert len(set(rows.scored(5).clusters)) == 15
    rows = split_rows(table, NOISE, times=table["day"])
    assert all(table["day"][train].max() < table["day"][test].min() for train, test in rows.splits)
    assert "latest by day in 4 splits; each fit had 30 to 120 rows" in rows.describe(4)


class SimulatedWorkers:
    """Run nothing. A trial whose estimator is True takes all its time, and any other none."""

    def __init__(self, count, clock):
        self.count, self.n_free, self.clock, self.ends, self.given = count, count, clock, [], []

    def submit(self, key, task):
        trial = task.__self__
        self.given += [trial.seconds] * trial.estimator
        self.ends.append((self.clock.now + trial.seconds * trial.estimator, key))
        self.n_free -= 1

    def wait(self, seconds):
        self.ends.sort()
        self.clock.now, key = self.ends.pop(0)
        self.n_free += 1
        return Done(key, "result")


@pytest.mark.parametrize("n_wanted", [1, 3, 5])
@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_any_number_of_workers_fills_the_limit_and_starves_no_family(clock, count, n_wanted):
    is_hungry = {name: name not in ("linear", "trees") for name in schedule.CLAIMS}
    workers = SimulatedWorkers(count, clock)
    plan = schedule.Schedule(workers, 100, None)
    results = plan.run_splits(is_hungry, 5, n_wanted=n_wanted, reserve=0)
    assert results.keys() == is_hungry.keys()
    assert len(results["mlp"]) >= n_wanted
    assert clock.now == pytest.approx(95)
    assert sum(workers.given) > 0.8 * 95 * min(count, 6 * n_wanted)
    assert min(workers.given) > 95 / n_wanted / 100


def test_trees_stop_at_their_limit_and_when_told():
    told = baselines.Trees(classifies=False).fit(X, NOISE, callback=lambda _: True)
    assert (told.models_[0].n_iter_, told.stop_reason_) == (10, "interrupted")
    trees = baselines.Trees(classifies=False, time_limit=1e-9).fit(X, NOISE)
    assert (trees.models_[0].n_iter_, trees.stop_reason_) == (10, "time_limit")


@given(st.lists(st.floats(0, 100), min_size=2, max_size=20), st.integers(1, 4))
def test_copies_within_a_cluster_add_no_certainty(values, copies):
    size = len(values)
    found = estimate(
        np.repeat(values, copies), np.ones(size * copies), np.arange(size * copies) // copies
    )
    assert found == pytest.approx((np.mean(values), np.std(values, ddof=1) / size**0.5), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_limit": 0}, "time_limit must be a positive"),
        ({"families": ["forest"]}, "families must be among"),
        ({"families": ["perceptron"]}, "predicts classes"),
        ({"families": {"mine": ff.MLPClassifier()}}, "must be a feedfwd regressor"),
        ({"task": "ranking"}, "task must be"),
        ({"groups": [1, 2]}, r"have shape \(150,\)"),
        ({"y": np.where(np.arange(150) == 140, np.nan, NOISE)}, "row 140 has NaN"),
        ({"y": ["same"] * 150}, "at least two classes"),
        ({"X": X[:5], "y": NOISE[:5]}, "at least 10 rows"),
        ({"X": np.ones((150, 1)), "y": np.full(150, 0.5)}, "too few of these differ"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    with pytest.raises(ValueError, match=message):
        ff.compare(**{"X": X, "y": NOISE} | options)
