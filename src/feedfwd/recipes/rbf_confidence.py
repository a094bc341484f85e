"""How far an RBF network is to be trusted: error bars, distances and probabilities."""

import math
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, Self

import torch
from torch import Tensor

from feedfwd.functional.radial import KERNELS, distances_to
from feedfwd.nn import RBF
from feedfwd.recipes.rbf_centers import nearest
from feedfwd.recipes.rbf_rows import Points, Shape, group_means, responses, tail_of
from feedfwd.recipes.rbf_weights import kernel_system, stably
from feedfwd.solvers.kernel_system import KernelSystem
from feedfwd.solvers.lbfgs import lbfgs

# Errors are seldom Gaussian, so error bars are made right at one level: 90%.
_LEVEL, _NORMAL_QUANTILE = 0.9, 1.6449
# Rows whose distance from the centres sets the unit of `distance`.
_REACH_ROWS = 500
_VARIANCE_ROWS = 1_024


class ErrorBars(NamedTuple):
    """What a regressor keeps to give standard deviations: a few numbers for each centre.

    The variance is that of a Gaussian process which saw every training row at its nearest
    centre. That is exact with a centre on every row, and needs no matrix in the model file.

    Attributes:
        counts: (centres,): the weight of the training rows that each centre stands for.
        amplitudes: (outputs,): what turns the process's standard deviation into each output's.
        usual: The process's variance up to which the amplitudes were checked against errors.
    """

    counts: Tensor
    amplitudes: Tensor
    usual: Tensor

    @classmethod
    def calibrated(
        cls, rbf: RBF, ridge: float, points: Points, n_rows: int, rows: Points, errors: Tensor
    ) -> Self:
        """Error bars that hold the leave-one-out `errors` at `rows` nine times in ten.

        `points` is a sample of the `n_rows` training rows.
        """
        rbf = _with_equal_widths(rbf)
        widths = rbf.log_column_widths.exp()
        _, cluster = nearest(points.inputs, rbf.centers, widths)
        counts, _ = group_means(points.inputs[:, :0], points.weights, cluster, rbf.n_centers)
        counts = (counts * n_rows / len(points)).clamp(min=1e-3)
        system, ridge = _process(rbf, ridge, counts)
        variances, influences = _variances(rbf, system, rows.inputs)

        # Taking a row away makes its centre noisier: a rank-one change to the system.
        _, own = nearest(rows.inputs, rbf.centers, widths)
        firmness = counts[own] * (counts[own] / rows.weights - 1).clamp(min=0) / ridge
        firmness += system.precision().diagonal()[own]
        variances += influences.gather(0, own[None])[0].square() / firmness.clamp(min=1e-12)
        scores = errors.abs() / (variances + ridge / rows.weights).sqrt()[:, None]
        level = min(_LEVEL * (1 + 1 / len(rows)), 1.0)
        return cls(
            counts, scores.quantile(level, dim=0) / _NORMAL_QUANTILE, variances.quantile(0.99)
        )

    def deviations(self, rbf: RBF, ridge: float) -> Callable[[Tensor], Tensor]:
        """The function from inputs to the standard deviation of a new target, noise included."""
        # Far from the data the output is the bias, and it is no better a guess than on the
        # training targets, however small the errors among them were.
        far = 1 + rbf.linear.bias.square() * KERNELS[rbf.kernel].decays
        shortfall = (far - self.amplitudes.square()).clamp(min=0)
        rbf = _with_equal_widths(rbf)
        system, ridge = _process(rbf, ridge, self.counts)

        def deviations(x: Tensor) -> Tensor:
            parts = [_variances(rbf, system, part)[0] for part in x.split(_VARIANCE_ROWS)]
            variances = torch.cat(parts)[:, None]
            unchecked = (variances - self.usual).clamp(min=0)
            return ((variances + ridge) * self.amplitudes.square() + unchecked * shortfall).sqrt()

        return deviations


def _with_equal_widths(rbf: RBF) -> RBF:
    """A process needs a symmetric kernel, which end-to-end training does not keep."""
    return Shape(rbf.kernel, rbf.widths.log().mean(0).exp(), 0).network(rbf.centers, 1)


def _process(rbf: RBF, ridge: float, counts: Tensor) -> tuple[KernelSystem, float]:
    return stably(lambda ridge: kernel_system(rbf, ridge / counts), max(ridge, 1e-14))


def _variances(rbf: RBF, system: KernelSystem, x: Tensor) -> tuple[Tensor, Tensor]:
    """The process's variance at each row, and the (centres, rows) influence of each centre."""
    units, tail = responses(rbf, x).T, tail_of(rbf, x).T
    influences, multipliers = system.solve(units, tail)
    explained = (influences * units).sum(0) + (multipliers * tail).sum(0)
    return (KERNELS[rbf.kernel].profile(x.new_zeros(1)) - explained).clamp(min=0), influences


def reach(rbf: RBF, points: Points, generator: torch.Generator) -> float:
    """The distance within which 95% of training rows have a centre, other than their own."""
    x = points.sample(_REACH_ROWS, generator).inputs
    squares = distances_to(rbf.centers - rbf.origin)(x - rbf.origin)
    two = rbf.centers[squares.topk(min(2, rbf.n_centers), largest=False).indices]
    distances = (x[:, None] - two).norm(dim=-1)
    distances = distances[:, 0].where(distances[:, 0] > 0, distances[:, -1])
    return float(distances.quantile(0.95)) or float(distances.max()) or 1.0


def to_logits(rbf: RBF, rows: Points, scores: Tensor) -> None:
    """Turn a least-squares fit of one-hot classes into logits.

    A logistic regression on the leave-one-out `scores` at `rows` is folded into the last layer.
    Its matrix is drawn towards a positive multiple of the identity, so that a few rows change
    how sure the network is but hardly what it says.
    """
    n_classes = scores.shape[1]
    identity = torch.eye(n_classes, dtype=scores.dtype, device=scores.device)
    scores = scores.clamp(-1, 2) - 1 / n_classes

    def unpack(flat: Tensor) -> tuple[Tensor, Tensor]:
        return flat[0].exp() * identity + flat[1:-n_classes].view_as(identity), flat[-n_classes:]

    @torch.enable_grad()
    def cost(flat: Tensor) -> tuple[float, Tensor]:
        flat = flat.detach().requires_grad_()
        matrix, bias = unpack(flat)
        log_likelihoods = ((scores @ matrix + bias).log_softmax(1) * rows.targets).sum(1)
        prior = (flat[0] - math.log(5)) ** 2 * 2 + flat[1:].square().sum() / 2
        total = (prior - log_likelihoods @ rows.weights) / len(rows)
        return total.item(), torch.autograd.grad(total, flat)[0]

    start = scores.new_zeros(1 + n_classes**2 + n_classes)
    start[0] = math.log(5)
    *_, (best, _) = islice(lbfgs(cost, start, max_move=2, negligible=1e-4), 40)
    matrix, bias = unpack(best)
    rbf.linear.weight.copy_(matrix.T @ rbf.linear.weight)
    rbf.linear.bias.copy_((rbf.linear.bias - 1 / n_classes) @ matrix + bias)
