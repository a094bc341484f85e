"""The scale at which each input of an MLP starts.

A network given hundreds of idle columns learns their noise before it finds the few that matter.
"""

import math

import torch
from torch import Tensor, nn

from feedfwd.functional.curves import smooth_clip
from feedfwd.recipes.mlp_settings import WIDE
from feedfwd.recipes.problem import Problem

_INDICATOR_SCALE = 0.7
# A column may matter only through others, so none is muted: up to 30 columns all start alike.
_UNSCREENED_COLUMNS, _LEAST_SCALE = 30, 0.2
_TOTAL_VARIANCE_IF_WIDE = 40.0
_MOST_TESTED_ROWS = 10_000


def initial_scales(problem: Problem, curves: int) -> Tensor:
    """One scale for each input, then for each of the `curves` of each numeric input."""
    n_numbers = problem.n_continuous
    rows = problem.train[:: len(problem.train) // _MOST_TESTED_ROWS + 1]
    numbers = rows.inputs.new_ones(n_numbers)
    if n_numbers > _UNSCREENED_COLUMNS:
        x = smooth_clip(rows.inputs[:, :n_numbers])
        x = x - x.mean(0)
        y = rows.targets
        if rows.has_classes:
            y = nn.functional.one_hot(y, problem.n_outputs).to(x)
        ratios = torch.maximum(_signal_ratios(x, y), _signal_ratios(x * x, y))
        # By chance, the largest ratio among n idle columns is about 2 log n.
        real_share = (1 - 2 * math.log(n_numbers) / ratios).clamp(min=0)
        numbers = real_share.sqrt().clamp(min=max(_UNSCREENED_COLUMNS / n_numbers, _LEAST_SCALE))
        variance = float((x * numbers).square().mean(0).sum())
        if n_numbers > WIDE and variance > 0:
            numbers *= math.sqrt(_TOTAL_VARIANCE_IF_WIDE / variance)
    indicators = numbers.new_full((problem.n_inputs - n_numbers,), _INDICATOR_SCALE)
    return torch.cat([numbers, indicators, numbers.repeat(curves)])


def _signal_ratios(x: Tensor, y: Tensor) -> Tensor:
    """Each column's squared covariance with the targets, over what chance would give."""
    x, y = x - x.mean(0), y - y.mean(0)
    return (x.T @ y).square().sum(1) / (x.square().T @ y.square().sum(1) + 1e-12)
