"""The MLP for tables: an ensemble whose members each hold out other rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from feedfwd.functional.curves import smooth_clip
from feedfwd.functional.losses import batch_mean_loss, mean_loss
from feedfwd.nn import MLPEnsemble
from feedfwd.recipes.mlp_curves import CurveLevels
from feedfwd.recipes.mlp_sampling import Draws, MaskPool
from feedfwd.recipes.mlp_scales import initial_scales
from feedfwd.recipes.mlp_settings import Settings
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Rows
from feedfwd.solvers.descent import descend
from feedfwd.solvers.optimizer import Optimizer

# Multiples of the learning rate. Halving or doubling any of them moved the error by under 1%.
_MATRIX_RATE, _CURVE_RATE, _SCALE_RATE = 2.0, 1.2, 2.0
_JUDGED_CHUNK = 512
# Five times what looking a number up takes. A shorter fit would not visit every row.
_AMPLE_SECONDS_A_CELL = 2.5e-7
# Below this squared error of probabilities, further training only makes a network overconfident.
_FLAWLESS = 1e-5


def fit_mlp(problem: Problem, settings: Settings, *, capture: bool = True) -> Fitted:
    """Train the members side by side, to the step where their held-out rows do best.

    Args:
        capture: On a GPU, replay the training step as a CUDA graph, if all rows are in memory.
    """
    training = _Training(problem, settings)
    optimizer = training.optimizer(settings)
    draws = training.draws
    solution = descend(
        optimizer,
        training.batch_loss,
        draws.batches(settings.batch_size, settings.steps),
        partial(training.error_on, draws.judged),
        steps=settings.steps,
        stops_early=draws.holds_out,
        monitor=problem.monitor,
        capture=capture and not problem.later_parts,
        training_loss=partial(training.error_on, draws.learned),
    )
    return Fitted(training.finished(), solution)


class _Part(NamedTuple):
    """Rows in memory, with the places of their numbers on the curves if there was time for that."""

    number: int
    rows: Rows
    lookups: Sequence[Tensor]


class _Training:
    """An ensemble with what it has only in training: curves in levels, and input scales.

    The first part of the rows, which may be all of them, stays in memory to judge by.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        train, device = problem.train, problem.train.inputs.device
        self.ensemble = settings.build(problem).to(device)
        if train.has_classes:
            self.ensemble.biases[-1].data += _log_shares(train, problem.n_outputs).to(device)
        scales = initial_scales(problem, settings.curves)
        self.scales = nn.Parameter(scales.repeat(settings.members, 1, 1))

        has_curves = self.ensemble.curves.numel() > 0
        self.curves = (
            CurveLevels(problem, settings.members, settings.curves) if has_curves else None
        )
        self.draws = Draws(problem, settings.members)
        self._later_parts, self._monitor = problem.later_parts, problem.monitor
        self._first = self._current = self._prepared(0, self.draws.rows)

        dropped = settings.hidden if settings.dropout else ()
        self.masks = [MaskPool(width, settings.dropout, problem) for width in dropped]
        self.input_masks = None
        if settings.input_dropout:
            self.input_masks = MaskPool(len(scales), settings.input_dropout, problem)

    def optimizer(self, settings: Settings) -> Optimizer:
        rate = settings.learning_rate
        *matrices, last = self.ensemble.weights
        adam = dict.fromkeys([last, *self.ensemble.biases], rate)
        if self.curves is not None:
            adam |= {self.curves.coefficients: _CURVE_RATE * rate, self.scales: _SCALE_RATE * rate}
        muon = dict.fromkeys(matrices, _MATRIX_RATE * rate)
        return Optimizer(adam, muon, weight_decay=settings.weight_decay)

    def batch_loss(self, batch: Tensor) -> Tensor:
        """This worker's share of the batch's loss."""
        part = self._loaded(self.draws.part)
        indices, picks, share = self.draws.unpack(batch)
        rows = part.rows[indices]
        features = self._features(rows.inputs, part, indices)
        if self.input_masks is not None:
            features = features * self.input_masks[picks]
        outputs = self.ensemble.member_outputs(features, [pool[picks] for pool in self.masks])
        loss = batch_mean_loss(outputs, rows.targets, rows.weights)
        return loss if share == 1 else loss * share

    def error_on(self, indices: Tensor) -> float:
        """The members' error, each on its own row of `indices` into the first part."""
        return self._squared_error(self._outputs(indices), indices)

    @torch.no_grad()
    def finished(self) -> MLPEnsemble:
        """The ensemble, with the curves, the input scales and a calibration written into it."""
        if self._first.rows.has_classes and self.draws.holds_out:
            judged = self.draws.judged
            outputs = self._outputs(judged)
            factors = torch.logspace(-0.5, 0.3, 17).tolist()
            factor = min(factors, key=lambda factor: self._squared_error(outputs * factor, judged))
            # The mean of the members is less overconfident than each, and needs half the change.
            self.ensemble.weights[-1].mul_(factor**0.5)
            self.ensemble.biases[-1].mul_(factor**0.5)
        self.ensemble.weights[0].mul_(self.scales.mT)
        if self.curves is not None:
            self.ensemble.knots.copy_(self.curves.knots)
            self.ensemble.curves.copy_(self.curves.tabulate())
        return self.ensemble

    def _loaded(self, number: int) -> _Part:
        if number != self._current.number:
            self._current = self._first  # which frees the last part before the next is loaded
            if number > 0:
                self._current = self._prepared(number, self._later_parts[number - 1])
        return self._current

    def _prepared(self, number: int, rows: Rows) -> _Part:
        # Lookups are the same made now or for each batch, so the clock may choose.
        is_hurried = self._monitor.seconds_left < _AMPLE_SECONDS_A_CELL * rows.inputs.numel()
        if self.curves is None or is_hurried:
            return _Part(number, rows, ())
        return _Part(number, rows, self.curves.lookups_of(rows.inputs))

    def _features(self, inputs: Tensor, part: _Part, indices: Tensor) -> Tensor:
        features = smooth_clip(inputs)
        if self.curves is None:  # learning the scales would need the first layer's costly gradient
            return features * self.scales.detach()
        lookups = [lookup[indices] for lookup in part.lookups] or self.curves.lookups_of(inputs)
        values = self.curves(*lookups)
        return torch.cat([features, *values.unbind(1)], 2) * self.scales

    @torch.no_grad()
    def _outputs(self, indices: Tensor) -> Tensor:
        part, chunks = self._first, indices.split(_JUDGED_CHUNK, 1)
        features = (self._features(part.rows.inputs[chunk], part, chunk) for chunk in chunks)
        return torch.cat([self.ensemble.member_outputs(chunk) for chunk in features], 1)

    def _squared_error(self, outputs: Tensor, indices: Tensor) -> float:
        """Of values or of probabilities, because one row can swamp a cross-entropy."""
        rows, outputs, indices = self._first.rows, outputs.flatten(0, 1), indices.flatten()
        targets = rows.targets[indices]
        weights = None if rows.weights is None else rows.weights[indices]
        if not rows.has_classes:
            return float(mean_loss(outputs, targets, weights))
        n_classes = outputs.shape[1]
        truth = nn.functional.one_hot(targets, n_classes).to(outputs)
        return max(n_classes * float(mean_loss(outputs.softmax(1), truth, weights)), _FLAWLESS)


def _log_shares(rows: Rows, n_classes: int) -> Tensor:
    """The logits of a network that has learned only how common each class is."""
    weights = None if rows.weights is None else rows.weights.cpu()
    return (rows.targets.cpu().bincount(weights, n_classes) + 1).div(len(rows)).log()
