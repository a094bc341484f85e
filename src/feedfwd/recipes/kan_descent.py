"""A wide KAN by gradient descent, for data that is noisy or too large for the search."""

import copy
import math
from functools import partial

import torch
from torch import Tensor

from feedfwd.nn import KAN
from feedfwd.recipes.kan_settings import Candidate, Hidden, Ledger, Settings
from feedfwd.recipes.kan_trial import set_parabolas
from feedfwd.solvers import Rows, StopReason, gradient_descent

_WIDTH = 32
_BATCH_SIZE = 256
# Each stage goes on from the last with a finer grid and less smoothing, while validation gains.
# The smoothing is a prior, so it is divided by the number of rows.
_STAGES = ((3, 3.0), (6, 0.1), (12, 3e-3))
_WEIGHT_DECAY = 0.1
# A skewed column's few far values would leave the rest within one interval.
_TAIL = 0.01
_HIDDEN_RANGE = (-2.5, 2.5)


def fit_by_descent(
    train: Rows,
    held: Rows,
    settings: Settings,
    *,
    n_outputs: int,
    generator: torch.Generator,
    ledger: Ledger,
) -> tuple[Candidate, StopReason]:
    """Train in float32, and return the best stage in float64, with how it ended."""
    rows, judged = _single(train), _single(held)
    stages = [(settings.grid or grid, smoothing) for grid, smoothing in _STAGES]
    widths = _widths(settings, train.inputs.shape[1], n_outputs, stages[0][0])
    kan = _start(widths, rows.inputs, stages[0][0], settings, generator)
    steps = min(max(round(8 * len(rows) ** 0.5), 200), 4000)
    best: Candidate | None = None
    for grid, smoothing in stages:
        if best is not None and (ledger.stop_reason or not settings.allows(widths, grid)):
            break
        for layer in kan.layers:
            layer.fit_grid(None, grid)
        solution = gradient_descent(
            kan,
            rows,
            validation=rows if held is train else judged,
            steps=min(steps, ledger.steps_left),
            batch_size=_BATCH_SIZE,
            learning_rate=settings.learning_rate,
            weight_decay=_WEIGHT_DECAY,
            penalty=partial(_roughness, kan, smoothing / len(rows)),
            generator=generator,
            monitor=ledger.new_run(),
            capture=True,
        )
        found = Candidate.judged(copy.deepcopy(kan).double(), math.nan, held)
        if best is not None and not found.loss < best.loss:
            break
        best, reason = found, solution.stop_reason
    assert best is not None
    return best, reason


def _roughness(kan: KAN, weight: float) -> Tensor:
    return weight * kan.roughness()


def _widths(settings: Settings, n_inputs: int, n_outputs: int, grid: int) -> Hidden:
    narrowing: list[Hidden] = [*([width] for width in range(_WIDTH, 0, -1)), []]
    choices = narrowing if settings.hidden is None else [settings.hidden]
    for hidden in choices:
        if settings.allows(widths := [n_inputs, *hidden, n_outputs], grid):
            return widths
    needed = min(settings.size([n_inputs, *hidden, n_outputs], grid) for hidden in choices)
    raise ValueError(
        f"max_parameters must be at least {needed} for this table, got {settings.max_parameters}"
    )


@torch.no_grad()
def _start(
    widths: Hidden, x: Tensor, grid: int, settings: Settings, generator: torch.Generator
) -> KAN:
    """A network that starts nearly linear, with its first grids on the bulk of each column."""
    kan = KAN(
        widths,
        grid,
        order=settings.order,
        basis=settings.basis,
        grid_range=_HIDDEN_RANGE,
        generator=generator,
    ).to(x)
    ordered = x[:20_000].sort(0).values
    tail = int(_TAIL * len(ordered))
    bulk = ordered[[tail, -1 - tail]]
    kan.layers[0].fit_grid(bulk.where(bulk[0] < bulk[1], torch.stack(x.aminmax(dim=0))))
    for layer in kan.layers:
        set_parabolas(layer, slope=1.0, bend=0.0, generator=generator)
    for layer in kan.layers[1:]:
        bends = torch.randn(layer.silu_weight.shape, generator=generator)
        layer.silu_weight.copy_(bends / (2 * layer.in_features**0.5))
    return kan


def _single(rows: Rows) -> Rows:
    targets = rows.targets if rows.has_classes else rows.targets.float()
    return Rows(
        rows.inputs.float(), targets, None if rows.weights is None else rows.weights.float()
    )
