"""The MLP's settings, chosen from the shape of the table."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from feedfwd.nn import MLPEnsemble
from feedfwd.recipes.mlp_curves import FINEST, MANY_ROWS
from feedfwd.recipes.problem import Problem

# Past this many numeric columns they are pixels or spectra, of which no single one needs a curve.
WIDE = 150


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An ensemble's shape and its training.

    Attributes:
        curves: Learned curves for each numeric input.
        learning_rate: For biases and the last layer; other parameters take multiples of it.
        input_dropout: The share of inputs zeroed in training.
    """

    members: int
    hidden: tuple[int, ...]
    curves: int
    steps: int
    batch_size: int
    dropout: float
    learning_rate: float = 0.01
    input_dropout: float = 0.0
    weight_decay: float = 0.0

    def build(self, problem: Problem) -> MLPEnsemble:
        return MLPEnsemble(
            problem.n_inputs,
            self.hidden,
            problem.n_outputs,
            members=self.members,
            n_curved=problem.n_continuous if self.curves else 0,
            curves=self.curves,
            intervals=FINEST,
            generator=problem.generator,
        )

    def count_parameters(self, problem: Problem) -> int:
        n_curves = self.curves * problem.n_continuous
        widths = [problem.n_inputs + n_curves, *self.hidden, problem.n_outputs]
        in_layers = sum((fan_in + 1) * width for fan_in, width in pairwise(widths))
        return self.members * (in_layers + n_curves * (FINEST + 1))


def choose_settings(
    problem: Problem, given: dict[str, Any], max_parameters: int | None
) -> Settings:
    """The defaults with the user's choices, shrunk elsewhere to fit `max_parameters`."""
    default = default_settings(problem)
    settings = replace(default, **given)
    while max_parameters and (size := settings.count_parameters(problem)) > max_parameters:
        in_curves = size - replace(settings, curves=0).count_parameters(problem)
        if "members" not in given and settings.members > 1:
            settings = replace(settings, members=settings.members - 1)
        elif "curves" not in given and in_curves > max_parameters / 2:
            settings = replace(settings, curves=settings.curves - 1)
        elif "hidden" not in given and settings.hidden[0] > 1:
            settings = replace(settings, hidden=tuple(width - 1 for width in settings.hidden))
        else:
            raise ValueError(f"max_parameters must be at least {size} here, got {max_parameters}")
    if "steps" in given:
        return settings
    # A smaller network learns more slowly, and its steps cost less.
    shrinkage = default.count_parameters(problem) / settings.count_parameters(problem)
    return replace(settings, steps=int(settings.steps * min(max(shrinkage**0.25, 1), 4)))


def default_settings(problem: Problem) -> Settings:
    rows = problem.n_rows
    batch_size = 256 if rows < 30_000 else 512 if rows < 300_000 else 1024
    # 90 passes over 500 rows, 32 over 10,000 and 6 over a million.
    steps = max(100, int(1270 * (rows / 10_000) ** 0.65 * 256 / batch_size))
    if problem.n_continuous <= WIDE:
        members = 6  # an even number splits evenly over two cores: five took as long as six
        if rows > MANY_ROWS:
            # Nothing overfits now, and steps pay better than members: in equal time, two members
            # left 0.8 of the squared error that six did, above the noise. 2 passes over 20 million.
            members, steps = 2, int(9500 * (rows / MANY_ROWS) ** 0.45)
        return Settings(
            members=members,
            hidden=(128,) * 3,
            curves=2,
            steps=steps,
            batch_size=batch_size,
            # On 300,000 flights, dropout raised the error by 5%.
            dropout=0.05 if rows < 300_000 else 0.0,
        )
    # The first layer now takes most of the time, and with many rows width pays better than members.
    has_many_rows = rows >= 10_000
    return Settings(
        members=1 if has_many_rows else 4,
        hidden=(256,) * 3 if has_many_rows else (128,) * 3,
        curves=0,
        steps=max(100, steps // 2),
        batch_size=batch_size,
        dropout=0.1,
        input_dropout=0.3 if has_many_rows else 0.1,
        weight_decay=0.1,
    )
