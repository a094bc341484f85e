"""All that the perceptron rule must remember in order to go on."""

import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from feedfwd.nn import Perceptron
from feedfwd.solvers._perceptron_scaling import RunningScale
from feedfwd.solvers.perceptron_examples import Examples, Inputs

_IN_ORDER = np.empty(0, dtype=np.int64)
# Scaled scores move in steps of about 1. Nearer than this they are tied, so that the order in
# which a dense or a sparse row is summed cannot decide.
_TIE = 1e-9
# float32 rows are widened this many values at a time, which stay in the cache.
_CHUNK_VALUES = 2**16


class Sweep(NamedTuple):
    """Rows visited, the number and the weight of the mistakes, and the last run of rows."""

    rows: int
    mistakes: int
    mistaken_weight: float
    run: int


@dataclass
class PerceptronState:
    """The rule's weights, their running average and its scaling of the inputs.

    Attributes:
        weights: (outputs, features + 1), in the inputs' own units, with the bias last. Two classes
            share one output, which is the second's lead over the first.
        lags: Such that the average over `clock` rows is `weights - lags / clock`. It has no rows
            if the rule does not average.
        counters: That clock; the total weight of the updates; `least_lead`; and, for three or more
            classes, the number of updates that it is the mean of.
    """

    weights: np.ndarray
    lags: np.ndarray
    counters: np.ndarray
    scale: RunningScale

    @classmethod
    def zeros(cls, n_features: int, n_classes: int, *, average: bool, n_scaled: int) -> Self:
        """A fresh state that scales the first `n_scaled` features."""
        outputs = n_classes if n_classes > 2 else 1
        # Zeros in either memory order, without touching pages that sparse rows may never need.
        weights, lags = (np.zeros((n_features + 1, n)).T for n in (outputs, outputs * average))
        return cls(weights, lags, np.zeros(4), RunningScale.of_width(n_scaled))

    def observe(self, examples: Examples) -> None:
        """Get ready to learn from rows that were not seen before."""
        self.weights, self.lags = examples.laid_out(self.weights), examples.laid_out(self.lags)
        self.scale.observe(examples, self._tables())

    def learn(
        self, examples: Examples, order: np.ndarray | None = None, longest_run: int = sys.maxsize
    ) -> Sweep:
        """Apply the rule to each row, or until a run of over `longest_run` rows ends."""
        from feedfwd._kernels.perceptron import learn

        scale, tie = self.scale, 0.0
        if len(scale.gain):
            tie = _TIE * examples.weights.max() if len(examples.weights) else _TIE
        sweep = learn(
            *examples.arrays,
            examples.labels,
            examples.weights,
            _IN_ORDER if order is None else order,
            (scale.center, scale.gain, scale.centered),
            *self._tables(),
            np.empty(len(self.weights)),
            self.counters,
            tie,
            longest_run,
        )
        return Sweep(*sweep)

    def _tables(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Weights, lags and whether to use the lags: of one type, so compiled once, either way."""
        average = len(self.lags) > 0
        return self.weights, self.lags if average else self.weights, average

    @property
    def clock(self) -> float:
        return self.counters[0]

    @clock.setter
    def clock(self, rows: float) -> None:
        self.counters[0] = rows

    @property
    def least_lead(self) -> float:
        """What a row's lead must pass for it to cause no update. Fixed if there are two classes."""
        return self.counters[2]

    @least_lead.setter
    def least_lead(self, lead: float) -> None:
        self.counters[2] = lead

    @property
    def largest_margin(self) -> float:
        """No boundary separates the rows so far with a wider margin, in scaled units."""
        return self.scale.norm(self.weights) / self.counters[1]

    @property
    def averages(self) -> bool:
        return len(self.lags) > 0 and self.clock > 0

    def result(self) -> np.ndarray:
        """A copy of the weights that predict: the averaged ones, if the rule averages."""
        if not self.averages:
            return self.weights.copy(order="K")
        average = self.lags / -self.clock
        average += self.weights
        return average

    def settle(self, weights: np.ndarray) -> None:
        """Make `weights` both the present ones and the average so far."""
        self.weights, self.lags = weights, np.zeros_like(self.lags)

    def scores(self, inputs: Inputs) -> np.ndarray:
        """(rows, outputs) float64. Needs no compiled code."""
        if not self.averages:
            return _apply(self.weights, inputs)
        if inputs.size < inputs.shape[1]:  # a few sparse rows need few of the averages
            return _apply(self.weights, inputs) - _apply(self.lags, inputs) / self.clock
        return _apply(self.result(), inputs)

    def module(self) -> Perceptron:
        weights = torch.from_numpy(self.result())
        with torch.device("meta"):
            module = Perceptron(weights.shape[1] - 1, len(weights))
        tensors = {"weight": weights[:, :-1].contiguous(), "bias": weights[:, -1].contiguous()}
        module.load_state_dict(tensors, assign=True)
        return module.eval()

    def with_classes(self, places: np.ndarray, n_classes: int) -> Self:
        """This state among `n_classes`, of which its own now stand at `places`."""

        def spread(table: np.ndarray) -> np.ndarray:
            if len(table) == 0:
                return table
            each = np.zeros((n_classes, table.shape[1]))
            each[places] = np.vstack([-table, table])[: len(places)] if len(table) == 1 else table
            return each if n_classes > 2 else each[1:] - each[:1]

        return replace(self, weights=spread(self.weights), lags=spread(self.lags))

    def with_features(self, places: np.ndarray, n_features: int) -> Self:
        """This state among `n_features`. Its own stand at `places`, or are dropped where -1."""
        kept = np.append(places >= 0, True)
        targets = np.append(places, n_features)[kept]

        def spread(table: np.ndarray) -> np.ndarray:
            wider = np.zeros_like(table, shape=(len(table), n_features + 1))
            wider[:, targets] = table[:, kept]
            return wider

        return replace(self, weights=spread(self.weights), lags=spread(self.lags))

    def to_plain(self) -> dict[str, Any]:
        """Arrays and numbers for the model file, without the features that were never used."""
        scale = self.scale
        return {
            "weights": _squeezed(self.weights.T),
            "lags": _squeezed(self.lags.T),
            "scale": _squeezed(np.column_stack([scale.moments, scale.center, scale.gain])),
            "counts": np.append(self.counters, scale.n_rows),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        weights, lags, table = (_unsqueezed(*plain[name]) for name in ("weights", "lags", "scale"))
        # The kernels check no bounds, so a file's shapes must agree.
        fits = lags.shape in (weights.shape, (len(weights), 0)) and table.shape[1] == 6
        if not (fits and len(table) < len(weights)):
            raise ValueError("the shapes of the perceptron's tables must agree")
        counters, n_rows = plain["counts"].reshape(5)[:4].astype(float), int(plain["counts"][4])
        moments, center, gain = table[:, :4].copy(), table[:, 4].copy(), table[:, 5].copy()
        return cls(weights.T, lags.T, counters, RunningScale(moments, center, gain, n_rows))


def _apply(weights: np.ndarray, inputs: Inputs) -> np.ndarray:
    matrix, bias = weights[:, :-1].T, weights[:, -1]
    if not isinstance(inputs, np.ndarray):
        return inputs @ matrix + bias
    matrix = np.ascontiguousarray(matrix)  # one layout, so that a reloaded model rounds alike
    scores = np.empty((len(inputs), len(weights)))
    size = max(_CHUNK_VALUES // inputs.shape[1], 16)
    for start in range(0, len(inputs), size):
        chunk = inputs[start : start + size].astype(np.float64, copy=False)
        np.dot(chunk, matrix, out=scores[start : start + size])
    scores += bias
    return scores


def _squeezed(table: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of rows, a bit for each that is not all zeros, and those rows."""
    used = table.any(1)
    return len(table), np.packbits(used), table[used]


def _unsqueezed(size: int, bits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    used = np.unpackbits(bits)[:size].astype(bool)
    table = np.zeros((len(used), rows.shape[1]))
    table[used] = rows
    return table
