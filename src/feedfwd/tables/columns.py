"""What a model remembers of each column, and how it reads that column as one number a row."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, Self

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace
from pandas.api.types import infer_dtype

from feedfwd.tables import cells as read
from feedfwd.tables.frames import fold

Scaling = Literal["standard", "robust", "range", "none"]

UNSEEN = -1.0
"""The code of a category that the model does not know."""

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
PERIODS = (DAY, WEEK, YEAR)
QUARTILES = (0.25, 0.5, 0.75)

# Up to this many distinct values, a column is a set of levels rather than identifiers or numbers.
_FEW = 32


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Plain data that the model file can hold."""


class Number(Record, frozen=True, kw_only=True, tag="number", tag_field="kind"):
    """A column of numbers, booleans or durations.

    A network sees `(value - center) / scale`, with `fill` in place of a gap. A scale of zero
    marks a column that never varied: nothing was learned from it, so it is always seen as zero.
    `low` and `high` are the training range, over `count` values.
    """

    name: str
    center: float
    scale: float
    fill: float
    low: float
    high: float
    count: int
    has_gaps: bool

    @classmethod
    def describe(cls, name: str, values: np.ndarray, scaling: Scaling) -> Self:
        gaps = np.isnan(values)
        has_gaps = bool(gaps.any())
        present = values[~gaps] if has_gaps else values
        sample = present if len(present) else np.zeros(1)
        low, high = float(sample.min()), float(sample.max())
        _check_span(name, low, high)
        mean, deviation = low, 0.0
        if high > low:
            unit = (sample - low) / (high - low)  # squares of raw values could overflow or vanish
            mean, deviation = (
                low + float(unit.mean()) * (high - low),
                float(unit.std()) * (high - low),
            )
        standard = cls(
            name=name,
            center=mean,
            scale=deviation,
            fill=mean,
            low=low,
            high=high,
            count=len(present),
            has_gaps=has_gaps,
        )
        return standard.scaled(scaling, lambda: np.quantile(sample, QUARTILES).tolist())

    def scaled(self, scaling: Scaling, quartiles: Callable[[], Sequence[float]]) -> Self:
        """This column, whose scaling is "standard", with another."""
        if scaling == "none":
            return replace(self, center=0.0, scale=1.0)
        if scaling == "range":
            return replace(self, scale=self.high - self.low)
        if scaling == "robust" and self.high > self.low:
            first, median, third = quartiles()
            if third > first:
                deviation = (third - first) / 1.349  # if the data are normal
                return replace(self, center=median, fill=median, scale=deviation)
        return self

    def read(self, cells: pd.Series) -> np.ndarray:
        return read.numbers(cells)

    def extended(self, cells: pd.Series, *, rescale: bool) -> Self:
        """This column after more rows; `rescale` also moves its mean and standard deviation."""
        new = Number.describe(self.name, self.read(cells), "standard")
        merged = replace(self, count=self.count + new.count, has_gaps=self.has_gaps | new.has_gaps)
        if new.count == 0:
            return merged
        old = self if self.count else new
        merged = replace(merged, low=min(old.low, new.low), high=max(old.high, new.high))
        _check_span(self.name, merged.low, merged.high)
        if not rescale:
            return merged
        share, shift = new.count / merged.count, new.center - old.center
        mean = old.center + share * shift
        deviation = math.hypot(
            old.scale * math.sqrt(1 - share),
            new.scale * math.sqrt(share),
            shift * math.sqrt(share * (1 - share)),
        )
        return replace(merged, center=mean, fill=mean, scale=deviation)


class Date(Number, frozen=True, kw_only=True, tag="date"):
    """A column of dates, in seconds since 1970. A network also sees their place in each cycle."""

    cycles: tuple[float, ...] = ()

    @classmethod
    def describe(cls, name: str, values: np.ndarray, scaling: Scaling) -> Self:
        return super().describe(name, values, scaling).with_cycles(values[~np.isnan(values)])

    def with_cycles(self, dates: np.ndarray) -> Self:
        """A cycle is worth seeing if the dates go round it twice and are not all at one point."""
        long_enough = (period for period in PERIODS if self.high - self.low >= 2 * period)
        return replace(self, cycles=tuple(p for p in long_enough if np.ptp(dates % p) > 0))

    def read(self, cells: pd.Series) -> np.ndarray:
        return read.seconds(cells)


