from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import feedfwd as ff
from feedfwd.estimators.formula import NoShortFormulaWarning
from feedfwd.solvers import _monitor

a, b, c = sympy.symbols("a b c")


def table(rows=300, low=1.0, high=4.0, names="abc"):
    values = np.random.default_rng(0).uniform(low, high, (rows, len(names)))
    return pd.DataFrame(values, columns=list(names))


def values_of(expression, X):
    return sympy.lambdify([sympy.Symbol(name) for name in X], expression)(*X.to_numpy().T)


def noise(rows, size):
    return size * np.random.default_rng(1).normal(size=rows)


def fit(X, y, max_iter=25, **arguments):
    model = ff.FormulaRegressor(max_iter=max_iter, time_limit=None, random_state=0)
    return model.fit(X, y, **arguments)


@pytest.mark.parametrize(
    "law",
    [
        a / (4 * sympy.pi * b**2),
        2.37 * a**0.31 / b,
        7.31 * a / (a + 0.482),
        c / sympy.sqrt(1 + a**2 / b**2),
        c * sympy.sin(a * b) / b,
        c * sympy.exp(-1.7 * a / b) + 0.83,
    ],
    ids=str,
)
def test_an_exact_law_comes_back_and_ends_the_search(law):
    X = table()
    model = fit(X, values_of(law, X))
    assert (model.verdict_, model.stop_reason_) == ("exact", "converged")
    assert model.formula_.free_symbols == law.free_symbols
    assert sympy.count_ops(model.formula_) <= sympy.count_ops(law) + 1
    far = table(low=5, high=50)
    assert_allclose(model.predict(far), values_of(law, far), rtol=1e-9)


def test_constants_are_exact_in_the_users_units():
    X = table(low=95, high=105)
    assert fit(X, 4 * X.a + 4 * X.c).formula_ == 4 * a + 4 * c
    assert str(fit(X, 7.31 * X.a / (X.a + 48.2)).best_) == "7.31*a/(a + 48.2)"
    assert fit(X, X.a ** (5 / 3)).formula_ == a ** sympy.Rational(5, 3)
    assert fit(X, X.a / np.sqrt(2 * np.pi)).formula_ == a / sympy.sqrt(2 * sympy.pi)


def test_noise_gives_the_standard_errors_of_least_squares():
    X = table()
    y = 2.31 * X.a - 1.57 + noise(len(X), 0.05)
    model = fit(X, y, max_iter=1)
    (slope, intercept), covariance = np.polyfit(X.a, y, 1, cov=True)
    constants = model.best_.constants.sort_values("value", ascending=False)
    assert_allclose(constants.value, [slope, intercept], atol=1e-3)
    assert_allclose(constants.standard_error, np.sqrt(covariance.diagonal()), rtol=0.01)
    assert f"{constants.value.iloc[0]} +/- " in model.summary()


def test_a_noisy_law_is_found_and_the_search_stops_by_itself():
    X = table(200)
    model = fit(X, 1.043 * X.a * X.b + noise(len(X), 0.1), max_iter=60)
    assert (model.verdict_, model.stop_reason_) == ("fits", "no_improvement")
    assert float(model.formula_ / (a * b)) == pytest.approx(1.043, abs=0.003)


def test_five_rows_are_not_interpolated():
    X = pd.DataFrame({"a": [0.387, 0.723, 1.0, 1.524, 5.203]})
    model = fit(X, [87.97, 224.7, 365.26, 686.98, 4332.6], max_iter=4)
    assert float(model.formula_ / a ** sympy.Rational(3, 2)) == pytest.approx(365.2, abs=0.2)


def test_the_front_is_kept_and_any_member_predicts_as_printed(tmp_path):
    X = table()
    fit(X, 3.1 * X.a**2 + X.b + noise(len(X), 0.05), max_iter=3).save(tmp_path / "model.ffwd")
    model = ff.load(tmp_path / "model.ffwd")
    assert len(model.front_) >= 3
    assert model.front_[0].size < model.best_.size
    for position, member in enumerate(model.front_):
        printed = values_of(sympy.sympify(str(member)), X)
        assert_allclose(model.choose(position).predict(X), printed, rtol=1e-12)
    assert_allclose(model.predict(X), values_of(model.formula_, X), rtol=1e-12)
    with pytest.raises(ValueError, match="position must lie in"):
        model.choose(99)


def test_validation_rows_reject_a_formula_that_fails_on_them():
    X = table()
    model = fit(X, np.log(X.a) + X.b, max_iter=2, X_val=X.assign(a=-X.a), y_val=X.b)
    assert model.formula_.free_symbols == {b}


def test_when_nothing_short_fits_it_says_so_beside_a_network():
    X = table(names="a")
    jagged = np.interp(X.a, np.linspace(1, 4, 13), noise(13, 1)) + noise(len(X), 0.01)
    with pytest.warns(NoShortFormulaWarning, match="No short formula fits.*for a network"):
        model = fit(X, jagged, max_iter=8)
    assert model.verdict_ in ("long", "inaccurate")
    assert f"{model.network_error_:.4g}" in model.summary()


