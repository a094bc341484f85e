"""The learned curves of an MLP's numeric inputs: where their knots go, and how fine they get.

A curve is a sum of piecewise-linear functions of the input's rank, with 4, 16, 64 and 256 pieces.
Fine pieces follow real steps (a tariff, a place on a map), but follow noise just as readily. So a
column gets a level only as far as the targets show signal at that level.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from feedfwd.functional.curves import interpolate, locate, smooth_clip
from feedfwd.recipes.problem import Problem
from feedfwd.solvers import Rows

LEVELS = (4, 16, 64, 256)
FINEST = LEVELS[-1]

# A column can matter only through others, which the test below does not see.
_LEAST_GAINS = (1.0, 0.3, 0.0, 0.0)
# Past this many rows, even the finest pieces hold too many to follow noise, and the test, which
# sees a sample, misses real steps. These gains cut the error above the noise by a sixth.
MANY_ROWS = 1_000_000
_LEAST_GAINS_IF_MANY_ROWS = (1.0, 0.3, 0.2, 0.1)
_STANDARD_ERRORS = 2.0
_MOST_TESTED_ROWS = 50_000
_INITIAL_SPREAD = 0.7
# Temporaries of this many values stay in the cache.
_BLOCK_CELLS = 2**17
# Knots are spaced by rank, which suits skewed columns, and for this share by value, for smoothness.
_VALUE_SHARE = 0.3


def quantile_knots(x: Tensor) -> Tensor:
    """From (rows, columns) to strictly ascending knots, (columns, FINEST + 1)."""
    knots = []
    for column in x[:: len(x) // _MOST_TESTED_ROWS + 1].T.cpu().numpy():
        values, counts = np.unique(column, return_counts=True)
        counts = np.minimum(counts, max(1, len(column) / 16))  # a common value needs no more room
        ranks = counts.cumsum() - counts / 2
        clipped = smooth_clip(torch.tensor(values, dtype=torch.float64)).numpy()
        places = (1 - _VALUE_SHARE) * _from_0_to_1(ranks) + _VALUE_SHARE * _from_0_to_1(clipped)
        knots.append(np.interp(np.linspace(0, places[-1], FINEST + 1), places, values))
    grid = np.array(knots).reshape(-1, FINEST + 1)
    # Knots that float32 cannot tell apart are moved until it can.
    least_steps = 3e-7 * np.maximum(np.abs(grid), 1e-6).cumsum(1)
    return torch.tensor(np.maximum.accumulate(grid - least_steps, 1) + least_steps).to(x)


def level_gains(rows: Rows, positions: Tensor, n_outputs: int) -> Tensor:
    """How much of each level's apparent effect is real, from 0 to 1: (columns, levels).

    An additive model is fitted from coarse to fine. At each level, the squared sum of the
    residuals around a knot is compared with the sum of their squares. That ratio F averages 1 for
    noise, and 1 - 1/F is the share of signal; the 1 is raised by two standard errors.
    """
    residuals = _linear_residuals(rows, n_outputs)
    ranks = positions.cpu().numpy().astype(np.float64) / FINEST
    gains = np.zeros((len(ranks), len(LEVELS)))
    for level, pieces in enumerate(LEVELS):
        for column, rank in enumerate(ranks):
            hats = _hats(rank * pieces, pieces)
            sums = hats.T @ residuals
            squares = hats.power(2).T @ np.square(residuals).sum(1)
            used = squares > 1e-12
            ratio = np.mean(np.square(sums).sum(1)[used] / squares[used]) if used.any() else 0
            if ratio > 1:
                threshold = 1 + _STANDARD_ERRORS * (2 / used.sum()) ** 0.5
                gains[column, level] = max(0, 1 - threshold / ratio)
                residuals -= hats @ (sums / (hats.sum(0)[:, None] + 1)) * (1 - 1 / ratio)
    return torch.tensor(gains, dtype=torch.float32)


class CurveLevels(nn.Module):
    """The curves while they train: a sum of levels, each column only as fine as it needs.

    Attributes:
        knots: (columns, FINEST + 1), for the finished network.
    """

    def __init__(self, problem: Problem, members: int, curves: int) -> None:
        super().__init__()
        rows, n_curved = problem.train, problem.n_continuous
        x = rows.inputs[:, :n_curved]
        self.knots = quantile_knots(x)
        tested = rows[:: len(rows) // _MOST_TESTED_ROWS + 1]
        gains = level_gains(tested, self.positions(tested.inputs), problem.n_outputs)
        least = _LEAST_GAINS_IF_MANY_ROWS if problem.n_rows > MANY_ROWS else _LEAST_GAINS
        gains = gains.maximum(torch.tensor(least))
        # The levels that have a gain lie end to end. Only the coarsest starts away from zero.
        sizes = (torch.tensor(LEVELS) + 1) * (gains > 0)
        starts = sizes.flatten().cumsum(0).view_as(sizes) - sizes
        coarsest = (torch.arange(len(LEVELS)) == 0).repeat(n_curved)
        initial = torch.randn(members, curves, int(sizes.sum()), generator=problem.generator)
        initial *= _INITIAL_SPREAD * coarsest.repeat_interleave(sizes.flatten())
        self.coefficients = nn.Parameter(initial.to(x.device))

        # Each column's curve is tabulated at the knots of its finest level, in one long table.
        pieces = sizes.amax(1) - 1
        first_knots = (pieces + 1).cumsum(0) - (pieces + 1)
        column = torch.arange(n_curved).repeat_interleave(pieces + 1)
        share = (torch.arange(len(column)) - first_knots[column]) / pieces[column]
        knot, level = gains[column].nonzero(as_tuple=True)
        left, fraction = _split(
            share[knot] * torch.tensor(LEVELS)[level], torch.tensor(LEVELS)[level]
        )
        self._n_knots = len(column)
        self._knot = knot.to(x.device)
        self._left = (starts[column[knot], level] + left).to(x.device)
        self._fraction = fraction.to(x.device)
        self._gain = gains[column[knot], level].to(x.device)
        self._pieces = pieces.to(x.device)
        self._first_knots = first_knots.to(x.device)

    def positions(self, inputs: Tensor) -> Tensor:
        """(columns, rows), in units of the finest level's pieces."""
        left, fraction = locate(inputs.T[: len(self.knots)], self.knots)
        return left + fraction

    def lookups(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Where `positions` fall in the table: the knot to the left and the fraction beyond it."""
        left, fraction = _split(positions.T * (self._pieces / FINEST), self._pieces)
        return (left + self._first_knots).contiguous(), fraction.contiguous()

    def lookups_of(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """The `lookups` of (..., inputs), each (..., columns), computed a block at a time."""
        rows = inputs.flatten(0, -2)
        shape = len(rows), len(self.knots)
        results = rows.new_empty(shape, dtype=torch.int64), rows.new_empty(shape)
        size = _BLOCK_CELLS // shape[1] + 1 if rows.is_cpu else len(rows)
        for start in range(0, len(rows), size):
            block = slice(start, start + size)
            results[0][block], results[1][block] = self.lookups(self.positions(rows[block]))
        return tuple(result.unflatten(0, inputs.shape[:-1]) for result in results)

    def forward(self, left: Tensor, fraction: Tensor) -> Tensor:
        """From lookups of shape (members, rows, columns) to (members, curves, rows, columns)."""
        terms = interpolate(self.coefficients, self._left, self._fraction) * self._gain
        table = terms.new_zeros(*terms.shape[:2], self._n_knots)
        table = table.scatter_add(2, self._knot.expand_as(terms), terms)
        values = interpolate(table, left.flatten(1)[:, None], fraction.flatten(1)[:, None])
        return values.unflatten(2, left.shape[1:])

    def tabulate(self) -> Tensor:
        """The curves at every knot: (members, curves, columns, FINEST + 1)."""
        grid = torch.arange(FINEST + 1.0, device=self.knots.device).expand_as(self.knots)
        left, fraction = self.lookups(grid)
        return self(left[None], fraction[None]).mT


def _from_0_to_1(ascending: np.ndarray) -> np.ndarray:
    return (ascending - ascending[0]) / (np.ptp(ascending) or 1)


def _split(position: Tensor, pieces: Tensor) -> tuple[Tensor, Tensor]:
    left = position.long().minimum(pieces - 1)
    return left, position - left


def _linear_residuals(rows: Rows, n_outputs: int) -> np.ndarray:
    targets = nn.functional.one_hot(rows.targets, n_outputs) if rows.has_classes else rows.targets
    design, targets = smooth_clip(rows.inputs).cpu().double(), targets.cpu().double()
    design, targets = design - design.mean(0), targets - targets.mean(0)
    gram = design.T @ design
    gram.diagonal().add_(1 + 0.003 * len(design))
    return (targets - design @ torch.linalg.solve(gram, design.T @ targets)).numpy()


def _hats(position: np.ndarray, pieces: int) -> csr_array:
    """Each row's weight on each knot: (rows, pieces + 1), with two entries a row."""
    left = np.minimum(position.astype(np.int32), pieces - 1)
    weights = np.column_stack([left + 1 - position, position - left]).ravel()
    knots = np.column_stack([left, left + 1]).ravel()
    return csr_array((weights, knots, np.arange(0, len(knots) + 1, 2)), (len(left), pieces + 1))
