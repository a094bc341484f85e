"""The look that the plots and the lessons share, and how the user's text gets into one."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

BLUE, ORANGE, INK, GREY, FAINT = "#2f6fde", "#e8702a", "#1f2937", "#6b7280", "#e5e7eb"
COLORS = (BLUE, ORANGE, "#189e73", "#b455b0", "#d9a800", "#38b6d8", "#c7384f", "#7a5c3e")
SIZE = (4.2, 3.2)

# More dots than this hide one another.
MOST_DOTS = 3000
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Micro Hei",
)


class _Figure(Figure):
    """A figure that a notebook shows although pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_axis(size: tuple[float, float] = SIZE) -> Axes:
    return _Figure(size, dpi=130, layout="constrained").add_subplot()


def styled(ax: Axes | None, *, x: Any = "", y: Any = "", grid: str | None = "both") -> Axes:
    """`ax`, or a new axis, with these labels and a faint grid across `grid`."""
    ax = new_axis() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#c4c9d1")
    ax.tick_params(which="both", length=0, pad=4, labelsize=8, labelcolor=GREY)
    ax.tick_params(labelfontfamily=fonts())
    ax.set_xlabel(plain(x, 52), fontsize=9, color=INK, fontfamily=fonts())
    ax.set_ylabel(plain(y, 36), fontsize=9, color=INK, fontfamily=fonts())
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.6)  # type: ignore[arg-type]
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set(fontsize=8, color=GREY)
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return ax


def fonts() -> list[str]:
    """The user's matplotlib fonts, then an installed one for Chinese."""
    return [*matplotlib.rcParams["font.family"], *_cjk_font()]


@cache
def _cjk_font() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed][:1]


def plain(text: Any, width: int = 22) -> str:
    r"""`text` as matplotlib will show it literally, cut in the middle to `width` letters.

    Examples:
        >>> print(plain("from $5 to $9"), plain("a very long name, 2024", 12), sep="\n")
        from \$5 to \$9
        a very …2024
    """
    signs = "".join(sign if sign.isprintable() else " " for sign in str(text))
    if (used := letters(signs)) > width:
        kept = max(len(signs) * width // used - 1, 2)
        tail = max(kept * 2 // 5, 1)
        signs = f"{signs[: kept - tail]}\N{HORIZONTAL ELLIPSIS}{signs[-tail:]}"
    return signs.replace("$", r"\$")


def letters(text: str) -> int:
    """The width of `text`, where a Chinese character counts as two letters."""
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text)


def write(ax: Axes, x: float, y: float, text: str, **options: Any) -> None:
    look: dict[str, Any] = {"fontsize": 8, "color": INK, "ha": "center", "va": "center"}
    ax.text(x, y, text, fontfamily=fonts(), **look | options)


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[Any]) -> None:
    """A legend above the axis, where it hides no data."""
    texts = [plain(label, 34 if len(handles) < 2 else 16) for label in labels]
    room = 16 * ax.bbox.width / ax.figure.dpi  # in letters
    ax.legend(
        handles,
        texts,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(int(room // (max(map(letters, texts)) + 5)), 1),
        frameon=False,
        prop={"family": fonts(), "size": 8},
        labelcolor=INK,
        handlelength=1.2,
        handletextpad=0.5,
        columnspacing=1.2,
        borderpad=0,
    )


def color_key(ax: Axes, colored: Any, label: Any) -> None:
    key = ax.figure.colorbar(ScalarMappable(colored.norm, colored.cmap), ax=ax, aspect=30, pad=0.03)
    key.outline.set_visible(False)
    key.ax.tick_params(length=0, labelsize=8, labelcolor=GREY)
    key.set_label(plain(label, 36), fontsize=9, color=INK, fontfamily=fonts())


def name_ticks(
    axis: Axis, names: Iterable[Any], width: int = 22, *, room: float = np.inf, **options: Any
) -> None:
    """Label the positions 0, 1, ..., at a slant if they would take more than `room` letters."""
    texts = [plain(name, width) for name in names]
    if len(texts) * max((letters(text) + 1 for text in texts), default=0) > room:
        options |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(len(texts)), texts, color=INK, **options)


def date_ticks(axis: Axis) -> None:
    """Label an axis of seconds since 1970 with dates."""
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    low, high = (epoch + timedelta(seconds=end) for end in axis.get_view_interval())
    locator = dates.AutoDateLocator(minticks=2, maxticks=5, interval_multiples=False)
    days = locator.tick_values(low, high)
    days = days[(days >= dates.date2num(low)) & (days <= dates.date2num(high))]
    seconds = (days - dates.date2num(epoch)) * 86_400
    axis.set_ticks(seconds, dates.ConciseDateFormatter(locator).format_ticks(days))


def log_scale(ax: Axes, values: np.ndarray) -> None:
    """Make the vertical axis logarithmic, if these positive values span a wide range."""
    if len(values) and 0 < 30 * values.min() < values.max():
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(ticker.NullLocator())


def dots(ax: Axes, x: Any, y: Any, **options: Any) -> Any:
    """A scatter whose dots shrink and fade as their number grows."""
    count = len(x)
    look = {
        "s": np.clip(600 / count**0.6, 5, 50),
        "alpha": np.clip(12 / count**0.45, 0.3, 0.95),
        "linewidths": 0,
        "rasterized": count > 300,
    }
    return ax.scatter(x, y, **look | options)


def sampled(size: int, most: int) -> np.ndarray:
    """At most `most` positions in `range(size)`, in random order and always the same."""
    return np.random.default_rng(0).choice(size, min(size, most), replace=False)


def rounded(value: Any) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"
