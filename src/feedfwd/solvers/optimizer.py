"""Adam, with a light form of Muon for chosen matrices."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

_MOMENTUM, _SQUARES_DECAY = 0.9, 0.95

# One Newton-Schulz step, where Muon takes five: it lifts small singular values 2.5 times against
# the largest. On tables, two steps cost more and gave 1 to 2% more error, as did none.
_QUINTIC = (2.5, -2.0, 0.5)
_ADAM_STEP_SIZE = 0.2
"""The usual root mean square of Adam's steps, to which Muon's are scaled."""


class Optimizer:
    """Steps every parameter with a handful of tensor operations, none of which waits for a GPU.

    The parameters become views of the one vector `weights`.

    Args:
        adam: Each parameter's learning rate.
        muon: The same for matrices, or stacks of them, whose steps go through `even_out_`.
        weight_decay: The share of a weight that a step takes off, for each unit of its rate.
    """

    def __init__(
        self,
        adam: Mapping[Tensor, float],
        muon: Mapping[Tensor, float] | None = None,
        *,
        weight_decay: float = 0.0,
    ) -> None:
        rates = {**adam, **(muon or {})}
        self.parameters = list(rates)
        self.weights = _flattened(parameter.detach() for parameter in rates)
        for parameter, view in zip(rates, self.views(self.weights), strict=True):
            parameter.data = view
        self._rates = _flattened(torch.full_like(p, rate) for p, rate in rates.items())
        self._weight_decay = weight_decay
        self._direction = torch.zeros_like(self.weights)
        self._matrices = self.views(self._direction)[len(adam) :]
        self.momentum = torch.zeros_like(self.weights)
        self.mean_square = self.weights.new_zeros(sum(parameter.numel() for parameter in adam))
        self.count = self.weights.new_zeros(())

    @property
    def state(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """All that a step changes."""
        return self.weights, self.momentum, self.mean_square, self.count

    def views(self, vector: Tensor) -> list[Tensor]:
        """A vector laid out like `weights`, as one tensor for each parameter."""
        parts = vector.split([parameter.numel() for parameter in self.parameters])
        return [part.view(p.shape) for part, p in zip(parts, self.parameters, strict=True)]

    def release(self) -> None:
        """Give each parameter its own memory again. No step may follow."""
        for parameter in self.parameters:
            parameter.data = parameter.detach().clone()

    def step(
        self,
        loss: Tensor,
        rate: Tensor | float = 1.0,
        *,
        combine: Callable[[Tensor], None] = lambda gradient: None,
    ) -> None:
        """Move down the gradient of `loss`, at `rate` times each parameter's learning rate.

        Args:
            combine: Adds other workers' gradients to this one, in place.
        """
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = _flattened(gradients).detach()  # torch 2.8's stand-in zeros require a gradient
        combine(gradient)
        size = len(self.mean_square)
        self.count += 1
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        self.mean_square.lerp_(gradient[:size].square(), 1 - _SQUARES_DECAY)
        correction = (1 - _MOMENTUM**self.count) / (1 - _SQUARES_DECAY**self.count).sqrt()
        spread = self.mean_square.sqrt().add_(1e-9).mul_(correction)
        torch.div(self.momentum[:size], spread, out=self._direction[:size])
        torch.lerp(gradient[size:], self.momentum[size:], _MOMENTUM, out=self._direction[size:])
        for matrices in self._matrices:
            even_out_(matrices)
        if self._weight_decay:
            self._direction.add_(self.weights, alpha=self._weight_decay)
        self.weights.addcmul_(self._direction.mul_(rate), self._rates, value=-1)


def even_out_(matrices: Tensor) -> None:
    """Bring each matrix's singular values closer together, and its size to Adam's, in place."""
    stack = matrices.view(-1, *matrices.shape[-2:])
    stack /= _norms(stack) + 1e-12
    is_tall = stack.shape[1] > stack.shape[2]
    gram = stack.mT @ stack if is_tall else stack @ stack.mT
    gram /= _norms(gram) + 1e-12  # which bounds its largest eigenvalue, and tightly
    a, b, c = _QUINTIC
    polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    polynomial.diagonal(dim1=1, dim2=2).add_(a)
    evened = stack @ polynomial if is_tall else polynomial @ stack
    size = _ADAM_STEP_SIZE * stack[0].numel() ** 0.5
    torch.mul(evened, size / (_norms(evened) + 1e-12), out=stack)


def _norms(stack: Tensor) -> Tensor:
    return torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True)


def _flattened(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
