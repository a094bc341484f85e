"""Replaying a training step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

# Enough for cuBLAS and Triton to set themselves up, which they cannot do during a capture.
_EAGER_CALLS = 3


class GraphedStep:
    """Calls `step(batch)` a few times, then records its kernels and replays those.

    A small network's step is some 150 kernels, each quicker to run than to launch. `step` must
    take batches of one shape, and never read a value back to the CPU.
    """

    def __init__(self, step: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, batch: Tensor) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= _EAGER_CALLS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    result = self._step(batch)
                torch.cuda.current_stream().wait_stream(self._stream)
                return result
            if self._calls == _EAGER_CALLS + 1:
                self._batch = batch.clone()
                with torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ):
                    self._result = self._step(self._batch)
            self._batch.copy_(batch)
            self._graph.replay()
        return self._result
