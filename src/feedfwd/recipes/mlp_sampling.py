"""What each member of an ensemble draws at random: its rows, and its dropout masks."""

from collections.abc import Iterator

import torch
from torch import Tensor

from feedfwd.recipes.problem import Problem
from feedfwd.solvers import Rows
from feedfwd.solvers._descent import shuffled_batches

_HOLD_OUT_ONE_IN = 8
_MOST_HELD_OUT = 4096
# With fewer rows than this, what a handful of held-out rows says is noise.
_FEWEST_ROWS_TO_HOLD_OUT = 32
_SHOWN_TRAINING_ROWS = 128
_MASKS = 1021


class MemberRows:
    """The rows that each member learns from and is judged on.

    The training rows form a shuffled ring. Each member holds out one arc of it and learns from
    the rest, so that every row teaches most of the members. The user's own validation rows take
    the place of the arcs.

    Attributes:
        rows: The training rows, then any validation rows.
        judged: (members, count) indices into `rows`.
        learned: The same for a few of the rows that each member learns from.
        holds_out: False if the rows are so few that members are judged on those they learn from.
    """

    def __init__(self, problem: Problem, members: int) -> None:
        train, validation = problem.train, problem.validation
        count, device = len(train), train.inputs.device
        self._generator = problem.generator
        self._ring = torch.randperm(count, generator=problem.generator).to(device)
        self._arcs = torch.arange(members, device=device)[:, None] * count // members
        self._arc_length = 0
        if validation is not None:
            self.rows = _joined(train, validation)
            self.judged = torch.arange(count, len(self.rows), device=device).expand(members, -1)
        else:
            if count >= _FEWEST_ROWS_TO_HOLD_OUT:
                self._arc_length = min(count // _HOLD_OUT_ONE_IN, _MOST_HELD_OUT)
            self.rows = train
            self.judged = self._on_ring(torch.arange(self._arc_length or count, device=device))
        self.holds_out = validation is not None or self._arc_length > 0
        places = torch.arange(self._arc_length, count, device=device)
        self.learned = self._on_ring(places[:_SHOWN_TRAINING_ROWS])

    def batches(self, size: int) -> Iterator[Tensor]:
        """Endless draws, each one tensor so that a CUDA graph can take it; see `unpack`."""
        n_learned, device = len(self._ring) - self._arc_length, self._ring.device
        places = shuffled_batches(n_learned, size, self._generator, device)
        while True:
            for first_mask in torch.randint(_MASKS, (1024, 1), generator=self._generator).to(
                device
            ):
                yield torch.cat([next(places), first_mask])

    def unpack(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Indices into `rows` and into a `MaskPool`, both (members, size)."""
        indices = self._on_ring(batch[:-1] + self._arc_length)
        picks = (torch.arange(indices.numel(), device=batch.device) + batch[-1]) % _MASKS
        return indices, picks.view_as(indices)

    def _on_ring(self, places: Tensor) -> Tensor:
        return self._ring[(self._arcs + places) % len(self._ring)]


class MaskPool:
    """Dropout masks drawn once, because drawing them costs as much as a layer's products."""

    def __init__(self, width: int, dropout: float, problem: Problem) -> None:
        kept = torch.rand(_MASKS, width, generator=problem.generator) >= dropout
        self._masks = (kept / (1 - dropout)).to(problem.train.inputs)

    def __getitem__(self, picks: Tensor) -> Tensor:
        return self._masks.index_select(0, picks.flatten()).unflatten(0, picks.shape)


def _joined(*parts: Rows) -> Rows:
    weights = [p.inputs.new_ones(len(p)) if p.weights is None else p.weights for p in parts]
    return Rows(
        torch.cat([part.inputs for part in parts]),
        torch.cat([part.targets for part in parts]),
        torch.cat(weights),
    )
