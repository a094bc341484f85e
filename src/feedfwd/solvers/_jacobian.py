"""Derivatives of each row's outputs with respect to a module's parameters.

A dense or KAN layer is features followed by a linear map, so its block of the Jacobian is its
features times the sensitivity that back-propagation brings to its output. One backward pass then
serves every row. Any other parameter goes through `torch.func`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from feedfwd.nn import KANLayer


def _features_of(layer: nn.Module) -> dict[str, Callable[[Tensor], Tensor]]:
    """For each parameter that `layer` is linear in, what it multiplies, given the input."""
    if type(layer) is nn.Linear:
        return {"weight": lambda x: x, "bias": _ones}
    if type(layer) is KANLayer:
        return {"coefficients": layer.features, "silu_weight": nn.functional.silu, "bias": _ones}
    return {}


def _ones(x: Tensor) -> Tensor:
    return torch.ones_like(x[:, :1])


class Jacobian:
    """The Jacobian of a module that treats each row alone.

    Args:
        module: Maps (rows, ...) to (rows, outputs).
        sample: A few rows, on which the short cut is checked against autograd. A weight that is
            also used outside its layer, or a layer applied along a sequence, fails that check.
    """

    def __init__(self, module: nn.Module, sample: Tensor) -> None:
        self._module = module
        self._parameters = {n: p for n, p in module.named_parameters() if p.requires_grad}
        self._sizes = [p.numel() for p in self._parameters.values()]
        names = {parameter: name for name, parameter in self._parameters.items()}
        self._short_cuts = {
            names[parameter]: (layer, features)
            for layer in module.modules()
            for attribute, features in _features_of(layer).items()
            if (parameter := getattr(layer, attribute)) in names
        }
        self._drop_wrong_short_cuts(sample)

    @torch.enable_grad()
    def __call__(self, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The outputs, and a function from directions in output space to derivatives along them.

        The function maps (rows, outputs) to (parameters, rows), in the order of `parameters()`.
        """
        with self._recording() as calls:
            outputs = self._module(inputs)
        with torch.no_grad():
            features = {
                name: features(calls[layer][0]).flatten(1).T.contiguous()
                for name, (layer, features) in self._short_cuts.items()
            }

        def along(directions: Tensor) -> Tensor:
            sensitivities = {}
            if calls:
                results = [result for _, result in calls.values()]
                gradients = _back_propagate(outputs, directions, results)
                sensitivities = {
                    layer: gradient.T.contiguous()
                    for layer, gradient in zip(calls, gradients, strict=True)
                }
            others = self._by_torch_func(inputs, directions)
            jacobian = outputs.new_empty(sum(self._sizes), len(inputs))
            for name, block in zip(self._parameters, jacobian.split(self._sizes), strict=True):
                if name in others:
                    block.copy_(others[name].reshape(len(inputs), -1).T)
                    continue
                layer, _ = self._short_cuts[name]
                slow, fast = features[name], sensitivities[layer]
                if isinstance(layer, nn.Linear):  # it alone stores its outputs' axis first
                    slow, fast = fast, slow
                torch.mul(slow[:, None], fast, out=block.view(len(slow), *fast.shape))
                if getattr(layer, "mask", None) is not None and not name.endswith("bias"):
                    mask = layer.get_buffer("mask")[:, None, :, None]
                    block.view(len(mask), -1, *fast.shape).mul_(mask)
            return jacobian

        return outputs.detach(), along

    def _by_torch_func(self, inputs: Tensor, directions: Tensor) -> dict[str, Tensor]:
        others = {n: p.detach() for n, p in self._parameters.items() if n not in self._short_cuts}
        if not others:
            return {}

        def projection(values: dict[str, Tensor], row: Tensor, direction: Tensor) -> Tensor:
            return (torch.func.functional_call(self._module, values, row[None]) * direction).sum()

        with torch.no_grad():
            return torch.vmap(torch.func.grad(projection), (None, 0, 0))(others, inputs, directions)

    @contextmanager
    def _recording(self) -> Iterator[dict[nn.Module, tuple[Tensor, Tensor]]]:
        """The input and output of each layer with a short cut, as the module runs."""
        calls = {}

        def record(layer: nn.Module, arguments: tuple[Tensor, ...], result: Tensor) -> Tensor:
            if arguments and arguments[0].ndim == 2:
                calls[layer] = (arguments[0].detach(), result)
            return result.clone()  # an in-place activation must not overwrite the record

        layers = {layer for layer, _ in self._short_cuts.values()}
        hooks = [layer.register_forward_hook(record) for layer in layers]
        try:
            yield calls
        finally:
            for hook in hooks:
                hook.remove()

    @torch.enable_grad()
    def _drop_wrong_short_cuts(self, sample: Tensor) -> None:
        with self._recording() as calls:
            outputs = self._module(sample)
        uneven = torch.arange(1, outputs.numel() + 1).to(outputs).cos().view_as(outputs)
        parameters = list(self._parameters.values())
        gradients = _back_propagate(outputs, uneven, parameters)
        expected = dict(zip(self._parameters, gradients, strict=True))
        self._short_cuts = {
            name: (layer, features)
            for name, (layer, features) in self._short_cuts.items()
            if layer in calls and len(calls[layer][0]) == len(sample)
        }
        _, along = self(sample)
        found = dict(zip(self._parameters, along(uneven).sum(1).split(self._sizes), strict=True))
        self._short_cuts = {
            name: short_cut
            for name, short_cut in self._short_cuts.items()
            if torch.allclose(found[name], expected[name].flatten())
        }


@torch.enable_grad()
def _back_propagate(outputs: Tensor, directions: Tensor, to: list[Any]) -> tuple[Tensor, ...]:
    # From a scalar, because passing `grad_outputs` imports SymPy, which takes half a second.
    total = (outputs * directions).sum()
    return torch.autograd.grad(total, to, retain_graph=True, materialize_grads=True)
