"""Workers that train replicas of one network together, through `torch.distributed`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


class Replicas:
    """Every worker must make the same calls in the same order. A lone one sends nothing.

    Args:
        group: An initialised `torch.distributed` process group, or None for this process alone.
    """

    def __init__(self, group: Any = None) -> None:
        self._group = group
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()

    @property
    def leads(self) -> bool:
        """Whether this is the worker that reads and writes files for all."""
        return self.rank == 0

    def sum_(self, tensor: Tensor) -> None:
        if self.size > 1:
            with _reporting_loss():
                distributed.all_reduce(tensor, group=self._group)

    def highest(self, *values: float) -> list[float]:
        """The highest of each value among the workers, so that all decide alike."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        with _reporting_loss():
            distributed.all_reduce(tensor, distributed.ReduceOp.MAX, self._group)
        return tensor.tolist()

    def from_leader(self, value: Value) -> Value:
        boxed = [value]
        if self.size > 1:
            with _reporting_loss():
                distributed.broadcast_object_list(boxed, group=self._group, group_src=0)
        return boxed[0]


@contextmanager
def _reporting_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no narrower type for a closed connection
        raise ConnectionError("another worker has died or cannot be reached") from error
