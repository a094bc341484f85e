"""The perceptron's defaults: how long to go on, and what a stream does about a late class."""

from collections.abc import Sequence

import numpy as np
import torch

from feedfwd.solvers import Monitor
from feedfwd.solvers.perceptron_epochs import Epochs, run_epochs
from feedfwd.solvers.perceptron_examples import Examples
from feedfwd.solvers.perceptron_state import PerceptronState

# A margin counts as fair down to this share of a row's length. The rule's worst case for it is
# a million updates.
_FAIR_MARGIN = 1e-3
# Rows that stay nearly separable get about this many visits, within these numbers of epochs.
_VISITS = 20_000_000
_MIN_EPOCHS, _MAX_EPOCHS = 100, 3_000
# The rule considers giving up after every so many epochs.
_PATIENCE = 10
# With millions of rows, the average has settled after a few epochs.
_VISITS_IF_LARGE, _FEWEST_EPOCHS_IF_LARGE = 100_000_000, 4
_MOST_EPOCHS_IN_PARTS = 20  # each reads the whole table again
# A class is late if the others have had this many rows each before its first.
LATE_ROWS = 10
# The least length, in rows' lengths, of weights that meet a late class. On three clusters it raised
# the old classes' accuracy from 55% to 92%; at 16, five rows no longer taught the new one.
_FIRM_LENGTH = 8.0


def fit_perceptron(
    state: PerceptronState,
    train: Sequence[Examples],
    *,
    n_rows: int,
    validation: Examples | None,
    epochs: int | None,
    pocket: bool,
    generator: torch.Generator | None,
    monitor: Monitor,
) -> Epochs:
    """Run for `epochs`, or else for as long as the rows may still prove separable."""
    affordable = max(_VISITS_IF_LARGE // n_rows, _FEWEST_EPOCHS_IF_LARGE)
    if len(train) > 1:
        affordable = min(affordable, _MOST_EPOCHS_IN_PARTS)
    return run_epochs(
        state,
        train,
        validation=validation,
        epochs=epochs or min(max(_VISITS // n_rows, _MIN_EPOCHS), _MAX_EPOCHS, affordable),
        pocket=pocket,
        least_margin=0.0 if epochs else _FAIR_MARGIN,
        patience=min(_PATIENCE, affordable // 2),
        generator=generator,
        monitor=monitor,
    )


def meet_late_class(state: PerceptronState, batch: Examples) -> None:
    """Get ready for a late class's first rows, without changing any prediction.

    The average starts again from where it stands, or a class that appears after a million rows
    would be outvoted for a million more. And weights that easy rows left short are lengthened, or
    the first update would wipe out what they know.
    """
    weights = state.result()
    if len(weights) > 1 and (length := state.scale.norm(weights)) > 0:
        weights *= max(_FIRM_LENGTH * state.scale.radius(batch) / length, 1.0)
    state.settle(weights)
    state.clock = 0.0


def margin(state: PerceptronState, train: Examples) -> float:
    """The least distance from a row to a boundary of its class, in the inputs' own units."""
    weights = state.result()
    normals = weights[:, :-1]
    if len(weights) == 1:
        gaps, lengths = train.leads(weights), np.linalg.norm(normals)
    else:
        scores = state.scores(train.inputs)
        own = np.arange(len(train)), train.labels
        gaps = scores[own][:, None] - scores
        gaps[own] = np.inf
        products = normals @ normals.T
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        lengths = np.sqrt(squares.clip(0))[train.labels]
    with np.errstate(divide="ignore"):  # classes that differ only in bias have no boundary
        return float((gaps / lengths).min())
