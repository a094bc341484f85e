"""One KAN on its way from a random start to a fine grid, by Levenberg-Marquardt.

The SiLU weights stay at zero here. The expansion can form that curve by itself, and without it a
hidden node can be rescaled exactly, which keeps every node's values on one scale.
"""

from itertools import pairwise

import torch
from torch import Tensor

from feedfwd.functional.bases import Basis
from feedfwd.functional.losses import mean_loss
from feedfwd.nn import KAN, KANLayer
from feedfwd.recipes.kan_settings import Hidden
from feedfwd.recipes.kan_smoothing import Prior, Smoothing
from feedfwd.solvers import Monitor, Rows, levenberg_marquardt

# Room around the values seen, so that a new row just beyond them meets the curve and not the line
# that continues it. Hidden values have thin tails, where new rows overshoot by a few percent.
_MARGIN = 0.08
# A start's last layer is small, so that the first steps shape it before it misleads the others.
_LAST_LAYER_SCALE = 0.4
# A short reach doubles the share of starts that succeed. After that, a longer one extrapolates
# three times as well, and on the fine grids that only clean data reaches, a smoother one again.
_FRESH, _SETTLED, _FINE = Prior(4, reach=0.3), Prior(4, reach=1.0), Prior(6, reach=0.5)
_FINE_GRID = 40
# A round ends once a step gains under 1% of the loss: a finer grid or another start gains more.
_TOLERANCE = 1e-2


@torch.no_grad()
def random_start(
    widths: Hidden, x: Tensor, *, grid: int, order: int, basis: Basis, generator: torch.Generator
) -> KAN:
    """A KAN whose edges are random parabolas, on grids that cover `x`.

    Lines would give no gradient towards an even function, and ripples make local minima.
    """
    kan = KAN(widths, grid, order=order, basis=basis, generator=generator).to(x)
    for layer, values in zip(kan.layers, kan.layer_inputs(x), strict=True):
        layer.fit_grid(values)
        scale = _LAST_LAYER_SCALE if layer is kan.layers[-1] else 1.0
        set_parabolas(layer, slope=scale / 2, bend=scale, generator=generator)
    return kan


@torch.no_grad()
def set_parabolas(
    layer: KANLayer, *, slope: float, bend: float, generator: torch.Generator
) -> None:
    """Give each edge a random line and square, and no SiLU term."""
    peaks = (torch.arange(layer.n_basis)[:, None] - (layer.order - 1) / 2) * 2 / layer.grid - 1
    lines, squares = torch.randn(2, layer.in_features, 1, layer.out_features, generator=generator)
    curves = slope * lines * peaks + bend * squares * (peaks**2 - 1 / 3)
    layer.coefficients.copy_(curves / layer.in_features**0.5)
    layer.silu_weight.zero_()
    layer.bias.zero_()


def train_round(
    kan: KAN,
    rows: Rows,
    *,
    grid: int | None = None,
    steps: int,
    fresh: bool = False,
    monitor: Monitor | None = None,
) -> float:
    """Move the grids to the values that reach them, then fit. Returns the training loss.

    `kan` is float64 and its SiLU weights are zero, as `random_start` leaves them. `fresh` says
    that it is still far from a fit.
    """
    kan.fit_grid(rows.inputs, grid, margin=_MARGIN)
    _rescale_hidden_nodes(kan)
    for layer in kan.layers:
        layer.silu_weight.requires_grad_(False)
    settled = _FINE if kan.layers[0].grid >= _FINE_GRID else _SETTLED
    solution = levenberg_marquardt(
        kan,
        rows,
        steps=steps,
        penalty=Smoothing(kan, rows, _FRESH if fresh else settled),
        tolerance=_TOLERANCE,
        target_loss=1e-24,
        damping=1e-2 if fresh else _settled_damping(kan, rows),
        monitor=monitor,
    )
    kan.requires_grad_()
    return solution.loss


@torch.no_grad()
def _settled_damping(kan: KAN, rows: Rows) -> float:
    """Falls with the loss, as the smoothing does, or it would freeze what only that determines."""
    sample = rows[:500]
    return min(max(float(mean_loss(kan(sample.inputs), sample.targets)) / 10, 1e-14), 1e-5)


@torch.no_grad()
def _rescale_hidden_nodes(kan: KAN) -> None:
    """Give every hidden grid a width of 2, keeping the function.

    Otherwise a layer could escape the penalty by shrinking, and the next one's grid with it.
    """
    for (layer, after), nodes in zip(pairwise(kan.layers), kan.nodes, strict=False):
        gains = 2 / (after.high - after.low).clamp_min(1e-3)
        shares = torch.cat([gains[: nodes.sums], gains[nodes.sums :].sqrt()])[nodes.owners]
        layer.coefficients *= shares
        layer.bias *= shares
        after.low *= gains
        after.high *= gains
