"""One KAN layer on a CUDA card, forward plus backward, beside inkan and a compiled Gaussian layer.

    pip install inkan
    python benchmarks/kan_layer_gpu.py

Compiling the peers takes far longer than timing them, so several processes compile their share of
the cases at once, wait for each other, and then take turns on the card. It needs 60 GB of memory.
"""

import argparse
import itertools
import os
import statistics
import time

import inkan
import torch
from _common import geometric_mean
from kan_layer import GaussianLayer, training_step

from feedfwd.nn import KANLayer

LAYERS = {
    "ours": KANLayer,
    "inkan": inkan.KANLayer,
    "gaussian": lambda *sizes: torch.compile(GaussianLayer(*sizes), dynamic=False),
}
DTYPES = [torch.float32, torch.bfloat16]
# batch, width, grid
SHAPES = list(itertools.product([256, 4096, 65536], [64, 256, 1024], [5, 20]))


def milliseconds(step):
    """Wall time of a step in an unbroken stream of them: the median of five streams of 20 ms."""

    def stream(count):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start) / count

    step()
    count = max(1, int(20 / stream(2)))
    return statistics.median(stream(count) for _ in range(5))


def peak_megabytes(step, layer):
    """The most that a step allocates, less the gradients of the parameters."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step()
    gradients = sum(p.nbytes for p in layer.parameters())
    return (torch.cuda.max_memory_allocated() - before - gradients) / 1e6


def prepare(name, dtype, batch, width, grid):
    torch.manual_seed(0)
    with torch.device("cuda"):
        layer = LAYERS[name](width, width, grid).to(dtype)
        x = (2 * torch.rand(batch, width, dtype=dtype) - 1).requires_grad_()
        return training_step(layer, x, torch.randn_like(x)), layer


def work(rank, shares, names, compiled, card, results):
    torch._dynamo.config.automatic_dynamic_shapes = False  # the peers are fastest specialised
    torch._dynamo.config.recompile_limit = 64
    torch._inductor.config.compile_threads = 1
    cases = list(itertools.product(shares[rank], names))
    for case, name in cases:
        prepare(name, *case)[0]()
        torch.cuda.empty_cache()
    compiled.wait()
    with card:
        for case, name in cases:
            step, layer = prepare(name, *case)
            results[case, name] = figures = milliseconds(step), peak_megabytes(step, layer)
            print(*case, name, "{:.3f} ms, {:.1f} MB".format(*figures), flush=True)
        del step, layer
        torch.cuda.empty_cache()


def ceilings():
    """The card's bfloat16 operations and bytes a millisecond, as measured."""
    a, b = torch.randn(2, 8192, 8192, dtype=torch.bfloat16, device="cuda")
    return 2 * 8192**3 / milliseconds(lambda: a @ b), 2 * a.nbytes / milliseconds(a.clone)


def floor(dtype, batch, width, grid, operation_rate, byte_rate):
    """Three products over five non-zero terms (tripled in float32), or moving each tensor once."""
    operations = 3 * 2 * 5 * batch * width**2 * (3 if dtype == torch.float32 else 1)
    moved = (5 * batch * width + 3 * (grid + 4) * width**2) * dtype.itemsize
    return max(operations / operation_rate, moved / byte_rate)


def report(results):
    rates = ceilings()
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"{rates[0] / 1e9:.0f} TFLOP/s in bfloat16, {rates[1] / 1e9:.2f} TB/s")
    for dtype in DTYPES:
        print(f"\n{dtype}\nbatch, width, grid  ms: ours    inkan Gaussian  ratio / floor", end="")
        print("  MB: ours  least peer  share")
        ratios = []
        for shape in SHAPES:
            times, sizes = zip(*(results[(dtype, *shape), name] for name in LAYERS), strict=True)
            ratios.append(min(times[1:]) / times[0])
            print(
                f"{shape!s:19}",
                *(f"{value:8.3f}" for value in times),
                f"{ratios[-1]:6.2f} {times[0] / floor(dtype, *shape, *rates):7.1f}",
                f"{sizes[0]:9.1f} {min(sizes[1:]):11.1f} {sizes[0] / min(sizes[1:]):6.2f}",
            )
        print(f"geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count(), 16))
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    options = parser.parse_args()
    # The two cases of a shape go to one process where they are large: together they would not fit.
    cases = [(dtype, *shape) for shape in SHAPES for dtype in DTYPES]
    others, largest = cases[:-2], cases[-2:]
    jobs = max(options.jobs - 1, 1)
    shares = [largest, *(others[rank::jobs] for rank in range(jobs))]
    context = torch.multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        results = manager.dict()
        shared = shares, options.layers, manager.Barrier(len(shares)), manager.Lock(), results
        torch.multiprocessing.spawn(work, shared, nprocs=len(shares))
        if len(options.layers) == len(LAYERS):
            report(dict(results))


if __name__ == "__main__":
    main()
