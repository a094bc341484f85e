"""The MLP for tables: an ensemble whose members each hold out other rows."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from feedfwd.functional.curves import smooth_clip
from feedfwd.functional.losses import batch_mean_loss, mean_loss
from feedfwd.nn import MLPEnsemble
from feedfwd.recipes.mlp_curves import CurveLevels
from feedfwd.recipes.mlp_settings import Settings
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Rows
from feedfwd.solvers._descent import descend, shuffled_batches
from feedfwd.solvers._optimizer import Optimizer

_HOLD_OUT_ONE_IN = 8
_MOST_HELD_OUT = 4096
# With fewer rows than this, what a handful of held-out rows says is noise.
_FEWEST_ROWS_TO_HOLD_OUT = 32
# Drawing dropout masks costs as much as a layer's products, so rows pick from a pool of masks.
_MASKS = 1021
# Multiples of the learning rate.
_MATRIX_RATE, _CURVE_RATE, _SCALE_RATE = 2.0, 1.2, 2.0
_INDICATOR_SCALE = 0.7


def fit_mlp(problem: Problem, settings: Settings, *, capture: bool = True) -> Fitted:
    """Train the members side by side, to the step where their held-out rows do best.

    Args:
        capture: On a GPU, replay the training step as a CUDA graph.
    """
    training = _Training(problem, settings)
    optimizer = training.optimizer(settings)
    solution = descend(
        optimizer,
        training.batch_loss,
        training.batches(settings.batch_size, problem.generator),
        training.held_out_loss,
        steps=settings.steps,
        stops_early=training.holds_out,
        monitor=problem.monitor,
        capture=capture,
    )
    optimizer.release()
    return Fitted(training.finished(), solution)


class _Training:
    """An ensemble, what it needs only while it trains, and each member's rows.

    The training rows form a shuffled ring. Each member holds out one arc of it and learns from
    the rest, so that every row teaches most of the members.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        train, generator, members = problem.train, problem.generator, settings.members
        device = train.inputs.device
        self.ensemble = settings.build(problem).to(device)
        n_curved = len(self.ensemble.knots)
        n_features = self.ensemble.weights[0].shape[1]
        self.scales = nn.Parameter(torch.ones(members, 1, n_features, device=device))
        self.scales.data[..., problem.n_continuous : problem.n_inputs] = _INDICATOR_SCALE
        if train.has_classes:
            counts = train.targets.cpu().bincount(_on_cpu(train.weights), problem.n_outputs)
            self.ensemble.biases[-1].data += (counts + 1).div(len(train)).log().to(device)

        self.rows = _joined(train, problem.validation)
        self.curves = None
        if n_curved:
            shape = (members, settings.curves)
            self.curves = CurveLevels(train, n_curved, problem.n_outputs, shape, generator)
            self.lookups = self.curves.lookups(self.curves.positions(self.rows.inputs))

        self.ring = torch.randperm(len(train), generator=generator).to(device)
        self.arcs = torch.arange(members, device=device)[:, None] * len(train) // members
        self.n_held_out = 0
        if problem.validation is not None:
            self.judged = torch.arange(len(train), len(self.rows), device=device).expand(
                members, -1
            )
        else:
            if len(train) >= _FEWEST_ROWS_TO_HOLD_OUT:
                self.n_held_out = min(len(train) // _HOLD_OUT_ONE_IN, _MOST_HELD_OUT)
            self.judged = self._ring_rows(
                torch.arange(self.n_held_out or len(train), device=device)
            )
        self.holds_out = problem.validation is not None or self.n_held_out > 0

        def masks(width: int, dropout: float) -> Tensor:
            kept = torch.rand(_MASKS, width, generator=generator) >= dropout
            return (kept / (1 - dropout)).to(device)

        self.masks = [masks(w, settings.dropout) for w in settings.hidden if settings.dropout]
        self.input_masks = (
            masks(n_features, settings.input_dropout) if settings.input_dropout else None
        )

    def optimizer(self, settings: Settings) -> Optimizer:
        rate = settings.learning_rate
        *matrices, last = self.ensemble.weights
        adam = dict.fromkeys([last, *self.ensemble.biases], rate)
        if self.curves is not None:
            adam |= {self.curves.coefficients: _CURVE_RATE * rate, self.scales: _SCALE_RATE * rate}
        muon = dict.fromkeys(matrices, _MATRIX_RATE * rate)
        return Optimizer(adam, muon, weight_decay=settings.weight_decay)

    def batches(self, size: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Places on the ring, counted from a member's arc, and last a number that picks masks."""
        n_learned, device = len(self.ring) - self.n_held_out, self.ring.device
        batches = shuffled_batches(n_learned, size, generator, device)
        while True:
            for pick in torch.randint(_MASKS, (1024, 1), generator=generator).to(device):
                yield torch.cat([next(batches), pick])

    def batch_loss(self, batch: Tensor) -> Tensor:
        indices = self._ring_rows(batch[:-1] + self.n_held_out)
        rows = self.rows[indices]
        picks = (torch.arange(indices.numel(), device=batch.device) + batch[-1]) % _MASKS

        def pick(pool: Tensor) -> Tensor:
            return pool.index_select(0, picks).view(*indices.shape, -1)

        features = self._features(rows, indices)
        if self.input_masks is not None:
            features = features * pick(self.input_masks)
        outputs = self.ensemble.member_outputs(features, [pick(pool) for pool in self.masks])
        return batch_mean_loss(outputs, rows.targets, rows.weights)

    def held_out_loss(self) -> float:
        return float(self._judge(self._held_out_outputs()))

    @torch.no_grad()
    def finished(self) -> MLPEnsemble:
        """The ensemble, with the curves, the input scales and a calibration written into it."""
        if self.rows.has_classes and self.holds_out:
            outputs = self._held_out_outputs()
            factors = torch.logspace(-0.5, 0.3, 17).tolist()
            factor = min(factors, key=lambda factor: float(self._judge(outputs * factor)))
            # The mean of the members is less overconfident than each, and needs half the change.
            self.ensemble.weights[-1].mul_(factor**0.5)
            self.ensemble.biases[-1].mul_(factor**0.5)
        self.ensemble.weights[0].mul_(self.scales.mT)
        if self.curves is not None:
            self.ensemble.knots.copy_(self.curves.knots)
            self.ensemble.curves.copy_(self.curves.tabulate())
        return self.ensemble

    def _ring_rows(self, places: Tensor) -> Tensor:
        return self.ring[(self.arcs + places) % len(self.ring)]

    def _features(self, rows: Rows, indices: Tensor) -> Tensor:
        features = smooth_clip(rows.inputs)
        if self.curves is None:  # learning the scales would need the first layer's costly gradient
            return features * self.scales.detach()
        values = self.curves(*(lookup[indices] for lookup in self.lookups))
        return torch.cat([features, *values.unbind(1)], 2) * self.scales

    @torch.no_grad()
    def _held_out_outputs(self) -> Tensor:
        chunks = self.judged.split(512, 1)
        features = (self._features(self.rows[indices], indices) for indices in chunks)
        return torch.cat([self.ensemble.member_outputs(chunk) for chunk in features], 1)

    def _judge(self, outputs: Tensor) -> Tensor:
        """The squared error of values or of probabilities. One row can swamp a cross-entropy."""
        targets = self.rows.targets[self.judged].flatten(0, 1)
        weights = None if self.rows.weights is None else self.rows.weights[self.judged].flatten()
        outputs = outputs.flatten(0, 1)
        if not self.rows.has_classes:
            return mean_loss(outputs, targets, weights)
        n_classes = outputs.shape[1]
        truth = nn.functional.one_hot(targets, n_classes).to(outputs)
        return n_classes * mean_loss(outputs.softmax(1), truth, weights)


def _joined(train: Rows, validation: Rows | None) -> Rows:
    if validation is None:
        return train
    parts = (train, validation)
    weights = [p.inputs.new_ones(len(p)) if p.weights is None else p.weights for p in parts]
    return Rows(
        torch.cat([part.inputs for part in parts]),
        torch.cat([part.targets for part in parts]),
        torch.cat(weights),
    )


def _on_cpu(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.cpu()
