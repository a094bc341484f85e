import pandas as pd
import pytest
from every_estimator import ESTIMATORS, numbers
from sklearn.base import clone

from feedfwd.estimators.description import card, facts

ONE_OF_EACH = list({type(estimator).__module__: estimator for estimator in ESTIMATORS}.values())


@pytest.mark.parametrize("estimator", ONE_OF_EACH, ids=lambda estimator: type(estimator).__name__)
def test_the_card_holds_the_facts_as_text(estimator):
    model = clone(estimator)
    X, y = numbers(model, rows=60)
    model.fit(pd.DataFrame(X, columns=["<script>", "温度", "c"]), y)
    shown = card(model)
    assert "&lt;script&gt;, 温度, c" in shown
    assert "<script>" not in shown
    assert f">{facts(model)['Parameters']}<" in shown
