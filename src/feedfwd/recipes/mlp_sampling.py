"""What each member of an ensemble draws at random: its rows, and its dropout masks."""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor

from feedfwd.recipes.problem import Problem
from feedfwd.solvers import Rows
from feedfwd.solvers.descent import shuffled_batches

_HOLD_OUT_ONE_IN = 8
_MOST_HELD_OUT = 4096
# With fewer rows than this, what a handful of held-out rows says is noise.
_FEWEST_ROWS_TO_HOLD_OUT = 32
_SHOWN_TRAINING_ROWS = 128
_MASKS = 1021


class _Ring(NamedTuple):
    """Rows in a random order, and where in it each member's held-out arc starts."""

    order: Tensor
    starts: Tensor
    arc_length: int

    def rows_at(self, places: Tensor) -> Tensor:
        """(members, places): each member counts from the start of its own arc."""
        return self.order[(self.starts + places) % len(self.order)]


class Draws:
    """The rows that each member learns from and is judged on.

    The training rows form a shuffled ring. Each member holds out one arc of it and learns from
    the rest, so that every row teaches most of the members. The user's own validation rows take
    the place of the arcs.

    A table in parts is gone through one part at a time, and only the first has held-out arcs.
    Several workers make the same draws, and each takes its share of every batch.

    Attributes:
        rows: The first part's training rows, then any validation rows.
        judged: (members, count) indices into `rows`.
        learned: The same for a few of the rows that each member learns from.
        holds_out: False if the rows are so few that members are judged on those they learn from.
        part: The number of the part that the latest batch is drawn from.
    """

    def __init__(self, problem: Problem, members: int) -> None:
        train, validation = problem.train, problem.validation
        count, self._device = len(train), train.inputs.device
        self._generator, self._replicas = problem.generator, problem.monitor.replicas
        self._members, self._lengths = members, [count, *problem.later_lengths]
        arc_length = 0
        if validation is None and problem.n_rows >= _FEWEST_ROWS_TO_HOLD_OUT:
            arc_length = min(problem.n_rows // _HOLD_OUT_ONE_IN, _MOST_HELD_OUT, count // 2)
        self._first_ring = self._ring = ring = self._new_ring(count, arc_length)
        if validation is not None:
            self.rows = _joined(train, validation)
            self.judged = self._range(count, len(self.rows)).expand(members, -1)
        else:
            self.rows, self.judged = train, ring.rows_at(self._range(0, arc_length or count))
        self.holds_out = validation is not None or arc_length > 0
        self.learned = ring.rows_at(self._range(arc_length, count)[:_SHOWN_TRAINING_ROWS])
        self.part = 0

    def batches(self, size: int, steps: int) -> Iterator[Tensor]:
        """Endless draws, each one tensor so that a CUDA graph can take it; see `unpack`."""
        fewest = min(size, self._lengths[0] - self._ring.arc_length, *self._lengths)
        if fewest < (workers := self._replicas.size):
            raise ValueError(f"a batch must have a row for each of {workers} workers, got {fewest}")
        if len(self._lengths) == 1:
            return self._on_one_ring(size)
        return self._through_parts(size, steps)

    def unpack(self, batch: Tensor) -> tuple[Tensor, Tensor, float]:
        """This worker's indices into the present part and into a `MaskPool`, and their share.

        Shape:
            Both tensors: (members, rows).
        """
        indices = self._ring.rows_at(batch[:-1] + self._ring.arc_length)
        picks = (self._range(0, indices.numel()) + batch[-1]).view_as(indices) % _MASKS
        own = slice(self._replicas.rank, None, self._replicas.size)
        return indices[:, own], picks[:, own], len(range(len(batch) - 1)[own]) / (len(batch) - 1)

    def _through_parts(self, size: int, steps: int) -> Iterator[Tensor]:
        """Rounds over all the parts, in each of which a member sees a row at most once."""
        n_rows = sum(self._lengths)
        passes = steps * size / n_rows
        # Loading a part pays only if the members, between them, then see all its rows.
        passes_a_round = max(passes / math.ceil(passes), 1 / self._members)
        for part, length in cycle(enumerate(self._lengths)):
            self.part, self._ring = part, self._new_ring(length, 0) if part else self._first_ring
            n_learned = length - self._ring.arc_length
            yield from islice(self._on_one_ring(size), math.ceil(n_learned * passes_a_round / size))

    def _on_one_ring(self, size: int) -> Iterator[Tensor]:
        n_learned = len(self._ring.order) - self._ring.arc_length
        places = shuffled_batches(n_learned, size, self._generator, self._device)
        while True:
            first_masks = torch.randint(_MASKS, (1024, 1), generator=self._generator)
            for first_mask in first_masks.to(self._device):
                yield torch.cat([next(places), first_mask])

    def _new_ring(self, count: int, arc_length: int) -> _Ring:
        order = torch.randperm(count, generator=self._generator).to(self._device)
        starts = self._range(0, self._members)[:, None] * count // self._members
        return _Ring(order, starts, arc_length)

    def _range(self, start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, device=self._device)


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
