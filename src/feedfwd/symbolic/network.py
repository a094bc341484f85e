"""A KAN beside the search: a source of formulas, and the yardstick for their error."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feedfwd._kernels.expressions import Floats
from feedfwd.nn import KAN
from feedfwd.recipes import kan_search
from feedfwd.recipes.kan_settings import Ledger, Settings
from feedfwd.solvers import Monitor, Rows
from feedfwd.symbolic.fitting import Sample
from feedfwd.symbolic.rows import Split

# A sum of curves; a curve of such a sum, twice since it often starts badly; a product; a wider net.
_SHAPES = ((), (1,), (1,), ((0, 1),), (4,))
_ROWS = 1500


class Network(NamedTuple):
    """A KAN that sees `(column - centre) * gain`, and gives `(target - offset) / scale`."""

    kan: KAN
    centres: Floats
    gains: Floats
    offset: float
    scale: float

    def inputs(self, sample: Sample) -> Tensor:
        return _scaled(sample, self.centres, self.gains)

    @torch.no_grad()
    def predict(self, sample: Sample) -> Floats:
        return self.kan(self.inputs(sample))[:, 0].numpy() * self.scale + self.offset


def fit_network(
    split: Split, *, steps: int, generator: torch.Generator, monitor: Monitor
) -> Network | None:
    """The best sparse KAN that so many Levenberg-Marquardt steps find, if any."""
    train, held = split.train, split.held
    centres, spans = train.columns.mean(axis=1), np.ptp(train.columns, axis=1)
    gains = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
    offset, scale = float(train.target.mean()), float(train.target.std()) or 1.0

    def rows(sample: Sample) -> Rows:
        targets, weights = (sample.target[:, None] - offset) / scale, sample.weights**2
        tensors = map(torch.from_numpy, (targets, weights / weights.mean()))
        return Rows(_scaled(sample, centres, gains), *tensors)

    ledger = Ledger(monitor, steps)
    search = kan_search.Search(
        rows(train[:_ROWS]), rows(held), Settings(), n_outputs=1, generator=generator, ledger=ledger
    )
    best = search.run(_SHAPES)
    return None if best is None else Network(best.kan, centres, gains, offset, scale)


def _scaled(sample: Sample, centres: Floats, gains: Floats) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray((sample.columns.T - centres) * gains))
