"""The network with one hidden layer: its width, its solver, and restarts out of local minima."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch

from feedfwd.functional.losses import class_logits
from feedfwd.nn import MLP
from feedfwd.recipes.precision import in_float32
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.solvers import Solution, gradient_descent, levenberg_marquardt
from feedfwd.solvers.variable_projection import variable_projection

Activation = Literal["tanh", "sigmoid", "relu"]
Solver = Literal["auto", "lm", "backprop"]

# Levenberg-Marquardt is chosen while a step takes at most this many multiplications.
_LM_STEP_COST = 5e8
_LM_STEPS = 40
# A mean squared error this low, on targets of variance 1, is a solution that needs no restart.
_EXACT = 1e-8
# A classifier's weight decay is a normal prior of deviation 2, but no more than this, because at
# 1e-3 no start solves 4-bit parity. With no rows held out it only keeps the weights finite.
_MOST_DECAY, _TOKEN_DECAY = 2e-4, 1e-5


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The user's options; None leaves one to the recipe."""

    hidden: int | None
    activation: Activation
    solver: Solver
    steps: int | None
    learning_rate: float | None
    starts: int | None
    max_parameters: int | None


def fit_shallow(problem: Problem, settings: Settings) -> tuple[Fitted, int]:
    """The best network of several starts, and the number of starts that were made."""
    plan = _Plan(problem, settings)
    best, starts = None, 0
    while best is None or not (starts == plan.starts or plan.solved_by(best.module)):
        fitted = plan.attempt(bumps=starts % 2 == 1)
        starts += 1
        if best is None or fitted.solution.loss < best.solution.loss:
            best = fitted
        if (reason := problem.monitor.stop_reason) is not None:
            return Fitted(best.module, replace(best.solution, stop_reason=reason)), starts
    return best, starts


