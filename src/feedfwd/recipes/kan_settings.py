"""What the user fixed about a KAN, and what the fit's stages share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from feedfwd.functional.bases import Basis
from feedfwd.functional.losses import row_losses
from feedfwd.nn import KAN
from feedfwd.nn._kan_pruning import Nodes
from feedfwd.solvers import Monitor, Progress, Rows, StopReason

Hidden = Sequence[int | Sequence[int]]


@dataclass(frozen=True)
class Settings:
    """The options of `KANRegressor`. None leaves the choice to the fit."""

    hidden: Hidden | None = None
    grid: int | None = None
    order: int = 3
    basis: Basis = "spline"
    learning_rate: float = 0.01
    max_iter: int | None = None
    max_parameters: int | None = None

    def size(self, widths: Hidden, grid: int) -> int:
        """The number of parameters of a KAN with these widths and this grid."""
        layers = pairwise(map(Nodes.of, widths))
        return sum((a.size * (grid + self.order + 1) + 1) * len(b.owners) for a, b in layers)

    def allows(self, widths: Hidden, grid: int) -> bool:
        return self.size(widths, grid) <= (self.max_parameters or math.inf)


@dataclass(frozen=True)
class Candidate:
    """A fitted network, with each validation row's part of its validation loss."""

    kan: KAN
    train_loss: float
    parts: Tensor

    @classmethod
    @torch.no_grad()
    def judged(cls, kan: KAN, train_loss: float, held: Rows) -> Self:
        outputs = torch.cat([kan(rows) for rows in held.inputs.split(4096)])
        losses = row_losses(outputs, held.targets).nan_to_num(math.inf)
        weights = torch.ones_like(losses) if held.weights is None else held.weights
        return cls(kan, train_loss, losses * weights / weights.sum())

    @property
    def loss(self) -> float:
        return float(self.parts.sum())

    def beats(self, other: "Candidate | None") -> bool:
        """Whether this is better by more than chance: by half, or by one standard error."""
        if other is None or self.loss < other.loss / 2:
            return True
        gains = other.parts - self.parts
        return bool(gains.sum() > gains.std(correction=0) * len(gains) ** 0.5)


class Ledger(Monitor):
    """One learning curve and one budget of steps for the many runs of a fit."""

    def __init__(self, monitor: Monitor, max_steps: int) -> None:
        super().__init__()
        self._monitor, self._max_steps = monitor, max_steps
        self._last_step = 0
        self.steps = 0
        self.history: list[Progress] = []

    @property
    def steps_left(self) -> int:
        return self._max_steps - self.steps

    @property
    def seconds_left(self) -> float:
        return self._monitor.seconds_left

    @property
    def stop_reason(self) -> StopReason | None:
        return self._monitor.stop_reason or (None if self.steps_left > 0 else StopReason.MAX_STEPS)

    def new_run(self) -> Self:
        """Expect a solver that counts its steps from zero."""
        self._last_step = 0
        return self

    def report(self, progress: Progress) -> StopReason | None:
        self.steps += progress.step - self._last_step
        self._last_step = progress.step
        self.history.append(progress._replace(step=self.steps, max_steps=self._max_steps))
        self._monitor.report(self.history[-1])
        return self.stop_reason