class Category(Record, frozen=True, kw_only=True, tag="category", tag_field="kind"):
    """A column of labels, read as positions in `levels`. Any other label is `UNSEEN`.

    `counts` gives the rows that held each level when the column was first measured.
    """

    name: str
    levels: tuple[str, ...]
    counts: tuple[int, ...] = ()
    has_gaps: bool

    @classmethod
    def describe(cls, name: str, counts: Counter[str], *, has_gaps: bool, max_levels: int) -> Self:
        # Among many labels, one that stands in a row or two is an identifier.
        common = [level for level, count in counts.items() if count > 2 or len(counts) <= _FEW]
        kept = sorted(common, key=lambda level: (-counts[level], level))[:max_levels]
        levels = tuple(sorted(kept))
        shown = tuple(counts[level] for level in levels)
        return cls(name=name, levels=levels, counts=shown, has_gaps=has_gaps)

    def read(self, cells: pd.Series) -> np.ndarray:
        positions, names = read.categories(cells)
        return np.array([*self._codes(names), np.nan])[positions]

    def extended(self, cells: pd.Series, *, max_levels: int) -> Self:
        """This column after more rows. New levels go last, so that old codes stand."""
        positions, names = read.categories(cells)
        levels = tuple(dict.fromkeys([*self.levels, *names]))[: max(max_levels, len(self.levels))]
        return replace(self, levels=levels, has_gaps=self.has_gaps or bool((positions < 0).any()))

    def _codes(self, names: list[str]) -> list[float]:
        exact = {level: float(code) for code, level in enumerate(self.levels)}
        if all(name in exact for name in names):
            return [exact[name] for name in names]
        loose: dict[str, float] = {}
        for level, code in exact.items():
            key = _loose_spelling(level)
            loose[key] = UNSEEN if key in loose else code
        return [exact.get(name, loose.get(_loose_spelling(name), UNSEEN)) for name in names]


class FreeText(Record, frozen=True, kw_only=True, tag="text", tag_field="kind"):
    """A column of sentences. Only a family that hashes words learns from it."""

    name: str
    characters: int

    def read(self, cells: pd.Series) -> np.ndarray:
        return np.zeros(len(cells))


Column = Number | Date | Category | FreeText


def describe_column(name: str, cells: pd.Series, scaling: Scaling, max_levels: int) -> Column:
    """Decide what kind of column `cells` is, and measure it."""
    read.check_scalars(cells)
    if cells.dtype.kind == "M" or infer_dtype(cells) in ("date", "datetime", "datetime64"):
        return Date.describe(name, read.seconds(cells), scaling)
    if cells.dtype.kind in "biufcm" or _holds_numbers(cells):
        return Number.describe(name, read.numbers(cells), scaling)
    if _holds_sentences(cells):
        return FreeText(name=name, characters=read.count_characters(cells))
    counts = read.level_counts(cells)
    has_gaps = counts.total() < len(cells)
    return Category.describe(name, counts, has_gaps=has_gaps, max_levels=max_levels)


def _holds_numbers(cells: pd.Series) -> bool:
    """Whether untyped cells are measurements. If a few are not, reading them names the first."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    if infer_dtype(cells) in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return True
    distinct = pd.Series(cells.dropna().unique()[:1000])
    if len(distinct) <= _FEW or distinct.astype("string").str.match(r"0\d").any():  # codes: 007
        return False
    return bool(np.isfinite(read.numbers_or_nan(distinct)).mean() >= 0.9)


def _holds_sentences(cells: pd.Series) -> bool:
    """Whether cells mostly differ and have several words, or several characters of CJK."""
    sample = cells.dropna().iloc[:: max(1, len(cells) // 1000)].astype("string")
    words = sample.str.slice(0, 200).str.count("[\u3040-\u9fff]|[^\\s\u3040-\u9fff]+")
    return len(sample) > 0 and sample.nunique() > len(sample) / 2 and words.mean() >= 4


def _loose_spelling(name: str) -> str:
    """What "Yes" shares with "yes", and "007" with 7 and "7.0"."""
    whole, _, fraction = name.partition(".")
    if whole.isdecimal() and not fraction.strip("0"):
        return whole.lstrip("0") or "0"
    return fold(name)


def _check_span(name: str, low: float, high: float) -> None:
    if not math.isfinite(high - low):
        raise ValueError(f"column {name!r} must span less than 1e308, got {low} to {high}")