class _Plan:
    """Every choice that the shape of the problem settles."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._settings = problem, settings
        n_rows, self._classifies = len(problem.train), problem.train.has_classes
        self._outputs = 1 if self._classifies and problem.n_outputs == 2 else problem.n_outputs
        self._width = self._choose_width()
        self._size = self._width * (problem.n_inputs + 1)
        cost = n_rows * self._size**2
        if self._classifies:  # the output layer is searched too, along each logit
            cost = n_rows * self._outputs * (self._size + self._width * self._outputs) ** 2
        self._uses_lm = settings.solver == "lm" or (
            settings.solver == "auto" and cost <= _LM_STEP_COST and not settings.learning_rate
        )
        self._train, self._validation = problem.train, problem.validation
        # Regression's own priors do better than held-out rows, once rows outnumber weights.
        if self._classifies or not self._uses_lm or n_rows < 2 * self._size:
            self._train, held = problem.hold_out()
            self._validation = None if held is self._train else held
        self.starts = settings.starts or self._default_starts()

    def _choose_width(self) -> int:
        problem, settings, outputs = self._problem, self._settings, self._outputs
        usual = min(max(math.isqrt(len(problem.train)) // 2, 2 * outputs, 8), 256)
        if settings.max_parameters is None:
            return settings.hidden or usual
        per_unit = problem.n_inputs + 1 + outputs
        affordable, least = (settings.max_parameters - outputs) // per_unit, settings.hidden or 1
        if affordable < least:
            raise ValueError(
                f"max_parameters must be at least {least * per_unit + outputs} for {least} hidden "
                f"unit(s) on these columns, got {settings.max_parameters}"
            )
        return settings.hidden or min(usual, int(affordable))

    def _default_starts(self) -> int:
        """Local minima trouble narrow networks: from 11 units on, one start is made.

        A plain start solves XOR with 2 units 3 times in 4, and 4-bit parity with 4 units 1 in 3.
        """
        affordable = min(max(4000 // len(self._problem.train), 4), 32)
        if not self._uses_lm:
            affordable = max(affordable // 4, 2)
        return min(max(2048 // self._width**3, 1), affordable)

    @torch.no_grad()
    def solved_by(self, module: torch.nn.Module) -> bool:
        rows = self._problem.train
        outputs = module(rows.inputs)
        if self._classifies:
            return bool((class_logits(outputs).argmax(-1) == rows.targets).all())
        return float((outputs - rows.targets).square().mean()) <= _EXACT

    def attempt(self, *, bumps: bool) -> Fitted:
        """Train one network from new random weights."""
        problem = self._problem
        module = MLP(
            problem.n_inputs,
            [self._width],
            self._outputs,
            activation=self._settings.activation,
            norm=None,
            dropout=0.0,
            generator=problem.generator,
        )
        if self._uses_lm:
            self._spread_units(module, bumps)
        module.to(problem.train.inputs)
        if not self._uses_lm:
            return Fitted(module, self._back_propagate(module))
        return Fitted(module, (self._classify if self._classifies else self._regress)(module))

    @torch.no_grad()
    def _spread_units(self, module: MLP, bumps: bool) -> None:
        """Give each unit a random direction, and a bend somewhere within standardised rows.

        With `bumps`, units come in parallel pairs whose difference is a bump. Lone units seldom
        find that shape, and so every other start offers it.
        """
        steepness, reach = (1.0, 1.0) if bumps else (0.6, 0.6) if self._classifies else (1.0, 1.5)
        if module.activation == "sigmoid":  # half as steep as tanh
            steepness, reach = 2 * steepness, 2 * reach
        weight, bias = module.body[0].parameters()
        weight.normal_(generator=self._problem.generator)
        weight.mul_(steepness / weight.norm(dim=1, keepdim=True))
        bias.uniform_(-reach, reach, generator=self._problem.generator)
        if bumps:
            first, second = slice(0, len(bias) - 1, 2), slice(1, None, 2)
            bias[first] = (reach + bias[first].abs()) / 2
            weight[second], bias[second] = weight[first], -bias[first]
            module.linear.weight[:, second] = -module.linear.weight[:, first]

    def _classify(self, module: MLP) -> Solution:
        n_rows = len(self._train)
        return levenberg_marquardt(
            module,
            self._train,
            validation=self._validation,
            steps=self._settings.steps or _LM_STEPS,
            weight_decay=min(1 / (8 * n_rows), _MOST_DECAY) if self._validation else _TOKEN_DECAY,
            target_loss=min(0.02, 0.3 / n_rows),  # so low that no row can be wrong
            tolerance=3e-3,
            monitor=self._problem.monitor,
        )

    def _regress(self, module: MLP) -> Solution:
        """Take the first steps on a few rows for each weight, which show the way as well as all."""
        steps, train = self._settings.steps or _LM_STEPS, self._train
        solve = partial(
            variable_projection, module, target_loss=_EXACT**2, monitor=self._problem.monitor
        )
        enough = max(4 * self._size, 300)
        if len(train) < 1.5 * enough or steps < 10:
            return solve(train, validation=self._validation, steps=steps)
        sample = train.sample(enough, self._problem.generator)
        early = solve(sample, steps=min(steps * 3 // 4, 30)).history
        late = solve(train, validation=self._validation, steps=steps - len(early), damping=1e-4)
        history = [
            p._replace(step=i + 1, max_steps=steps) for i, p in enumerate(early + late.history)
        ]
        return replace(late, steps=len(history), history=tuple(history))

    def _back_propagate(self, module: MLP) -> Solution:
        n_rows, dtype = len(self._train), self._train.inputs.dtype
        solution = gradient_descent(
            module.float(),
            in_float32(self._train),
            validation=self._validation and in_float32(self._validation),
            steps=self._settings.steps or min(max(n_rows // 4, 1000), 10_000),
            batch_size=256,
            learning_rate=self._settings.learning_rate or min(0.15 / module.in_features**0.5, 0.05),
            generator=self._problem.generator,
            monitor=self._problem.monitor,
            capture=True,
        )
        module.to(dtype)
        return solution
