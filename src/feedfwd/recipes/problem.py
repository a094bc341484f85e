"""What goes into a recipe, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from feedfwd.nn import Storable
from feedfwd.solvers import Monitor, Rows, Solution


@dataclass(frozen=True)
class Problem:
    """Encoded rows to learn from, already in the family's dtype and on its device.

    Attributes:
        train: Finite inputs; float targets have mean 0 and variance 1.
        validation: The user's own validation rows, if any.
        n_outputs: The number of targets or of classes.
        n_continuous: How many leading inputs are numbers. The rest are 0 or 1.
        generator: The fit's only source of randomness. It is on the CPU.
        monitor: The time limit and the callback.
        later_parts: For a table too large for memory, the rest of its rows: random samples like
            `train`, each loaded when it is indexed. `later_lengths` gives their sizes.
    """

    train: Rows
    validation: Rows | None
    n_outputs: int
    n_continuous: int
    generator: torch.Generator
    monitor: Monitor
    later_parts: Sequence[Rows] = ()
    later_lengths: Sequence[int] = ()

    @property
    def n_rows(self) -> int:
        return len(self.train) + sum(self.later_lengths)

    @property
    def n_inputs(self) -> int:
        return self.train.inputs.shape[1]

    def hold_out(self, one_in: int = 5) -> tuple[Rows, Rows]:
        """Rows to fit and rows to choose by: the user's, or else one training row in `one_in`.

        With too few rows to spare any, both are the training rows.
        """
        if self.validation is not None:
            return self.train, self.validation
        if len(self.train) < 4 * one_in:
            return self.train, self.train
        targets = self.train.targets
        order = torch.randperm(len(targets), generator=self.generator).to(targets.device)
        if self.train.has_classes:  # spread each class evenly
            order = order[targets[order].argsort(stable=True)]
        held = order.argsort() % one_in == one_in - 1
        return self.train[~held], self.train[held]


class Fitted(NamedTuple):
    """A module from encoded inputs to scaled targets or logits, and how its fit ended."""

    module: Storable
    solution: Solution
