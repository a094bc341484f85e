"""Losses, chosen by the type of the targets."""

import torch
from torch import Tensor


def row_losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """Mean squared error for float targets, cross-entropy for class indices.

    Shape:
        outputs: (..., outputs); for classes, one logit each, or one in all for two classes.
        targets: (..., outputs) floats, or (...) class indices.
        result: (...).
    """
    if targets.is_floating_point():
        return (outputs - targets).square().mean(-1)
    return -class_logits(outputs).log_softmax(-1).gather(-1, targets[..., None])[..., 0]


def mean_loss(outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean of `row_losses` over the last axis of rows."""
    losses = row_losses(outputs, targets)
    return losses.mean(-1) if weights is None else (losses * weights).sum(-1) / weights.sum(-1)


def batch_mean_loss(outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """A batch's unbiased estimate of `mean_loss`, for weights whose mean over all rows is 1."""
    losses = row_losses(outputs, targets)
    return (losses if weights is None else losses * weights).mean()


def class_logits(outputs: Tensor) -> Tensor:
    """One logit for each class: a single output is the second class's, against zero."""
    if outputs.shape[-1] > 1:
        return outputs
    return torch.cat([torch.zeros_like(outputs), outputs], -1)
