"""The report as one HTML page that needs no other file and runs no script."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from importlib.resources import files
from threading import Lock
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes

from feedfwd.estimators.description import facts
from feedfwd.report import _sections as sections
from feedfwd.report._families import family_panels
from feedfwd.report._outcome import Outcome
from feedfwd.storage.atomic import replacing

# Text stays text, so the browser draws it, in whatever font has the glyphs. A fixed salt gives
# the same page for the same model and rows.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "feedfwd", "axes.formatter.limits": (-4, 7)}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
# Of the dots, which are stored as a picture: sharp on a dense screen, at about 60 KB a plot.
_DPI = 180
# matplotlib's settings and the warning filters are global. Two pages drawn at once would each
# put back what the other had set.
_DRAWING = Lock()


class Report(NamedTuple):
    """The scores at the top of a page, and what a reader must know before believing them."""

    scores: list[sections.Score]
    notices: list[str]


def write(
    model: Any, X: Any, y: Any, path: str | os.PathLike[str], *, source: str | None = None
) -> Report:
    """Write the report on a fitted model to an HTML file, which opens offline.

    Args:
        model: A fitted estimator.
        X: The rows to judge it on: best, ones that it has not learned from.
        y: Their targets.
        path: The file to write. If anything fails, it is left as it was.
        source: What the page calls these rows, such as their file's name.
    """
    page, report = _render(Outcome.of(model, X, y), source)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return report


def to_html(model: Any, X: Any, y: Any) -> str:
    """The page that `write` writes."""
    return _render(Outcome.of(model, X, y), source=None)[0]


def _notices(outcome: Outcome) -> Iterator[str]:
    is_training_table = outcome.is_training_table
    if is_training_table is None:
        yield (
            "These may be the rows that the model was trained on, and then the scores flatter it. "
            "This model keeps too little of them to tell."
        )
    elif is_training_table:
        yield (
            "These are the rows that the model was trained on, so the scores flatter it. "
            "Rows that it has not seen tell how well it will do."
        )
    if outcome.classifies:
        labels = outcome.actual.iloc[:, 0]
        if len(unknown := labels[~labels.isin(outcome.model.classes_)]):
            yield (
                f"The model has no class for the label of {len(unknown):,} of the rows, such as "
                f"{unknown.iloc[0]!r}. They count as errors."
            )


def _render(outcome: Outcome, source: str | None) -> tuple[str, Report]:
    model, report = outcome.model, Report(list(sections.scores(outcome)), list(_notices(outcome)))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["svg"] = _svg
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    with _DRAWING, matplotlib.style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        ranking, effects = sections.columns(outcome)
        page = template.render(
            estimator=type(model).__name__,
            targets=", ".join(outcome.actual.columns),
            n_rows=len(outcome.actual),
            source=source,
            notices=report.notices,
            scores=report.scores,
            facts=facts(model),
            errors=list(sections.errors(outcome)),
            learning=[*sections.learning(model), *ranking],
            effects=effects,
            inside=[*family_panels(outcome), *sections.whole_model(outcome)],
            is_probed=sections.can_probe(model),
            most_columns=sections.MOST_COLUMNS,
            most_targets=sections.MOST_TARGETS,
            n_targets=outcome.actual.shape[1],
        )
    return page, report


def _svg(ax: Axes) -> Markup:
    """The plot as an element of the page. matplotlib has escaped its text."""
    buffer = io.StringIO()
    ax.figure.savefig(buffer, format="svg", dpi=_DPI, metadata=_NO_METADATA)  # type: ignore[union-attr]
    svg = buffer.getvalue()
    # Each figure numbers its groups from 1, and nothing refers to them.
    return Markup(re.sub(r'<g id="\w+"', "<g", svg[svg.index("<svg") :]))
