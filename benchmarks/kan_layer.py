"""One KAN layer on the processor, forward plus backward, beside inkan and a Gaussian layer.

pip install inkan
python benchmarks/kan_layer.py
"""

import argparse
import statistics
import time

import inkan
import torch
from _common import geometric_mean
from torch import nn

from feedfwd.nn import KANLayer

# batch, inputs, outputs, grid
SHAPES = [
    (1000, 2, 5, 5),
    (1024, 64, 64, 5),
    (1024, 64, 64, 20),
    (256, 784, 64, 5),
    (1024, 256, 256, 5),
    (1024, 256, 256, 20),
]
OTHER_SHAPES = [(32, 100, 10, 8), (5000, 13, 1, 10), (128, 300, 500, 3), (4096, 30, 33, 50)]


class GaussianLayer(nn.Module):
    """The usual fast KAN layer in plain torch, with as many parameters as ours."""

    def __init__(self, inputs, outputs, grid):
        super().__init__()
        self.register_buffer("centers", torch.linspace(-1, 1, grid + 3))
        self.scale = (grid + 2) / 2
        self.expansion = nn.Linear(inputs * (grid + 3), outputs, bias=False)
        self.base = nn.Linear(inputs, outputs)

    def forward(self, x):
        bases = torch.exp(-(((x[..., None] - self.centers) * self.scale) ** 2))
        return self.expansion(bases.flatten(-2)) + self.base(nn.functional.silu(x))


def training_step(layer, x, dy):
    """A function that runs the layer forward and backward, with input gradients."""
    leaves = [x, *layer.parameters()]

    def step():
        layer(x).backward(dy)
        for leaf in leaves:
            leaf.grad = None

    return step


def milliseconds(steps, seconds):
    """The median time of each step. They take turns, so that drift falls on all alike."""
    times = [[] for _ in steps]
    for _ in range(3):
        for step, record in zip(steps, times, strict=True):
            step()
            deadline = time.perf_counter() + seconds / 3
            while (start := time.perf_counter()) < deadline:
                step()
                record.append(time.perf_counter() - start)
    return [1e3 * statistics.median(record) for record in times]


def kept_megabytes(layer, x):
    """What the layer saves for backward, beyond its own parameters and buffers."""
    own = {t.untyped_storage().data_ptr() for t in layer.state_dict().values()}
    kept = {}

    def record(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        layer(x)
    return sum(size for pointer, size in kept.items() if pointer not in own) / 1e6


def table(title, shapes, seconds, *, training=True):
    print(f"\n{title}\nbatch, in, out, grid       ms: ours    inkan Gaussian  ratio   MB kept")
    ratios = []
    for batch, inputs, outputs, grid in shapes:
        torch.compiler.reset()  # so that inkan's bases are compiled for this very shape
        layers = [kind(inputs, outputs, grid) for kind in (KANLayer, inkan.KANLayer, GaussianLayer)]
        x = (2 * torch.rand(batch, inputs) - 1).requires_grad_(training)
        if training:
            steps = [training_step(layer, x, torch.randn(batch, outputs)) for layer in layers]
        else:
            steps = [lambda layer=layer, x=x: layer(x) for layer in layers]
        with torch.set_grad_enabled(training):
            ours, *peers = times = milliseconds(steps, seconds)
            kept = [kept_megabytes(layer, x) for layer in layers]
        ratios.append(min(peers) / ours)
        print(
            f"{(batch, inputs, outputs, grid)!s:26}",
            *(f"{value:8.3f}" for value in times),
            f"{ratios[-1]:6.2f}  ",
            " / ".join(f"{size:.2f}" for size in kept),
        )
    print(f"geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each layer and shape")
    seconds = parser.parse_args().seconds
    torch.manual_seed(0)
    # Far from their centres Gaussians are denormal, which would slow that peer on some processors.
    torch.set_flush_denormal(True)
    start = time.perf_counter()
    KANLayer(2, 5)(torch.rand(8, 2)).sum().backward()
    print(f"first call {time.perf_counter() - start:.2f} s, {torch.get_num_threads()} threads")
    single = [(1, *shape[1:]) for shape in SHAPES]
    table("Forward and backward", SHAPES, seconds)
    table("Other shapes", OTHER_SHAPES, seconds)
    table("Batch 1, forward and backward", single, seconds / 3)
    table("Batch 1, forward only", single, seconds / 3, training=False)


if __name__ == "__main__":
    main()