def test_a_row_outside_the_domain_or_with_a_new_gap_is_named():
    X = table().rename(index="run {}".format)
    model = fit(X, np.sqrt(X.a))
    assert_allclose(model.predict(X.assign(b=np.nan)), np.sqrt(X.a))
    with pytest.raises(ValueError, match=r"row run 3 .* outside the formula's domain"):
        model.predict(X.assign(a=X.a.mask(X.index == "run 3", -1)))
    with pytest.raises(ValueError, match="column 'a', but row run 5 has a gap"):
        model.predict(X.assign(a=X.a.mask(X.index == "run 5")))


def test_gaps_in_training_spoil_no_law_and_show_in_the_formula():
    X = table()
    y = X.a * X.b
    X.loc[::10, "a"] = np.nan
    model = fit(X, y)
    assert str(model.best_).startswith("a*b, where a gap in a is 2.")
    assert_allclose(model.predict(X), values_of(model.formula_, X))


def test_a_category_shows_as_a_named_switch():
    X = table().assign(kind=np.resize(["steel", "wood", "glass"], 300))
    model = fit(X, X.a * (2 + 3 * (X.kind == "wood")))
    assert sympy.expand(model.formula_) == 2 * a + 3 * a * sympy.Symbol("kind = wood")


def test_the_columns_that_matter_are_found_among_many():
    X = table(names=[f"x{i}" for i in range(40)]).assign(fixed=1.0)
    assert str(fit(X, X.x31 / X.x17).best_) == "x31/x17"


@pytest.mark.parametrize("level", [0.0, 2.5])
def test_a_constant_target_gives_that_constant(level):
    assert float(fit(table(), np.full(300, level)).formula_) == level


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_a_target_too_extreme_to_square_is_refused(unit):
    with pytest.raises(ValueError, match="largest size lies between"):
        fit(table(), table().a * unit)


def test_a_repeated_column_and_zeros_leave_no_trace():
    X = table().round().sub(1).assign(c=lambda X: X.a + 1, twice=lambda X: 2 * X.c)
    assert fit(X, X.a * X.b**2).formula_ == a * b**2
    assert fit(X, X.c**1.3).best_.columns in (["c"], ["twice"])


def test_the_time_limit_ends_the_search(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(_monitor, "time", clock)
    X = table()
    model = ff.FormulaRegressor(time_limit=30, random_state=0)
    y = X.a + noise(len(X), 0.01)
    model.fit(X, y, callback=lambda progress: setattr(clock, "now", 15.0 * progress.step))
    assert (model.stop_reason_, model.n_iter_) == ("time_limit", 2)


def test_blas_threads_do_not_change_the_result():
    X = table(2000)
    y = np.sin(X.a) * X.b + noise(len(X), 0.01)
    predictions = []
    for count in (1, 2):
        with threadpool_limits(count, user_api="blas"):
            predictions.append(fit(X, y, max_iter=3).predict(X))
    assert_array_equal(*predictions)


def test_thread_counts_stay_as_they_are_during_a_fit():
    X, seen = table(), []
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        fit(X, X.a, callback=lambda _: seen.append(threadpool_info()))
    assert seen
    assert all(library in libraries for library in before for libraries in seen)


@pytest.fixture(scope="module")
def additive():
    X = table(low=-1, high=1)
    y = 3 * np.sin(X.a) + X.b**2
    return ff.KANRegressor(hidden=(), random_state=0).fit(X, y), X, y


def test_a_kan_gives_its_nested_function():
    X = table(500, low=-1, high=1, names="ab")
    y = np.exp(np.sin(np.pi * X.a) + X.b**2)
    model = ff.KANRegressor(random_state=0).fit(X, y).to_formula(X, y)
    assert model.formula_ == sympy.exp(sympy.sin(sympy.pi * a) + b**2)


def test_the_network_is_unchanged_and_the_formula_saves(additive, tmp_path):
    kan, X, y = additive
    before = kan.predict(X)
    kan.to_formula(X, y).save(tmp_path / "model.ffwd")
    assert ff.load(tmp_path / "model.ffwd").formula_ == 3 * sympy.sin(a) + b**2
    assert_array_equal(kan.predict(X), before)


def test_an_edge_fixed_by_hand_stands(additive):
    kan, X, y = additive
    with pytest.warns(NoShortFormulaWarning):
        model = kan.to_formula(X, y, edges={(0, "a", 0): "tanh"})
    assert model.formula_.has(sympy.tanh)
    assert not model.formula_.has(sympy.sin)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({(0, 0, 0): "sine"}, "function must be one of"),
        ({(0, "d", 0): "sin"}, "an edge must be"),
        ({(1, 0, 0): "sin"}, "an edge must be"),
    ],
)
def test_unknown_edges_and_functions_are_refused(additive, edges, message):
    kan, X, y = additive
    with pytest.raises(ValueError, match=message):
        kan.to_formula(X, y, edges=edges)
