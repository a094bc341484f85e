import pandas as pd
import pytest
from every_estimator import ESTIMATORS, numbers
from sklearn.base import clone

from feedfwd.estimators.description import facts

ONE_OF_EACH = list({type(estimator).__module__: estimator for estimator in ESTIMATORS}.values())


@pytest.mark.parametrize("estimator", ONE_OF_EACH, ids=lambda estimator: type(estimator).__name__)
def test_a_notebook_shows_a_fitted_estimators_facts(estimator):
    model = clone(estimator)
    assert "Predicts" not in model._repr_html_()
    X, y = numbers(model, rows=60)
    model.fit(pd.DataFrame(X, columns=["<script>", "温度", "c"]), y)
    shown = model._repr_mimebundle_()["text/html"]
    assert shown == model._repr_html_()
    assert "&lt;script&gt;, 温度, c" in shown
    assert "<script>" not in shown
    assert f">{facts(model)['Parameters']}<" in shown
