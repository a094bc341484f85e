"""What a lesson gives back, and the little that the five have in common."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from feedfwd.solvers import Rows, Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GATE_INPUTS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}

_LINE = 88
_PANEL_INCHES = 3.6, 3.3
_PANELS_ACROSS = 3


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """One experiment that has been run. Print it, or call `figure`.

    Attributes:
        explanation: What is tried and why. It is the same whatever the outcome.
        results: A row for each model.
        findings: Sentences that state what this run showed.
        facts: The values behind `findings` that are not in `results`.
        panels: For each panel's title, the function that draws it, given `ax=`.
    """

    title: str
    explanation: str
    results: pd.DataFrame
    findings: list[str]
    facts: Mapping[str, Any]
    panels: Mapping[str, Callable[..., Any]]

    def __str__(self) -> str:
        table = self.results.to_string(float_format="{:.3g}".format)
        findings = [textwrap.fill(finding, _LINE) for finding in self.findings]
        return "\n\n".join([self.title, textwrap.fill(self.explanation, _LINE), table, *findings])

    def figure(self) -> "Figure":
        """The lesson's picture."""
        from feedfwd.report import style

        rows, (width, height) = -(-len(self.panels) // _PANELS_ACROSS), _PANEL_INCHES
        figure = style.new_axis((_PANELS_ACROSS * width, rows * height)).figure
        figure.clear()
        for place, (title, draw) in enumerate(self.panels.items(), 1):
            ax = figure.add_subplot(rows, _PANELS_ACROSS, place)
            draw(ax=ax)
            ax.set_title(title, loc="left", y=1, pad=22, size=10, color=style.INK, weight="bold")
        return figure  # type: ignore[return-value]


def plot_lines(
    lines: Mapping[str, tuple[Any, Any]], *, x: str, y: str, log: bool = False, ax: "Axes"
) -> None:
    """Named curves, with a key."""
    from feedfwd.report import style

    style.styled(ax, x=x, y=y)
    drawn = [
        ax.plot(*line, color=color, linewidth=1.6)[0]
        for line, color in zip(lines.values(), style.COLORS, strict=False)
    ]
    if log:
        ax.set_yscale("log")
    style.legend(ax, drawn, lines)


def learning_curve(solution: Solution) -> tuple[list[int], list[float]]:
    return [point.step for point in solution.history], [point.loss for point in solution.history]


def seeded(seed: int) -> torch.Generator:
    if not 0 <= seed < 2**31:
        raise ValueError(f"seed must be from 0 to {2**31 - 1}, got {seed}")
    return torch.Generator().manual_seed(seed)


def check_hidden(hidden: int, *, least: int = 1, most: int) -> None:
    """Refuse a size at which the lesson would no longer take seconds."""
    if not least <= hidden <= most:
        raise ValueError(f"hidden must be from {least} to {most} in this lesson, got {hidden}")


@torch.no_grad()
def mse(module: torch.nn.Module, rows: Rows) -> float:
    return float((module(rows.inputs) - rows.targets).square().mean())


def size(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
