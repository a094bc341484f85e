"""A wide KAN by gradient descent, for data that is noisy or too large for the search."""

import copy
import math
from functools import partial

import torch
from torch import Tensor

from feedfwd._kernels.kan import without_numba
from feedfwd.nn import KAN
from feedfwd.recipes.kan_settings import Candidate, Hidden, Ledger, Settings
from feedfwd.recipes.kan_trial import set_parabolas
from feedfwd.recipes.precision import in_float32
from feedfwd.solvers import Rows, StopReason, gradient_descent

_WIDTH = 32
_BATCH_SIZE = 256
# Each stage goes on from the last with a finer grid and less smoothing, while validation gains.
# The smoothing is a prior, so it is divided by the number of rows.
_STAGES = ((3, 3.0), (6, 0.1), (12, 3e-3))
# A table this small gains nothing from the last stage, and takes less time in plain torch than
# numba takes to load.
_FEW_ROWS, _FEW_CELLS = 200, 5000
# Finer grids do not make up for this many times the loss of the search's best.
_HOPELESS = 4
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
    rival: Candidate | None,
) -> tuple[Candidate, StopReason]:
    """Train in float32, and return the best stage in float64, with how it ended."""
    is_small = len(train) <= _FEW_ROWS and train.inputs.numel() <= _FEW_CELLS
    rows, judged = in_float32(train), in_float32(held)
    stages = [(settings.grid or grid, smoothing) for grid, smoothing in _STAGES]
    widths = _widths(settings, train.inputs.shape[1], n_outputs, stages[0][0])
    kan = _start(widths, rows.inputs, stages[0][0], settings, generator)
    steps = min(max(round(8 * len(rows) ** 0.5), 80), 4000)
    best: Candidate | None = None
    for grid, smoothing in stages[:-1] if is_small else stages:
        if best is not None and (ledger.stop_reason or not settings.allows(widths, grid)):
            break
        for layer in kan.layers:
            layer.fit_grid(None, grid)
        with without_numba(is_small):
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
            found = Candidate.judged(copy.deepcopy(kan), math.nan, judged)
        if best is not None and not found.loss < best.loss:
            break
        best, reason = found, solution.stop_reason
        if rival is not None and best.loss > _HOPELESS * rival.loss:
            break
    assert best is not None
    best.kan.double()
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
