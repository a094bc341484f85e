"""The Jacobian of a spline KAN, written out.

A small network's time goes on the number of torch calls and not on arithmetic. `Jacobian` expands
every input three times a step and back-propagates through autograd; here each is expanded once,
the first layer's once for all steps. Rows run along the last axis throughout.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeGuard

import torch
from torch import Tensor, nn

from feedfwd.functional.bases import locate_splines, polynomial, spline_pieces
from feedfwd.nn import KAN, KANLayer


def is_spline_kan(module: nn.Module) -> TypeGuard[KAN]:
    """Whether `module` is a KAN of splines whose forward pass nothing has altered."""
    return (
        type(module) is KAN
        and all(type(layer) is KANLayer and layer.basis == "spline" for layer in module.layers)
        and not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    )


class SplineJacobian:
    """`Jacobian` for a module that `is_spline_kan`. Its grids must not move meanwhile."""

    def __init__(self, kan: KAN) -> None:
        self._kan = kan
        self._layers = [_Layer(layer) for layer in kan.layers]
        self._sizes = [sum(layer.sizes) for layer in self._layers]
        self._inputs: Tensor | None = None
        self._expansions: list[_Expansion] = []
        self._sums: list[Tensor] = []

    def outputs(self, inputs: Tensor) -> Tensor:
        """What the module gives. The pass is kept for the next call."""
        first = self._layers[0]
        if inputs is not self._inputs:
            self._expansions = [first.expand(self._kan._read_columns(inputs).T.contiguous())]
        self._inputs, self._sums = inputs, []
        del self._expansions[1:]
        for layer, nodes in zip(self._layers, self._kan.nodes, strict=True):
            if layer is not first:
                self._expansions.append(layer.expand(self._values))
            self._sums.append(layer.sums(self._expansions[-1]))
            self._values: Tensor = nodes.combine(self._sums[-1].T).T
        return self._values.T

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """As `Jacobian`, at the weights of the last `outputs` if that was given these inputs."""
        return self._values.T if inputs is self._inputs else self.outputs(inputs), self._along

    def _along(self, directions: Tensor) -> Tensor:
        sensitivity = directions.T.contiguous()
        jacobian = sensitivity.new_empty(sum(self._sizes), len(directions))
        blocks = jacobian.split_with_sizes(self._sizes)
        for depth in reversed(range(len(blocks))):
            layer, expansion = self._layers[depth], self._expansions[depth]
            if (nodes := self._kan.nodes[depth]).products:  # each factor's slope is the other
                others = self._sums[depth][nodes.sums :].unflatten(0, (-1, 2)).flip(1)
                factors = (sensitivity[nodes.sums :, None] * others).flatten(0, 1)
                sensitivity = torch.cat([sensitivity[: nodes.sums], factors])
            layer.fill(blocks[depth], expansion, sensitivity)
            if depth:
                sensitivity = layer.pull_back(expansion, sensitivity)
        return jacobian


class _Expansion(NamedTuple):
    x: Tensor  # (in, rows)
    features: Tensor  # (in, bases, rows)
    indices: Tensor  # (in, order + 1, rows): the splines that are not zero
    offsets: Tensor  # (in, 1, rows): how far x lies into their interval


class _Layer:
    """A layer's constants, and views of its weights that follow the solver's steps."""

    def __init__(self, layer: KANLayer) -> None:
        weights = layer.coefficients, layer.silu_weight, layer.bias
        self.sizes = [weight.numel() * weight.requires_grad for weight in weights]
        self._coefficients, self._silu_weight, self._bias = (weight.detach() for weight in weights)
        self._has_silu = layer.silu_weight.requires_grad or bool(layer.silu_weight.any())
        self._mask = None if layer.mask is None else layer.mask[..., None].double()
        self._grid, self._low = layer.grid, layer.low[:, None, None]
        self._scale = layer.grid / (layer.high - layer.low)[:, None, None]
        self._pieces = layer.low.new_tensor(spline_pieces(layer.order))[..., None]
        self._steps = torch.arange(layer.order + 1, device=layer.low.device)[:, None]
        self._slope_pieces = (self._pieces * self._steps[..., None])[1:]

    def expand(self, x: Tensor) -> _Expansion:
        position = (x.unsqueeze(1) - self._low) * self._scale
        first, offsets, values = locate_splines(position, self._pieces, grid=self._grid)
        indices = first + self._steps
        features = x.new_zeros(*self._coefficients.shape[:2], x.shape[1])
        return _Expansion(x, features.scatter_(1, indices, values), indices, offsets)

    def sums(self, at: _Expansion) -> Tensor:
        coefficients = self._live(self._coefficients).flatten(0, 1)
        sums = torch.addmm(self._bias.unsqueeze(1), coefficients.T, at.features.flatten(0, 1))
        if self._has_silu:
            sums.addmm_(self._live(self._silu_weight[:, None])[:, 0].T, nn.functional.silu(at.x))
        return sums

    def fill(self, block: Tensor, at: _Expansion, sensitivity: Tensor) -> None:
        """Write the rows of the Jacobian for this layer's trainable weights."""
        coefficients, silu_weight, bias = block.split_with_sizes(self.sizes)
        edges = sensitivity if self._mask is None else (sensitivity * self._mask).unsqueeze(1)
        shape = len(at.x), -1, *sensitivity.shape
        if self.sizes[0]:
            torch.mul(at.features.unsqueeze(2), edges, out=coefficients.view(shape))
        if self.sizes[1]:
            torch.mul(nn.functional.silu(at.x)[:, None, None], edges, out=silu_weight.view(shape))
        if self.sizes[2]:
            bias.copy_(sensitivity)

    def pull_back(self, at: _Expansion, sensitivity: Tensor) -> Tensor:
        """From the sensitivity to the layer's sums, that to its inputs."""
        by_basis = self._live(self._coefficients) @ sensitivity
        slopes = polynomial(self._slope_pieces, at.offsets)
        pulled = by_basis.gather(1, at.indices).mul_(slopes).sum(1).mul_(self._scale[:, 0])
        if self._has_silu:
            by_silu = self._live(self._silu_weight[:, None])[:, 0] @ sensitivity
            pulled += torch.ops.aten.silu_backward(by_silu, at.x)
        return pulled

    def _live(self, weights: Tensor) -> Tensor:
        """(in, terms, out), without the removed edges."""
        return weights if self._mask is None else weights * self._mask.mT
