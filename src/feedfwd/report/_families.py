"""The pictures that belong to each family."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from feedfwd.estimators.formula import FormulaRegressor, NoShortFormulaWarning
from feedfwd.nn import KAN, MLP, RBF, Perceptron
from feedfwd.report import _kan, _maps, _perceptron, _rbf, _training, style
from feedfwd.report._outcome import Outcome
from feedfwd.report._sections import Panel, Picture, Text
from feedfwd.tables.frames import take_rows

_FORMULA_ROWS = 600
# A network that is a short formula gives it up in a fraction of this.
_FORMULA_SECONDS = 1.5


def family_panels(outcome: Outcome) -> Iterator[Panel]:
    model, X, y = outcome.model, outcome.table, outcome.actual
    module = model.module_
    if isinstance(module, KAN):
        caption = (
            "Each box is the curve that one edge learned, named if it follows a known function. "
            "Each node adds or multiplies what reaches it. Thicker edges carry more of the output, "
            f"and at most the {_kan.MOST_EDGES} strongest of each layer are drawn."
        )
        ax = _kan.plot_kan(model, X, named=True)
        yield Picture(ax, "The curves on its edges", caption, "full")
        yield from _kan_formula(outcome)
    elif isinstance(module, RBF):
        yield from _rbf_panels(outcome)
    elif isinstance(module, Perceptron):
        caption = "What one standard deviation of each input adds to a class's score."
        yield Picture(_perceptron.plot_weights(model, X), "Largest weights", caption)
    elif isinstance(module, MLP):
        caption = "The rows as the hidden layer sees them. From here the output is a linear map."
        yield Picture(_maps.plot_hidden_space(model, X, y), "Hidden space", caption)
    elif isinstance(model, FormulaRegressor):
        formula, *remarks = model.summary().splitlines()
        yield Text("The formula", formula, "\n".join(remarks))
        caption = "The best formula found at each size. A longer one must earn its length."
        yield Picture(_training.plot_front(model), "Size against error", caption)


def _rbf_panels(outcome: Outcome) -> Iterator[Panel]:
    model, n_numeric = outcome.model, len(_rbf.numeric_inputs(outcome.model))
    if n_numeric >= 2:
        caption = (
            "Along the two columns that the units resolve most finely. A ring lies at one width."
        )
        yield Picture(_rbf.plot_centers(model, outcome.table), "Centres", caption)
    if n_numeric >= 1:
        caption = "How some units respond along one column. The output is a weighted sum of all."
        yield Picture(_rbf.plot_bumps(model, outcome.table), "Bumps", caption)


def _kan_formula(outcome: Outcome) -> Iterator[Panel]:
    """The formula that the edges' curves spell, with how closely it follows the network."""
    if outcome.classifies or outcome.actual.shape[1] > 1:
        return
    model = outcome.model
    rows = style.sampled(len(outcome.actual), _FORMULA_ROWS)
    X, y = take_rows(outcome.table, rows), outcome.actual.iloc[rows, 0]
    try:
        with warnings.catch_warnings(action="ignore", category=NoShortFormulaWarning):
            read = FormulaRegressor.from_kan(model, X, y, time_limit=_FORMULA_SECONDS)
    except ValueError as error:  # no function fits an edge, say
        yield Text("Its formula", "", f"None was read from the curves: {error}.")
        return
    errors = [
        style.rounded(np.sqrt(pd.Series((predicted - y) ** 2).mean()))
        for predicted in (read.predict(X), outcome.predicted[rows, 0])
    ]
    caption = (
        f"Read from the curves, with its constants refitted to {len(rows):,} of these rows. "
        f"There its RMSE is {errors[0]}, and the network's is {errors[1]}."
    )
    if read.verdict_ in ("long", "inaccurate"):
        caption = f"No short formula describes this network. {caption}"
    yield Text("Its formula", f"{y.name} = {read.best_}", caption)
