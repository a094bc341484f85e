"""From each row's losses to a table and a verdict."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feedfwd.comparison.losses import estimate
from feedfwd.comparison.trial import TIMED_ROWS, Result

BASELINES = {"linear": "A linear model", "trees": "Gradient-boosted trees"}
# A gap of fewer standard errors than this is noise.
_CLEAR_GAP = 2.0
# With few rows everything ties, so the line is only recommended if its error is also this close.
_NEARLY = 1.05
# Errors under this share of the target's variance are rounding, and so all equal.
_EXACT = 1e-20


class ScoredRows(NamedTuple):
    """The held-out rows of all splits together. Rows of one cluster are not independent."""

    targets: pd.DataFrame
    weights: np.ndarray
    clusters: np.ndarray


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Print it, or leave it last in a notebook's cell.

    Attributes:
        table: One row for each family, best first: its error ("RMSE" or "Brier") and the
            "standard_error" of that, "R2" or "accuracy", "parameters", "fit_seconds",
            "predict_seconds" for 1,000 rows, "tied" with the best, "cut_short", and the
            "problem" of a family that has no score.
        design: How the rows were split and scored, in a sentence.
        best_family: The network with the lowest error, even if a baseline beat it.
        best_model: That network, fitted. Both are None if no network has a score.
        best_model_note: What it learned from.
    """

    table: pd.DataFrame
    design: str
    best_family: str | None
    best_model: Any
    best_model_note: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the best network to a file that `feedfwd.load` opens."""
        if self.best_model is None:
            raise ValueError("there is no network to save, because none has a score")
        self.best_model.save(path)

    @property
    def verdict(self) -> str:
        """Who won, whether the lead is more than noise, and who lacked time."""
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        table = self.table[self.table["problem"] == ""]
        if table.empty:
            yield "No family finished in time."
            return
        winner, *tied = table.index[table["tied"]]
        if self.best_family is None:
            yield "No network has a score."
        elif winner in BASELINES:
            lead = ", though not clearly" if self.best_family in tied else ""
            yield f"{BASELINES[winner]} did better than every network{lead}."
            yield f"The best network is {self.best_family}."
        else:
            yield f"The best is {winner}{'' if tied or len(table) == 1 else ', clearly'}."
        if tied:
            yield f"These rows cannot tell {winner} from {', '.join(tied)}."
        errors = table.iloc[:, 0]
        if "linear" in tied and errors["linear"] <= _NEARLY * errors[winner]:
            yield "A linear model may be all that this table needs."
        if cut := table.index[table["cut_short"]].tolist():
            yield f"Cut short by the time limit, and perhaps better with more: {', '.join(cut)}."

    def _cells(self) -> pd.DataFrame:
        """The rows that have scores, as text."""
        table = self.table[self.table["problem"] == ""]
        error, _, plain = table.columns[:3]
        scores = map(_with_uncertainty, table[error], table["standard_error"])
        columns = {
            "family": [f"{name}{' *' * cut}" for name, cut in table["cut_short"].items()],
            error: list(scores),
            plain: table[plain].map(("{:.4f}" if plain == "R2" else "{:.1%}").format),
            "parameters": table["parameters"].map("{:,}".format),
            "fit": table["fit_seconds"].map("{:.2f} s".format),
            f"predict {TIMED_ROWS:,}": (1e3 * table["predict_seconds"]).map("{:.1f} ms".format),
        }
        return pd.DataFrame(columns, table.index)

    def _remarks(self) -> list[str]:
        problems = [f"{name}: {why}" for name, why in self.table["problem"].items() if why]
        return [
            *problems,
            *(s.replace("Cut short by", "* Cut short by") for s in self._sentences()),
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        rows: list[list[str]] = [cells.columns.tolist(), *cells.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        return "\n".join([self.design, *(["", *lines, ""] if len(cells) else ()), *self._remarks()])

    def _repr_html_(self) -> str:
        design, *remarks = (f"<p>{escape(line)}</p>" for line in [self.design, *self._remarks()])
        return "".join([design, self._cells().to_html(index=False, border=0), *remarks])


def tabulate(
    results: Mapping[str, Sequence[Result]],
    problems: Mapping[str, str],
    rows: ScoredRows,
    *,
    classifies: bool,
) -> pd.DataFrame:
    """`Comparison.table`, from each family's results on the same splits."""
    error, plain = ("Brier", "accuracy") if classifies else ("RMSE", "R2")
    losses = {name: np.concatenate([r.losses for r in own]) for name, own in results.items()}
    variances = np.ones(1)
    if losses and not classifies:
        values = rows.targets.to_numpy(float)
        centered = values - np.average(values, axis=0, weights=rows.weights)
        variances = np.average(centered**2, axis=0, weights=rows.weights)
        variances[variances == 0] = 1
    # Several targets count equally, each in its own standard deviations.
    relative = {name: (loss / variances).mean(1) for name, loss in losses.items()}
    unit = variances[0] if len(variances) == 1 else 1.0

    records = {}
    for name, own in results.items():
        mean, spread = estimate(relative[name], rows.weights, rows.clusters)
        if classifies:
            hits = np.concatenate([result.hits for result in own])
            score = mean, spread, np.average(hits, weights=rows.weights)
        else:
            root = math.sqrt(mean * unit)
            score = root, spread * unit / (2 * root) if root else 0.0, 1 - mean
        records[name] = {
            **dict(zip((error, "standard_error", plain), score, strict=True)),
            "parameters": int(np.median([result.parameters for result in own])),
            "fit_seconds": np.median([result.fit_seconds for result in own]),
            "predict_seconds": min(result.predict_seconds for result in own),
            "cut_short": any(result.is_cut_short for result in own),
            "problem": "",
        }
    order = sorted(records, key=lambda name: (records[name][error], records[name]["parameters"]))
    for name in order:
        # Paired, row by row: a row that is hard for both tells nothing of the gap.
        gap = estimate(relative[name] - relative[order[0]], rows.weights, rows.clusters)
        records[name]["tied"] = not gap.mean > _CLEAR_GAP * gap.standard_error + _EXACT
    for name, problem in problems.items():
        records[name] = {"tied": False, "cut_short": False, "problem": problem}
    names = [error, "standard_error", plain, "parameters", "fit_seconds", "predict_seconds"]
    index = pd.Index([*order, *problems], name="family")
    columns = [*names, "tied", "cut_short", "problem"]
    table = pd.DataFrame([records[name] for name in index], index, columns)
    return table.astype({"parameters": "Int64"})


def _with_uncertainty(value: float, error: float) -> str:
    """Both numbers, to the error's second digit.

    Examples:
        >>> _with_uncertainty(4.5762, 0.213), _with_uncertainty(48657.2, 912.0)
        ('4.58 +/- 0.21', '48,657 +/- 912')
    """
    if not error > 0:
        return f"{value:.4g}"
    decimals = 1 - math.floor(math.log10(error))
    if decimals > 7 or value >= 1e9:
        return f"{value:.2e} +/- {error:.0e}"
    return f"{value:,.{max(decimals, 0)}f} +/- {error:,.{max(decimals, 0)}f}"
