"""What the model file needs of a module."""

from abc import ABC, abstractmethod
from typing import Any

from torch import nn


class Storable(nn.Module, ABC):
    """A module that its constructor arguments and its `state_dict` describe in full.

    Loading runs `type(module)(**module.config())` on the meta device, so that a file cannot make
    it allocate, and then assigns the saved tensors. A constructor therefore reads no tensor's
    values, and registers every tensor as a parameter or a persistent buffer. It also skips
    arithmetic and random draws there, for which torch would spend a second importing its compiler.
    """

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Constructor arguments for today's shape: JSON values and other `Storable` modules."""
