"""Choosing each column's parser, from all the evidence there is.

The user's word comes first, then the column's own cells, then the file's other columns, and last
what a fitted model knows. If none of them settles a choice, the reader stops and asks.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from feedfwd.tables.columns import Category, Column, Number
from feedfwd.tables.frames import fold, listed
from feedfwd.tables.reading._kinds import judge_kind, usual_unit
from feedfwd.tables.reading._labels import as_it_looks, respellings
from feedfwd.tables.reading._markers import Extent, is_outside
from feedfwd.tables.reading._options import DateOrder, Decimal, Options
from feedfwd.tables.reading._parsers import (
    BooleanParser,
    DateParser,
    EmptyParser,
    NumberParser,
    Parser,
    TextParser,
)
from feedfwd.tables.reading._plain import PLAIN_GAPS, Kind
from feedfwd.tables.reading._source import Source
from feedfwd.tables.reading._spelling import ColumnSpelling, Spelling
from feedfwd.tables.reading._survey import Survey


@dataclass
class Field:
    """A column of the file that is to be read.

    Attributes:
        position: Its place in the file, from 0.
        declared: Whether the user gave it a kind.
        known: What a fitted model knows of it.
        spelling: How that model's training file wrote it.
        notes: What the user should hear of how it is read.
    """

    name: str
    position: int
    survey: Survey
    declared: bool = False
    known: Column | None = None
    spelling: ColumnSpelling = field(default_factory=ColumnSpelling)
    notes: list[str] = field(default_factory=list)


def choose_parsers(
    fields: Sequence[Field], source: Source, options: Options, trained: Spelling
) -> list[Parser]:
    kinds = [_kind(field, source) for field in fields]
    numbers = [field for field, kind in zip(fields, kinds, strict=True) if kind == "number"]
    dates = [field for field, kind in zip(fields, kinds, strict=True) if kind == "date"]
    file_decimal, file_order = _agreed_style(numbers, "number"), _agreed_style(dates, "date")
    decimals = {f.name: _decimal(f, source, options, file_decimal, trained) for f in numbers}
    extents = {f.name: f.survey.extents[decimals[f.name]] for f in numbers}
    file_markers = {marker for extent in extents.values() for marker in extent.markers()}

    known_markers = {marker for column in trained.columns.values() for marker in column.markers}

    def choose(field: Field, kind: Kind) -> Parser:
        shared: dict[str, Any] = {"missing": field.survey.missing}
        shared["lenient"] = field.declared or field.spelling.lenient
        if kind == "number":
            extent = extents[field.name]
            markers = _markers(field, extent, options, file_markers, known_markers)
            return _number_parser(field, decimals[field.name], markers, options, shared)
        if kind == "date":
            order = _date_order(field, options, file_order)
            return DateParser(order=order, compact=field.survey.expected == "date", **shared)
        if kind == "text":
            missing = field.survey.missing | _unknown_gaps(field)
            return TextParser(respellings=_respellings(field, options), missing=missing)
        return (BooleanParser if kind == "boolean" else EmptyParser)(**shared)

    return [choose(field, kind) for field, kind in zip(fields, kinds, strict=True)]


def _kind(field: Field, source: Source) -> Kind:
    survey = field.survey
    if survey.expected == "number" and survey.count("boolean") > survey.count("number"):
        return "boolean"
    if survey.expected:
        return survey.expected
    kind, remark = judge_kind(survey)
    chosen_as_text = source.has_types and survey.had_text
    if kind == "number" and chosen_as_text and survey.count("number") == survey.forms.total():
        return "text"
    field.notes += [remark] if remark else []
    return kind


def _proven_style(survey: Survey, kind: Kind) -> str | None:
    styles = survey.styles(kind)
    del styles["either"]
    return max(sorted(styles), key=styles.__getitem__, default=None)


def _agreed_style(fields: Sequence[Field], kind: Kind) -> str | None:
    proven = {_proven_style(field.survey, kind) for field in fields} - {None}
    return proven.pop() if len(proven) == 1 else None


def _decimal(
    field: Field, source: Source, options: Options, file_style: str | None, trained: Spelling
) -> Decimal:
    survey = field.survey
    if not survey.had_text or not survey.styles("number"):
        return "."
    if proven := _proven_style(survey, "number"):
        # The user's mark holds unless no cell of the column can be read with it.
        decimal = options.decimal if survey.styles("number")[options.decimal or ""] else proven
        field.notes += ["decimal commas"] if decimal == "," else []
        return cast(Decimal, decimal)

    row, text = _example(survey, "number")
    mark, other = (".", ",") if "." in text else (",", ".")
    if mark == "." and field.position in source.stores_fractions:
        return "."
    decimal = options.decimal or file_style
    # Only a file with semicolons is likely to use a point for thousands.
    if not decimal and ((mark == "." and source.delimiter != ";") or set(text) & set("$£¥")):
        return "."
    as_before = field.spelling.decimal if source.delimiter == trained.delimiter else None
    counted = other if field.spelling.counts_thousands else None
    if not (decimal := decimal or counted or _decimal_in_range(field) or as_before):
        raise ValueError(
            f"row {row}, column {field.name!r}: the mark in {text!r} may separate decimals or "
            "thousands, and no other cell says which; give --decimal . or --decimal ,"
        )
    if not decimal == mark == ".":
        meaning = "1.234" if decimal == mark else "1234"
        field.notes.append(f"1{mark}234 read as {meaning} (--decimal overrides)")
    return cast(Decimal, decimal)


def _decimal_in_range(field: Field) -> str | None:
    """The decimal mark that alone puts the numbers near their training range."""
    fitting = [mark for mark, extent in field.survey.extents.items() if _is_near(field, extent)]
    return fitting[0] if len(fitting) == 1 else None


def _is_near(field: Field, extent: Extent) -> bool:
    """Whether numbers have the size that the model knows, to within a factor of 5."""
    if not isinstance(known := field.known, Number) or not extent.count:
        return False
    size = max(-extent.low, extent.high)
    return max(known.low, -known.high) / 5 <= size <= 5 * max(-known.low, known.high)


def _markers(
    field: Field,
    extent: Extent,
    options: Options,
    file_markers: Collection[float],
    known_markers: Collection[float],
) -> set[float]:
    found = extent.markers() | extent.outside(file_markers)
    if isinstance(known := field.known, Number):
        # What the other rows of this file hold must not change a row's prediction.
        found = {marker for marker in known_markers if is_outside(marker, known.low, known.high)}
        found |= set(field.spelling.markers)
    markers = found if options.missing is None else _numbers_among(options.missing)
    for value in sorted(found & extent.candidates.keys()):
        if value in markers:
            field.notes.append(f"{value:.12g} read as a gap (--missing overrides)")
        else:
            field.notes.append(f"{value:.12g} looks like a gap, but is not in --missing")
    return markers


def _numbers_among(missing: Collection[str | float]) -> set[float]:
    numbers = set()
    for marker in missing:
        try:
            numbers.add(float(marker))
        except ValueError:
            continue
    return {number for number in numbers if number - number == 0}  # not NaN or infinite


def _number_parser(
    field: Field, decimal: Decimal, markers: set[float], options: Options, shared: dict[str, Any]
) -> NumberParser:
    survey, extent = field.survey, field.survey.extents[decimal]
    unit = usual_unit(survey)
    fraction = unit == "%" and (options.percent or _percent(field)) == "fraction"
    if unit == "%":
        field.notes.append(f"12% read as {0.12 if fraction else 12} (--percent overrides)")
    elif unit:
        unit = field.spelling.unit or unit  # so that grams are not taken for kilograms
        field.notes.append(f"in {unit}")
    if shared["lenient"] and (strays := survey.count("text") + survey.count("date")):
        field.notes.append(f"{strays:,} other cell(s) read as gaps")
    has_words = survey.count("number") < survey.forms.total()
    fits = max(-extent.low, extent.high) < 2**63
    whole = fits and not (decimal in survey.fractional or fraction or has_words)
    return NumberParser(
        decimal=decimal,
        unit=unit,
        fraction=fraction,
        whole=whole,
        markers=frozenset(markers),
        **shared,
    )


def _percent(field: Field) -> str:
    if field.spelling.percent:
        return field.spelling.percent
    if "%" in field.name and field.known is None:  # 37% under "Humidity (%)" is 37
        return "points"
    # A model that never saw a percent sign learned from points if its numbers went well past 1.
    known = field.known
    return "points" if isinstance(known, Number) and known.high > 2 else "fraction"


def _date_order(field: Field, options: Options, file_style: str | None) -> DateOrder | None:
    survey = field.survey
    if not survey.styles("date"):
        return options.date_order
    order = options.date_order or _proven_style(survey, "date") or file_style
    order = order or field.spelling.date_order
    if order is None:
        row, text = _example(survey, "date")
        raise ValueError(
            f"row {row}, column {field.name!r}: {text!r} may give the day or the month first, and "
            "no other date says which; give --date-order dmy or --date-order mdy"
        )
    first = {"dmy": "day", "mdy": "month", "ymd": "year"}[order]
    field.notes.append(f"{first} first (--date-order overrides)")
    return cast(DateOrder, order)


def _unknown_gaps(field: Field) -> frozenset[str]:
    """Words such as NA, to a model that has seen gaps in this column and no such category."""
    if not isinstance(field.known, Category) or not field.known.has_gaps:
        return frozenset()
    levels = set(map(fold, field.known.levels))
    return frozenset(word for word in PLAIN_GAPS if fold(word) not in levels)


def _respellings(field: Field, options: Options) -> dict[str, str]:
    # A model matches letter case against its own categories, not against this file's majority.
    merge = not options.keep_case and field.known is None
    changes = respellings(field.survey.labels or Counter(), merge=merge)
    merged = [f"{old!r} read as {new!r}" for old, new in changes.items() if as_it_looks(old) != new]
    if merged:
        field.notes.append(f"{listed(merged, 3)} (--keep-case overrides)")
    return changes


def _example(survey: Survey, kind: Kind) -> tuple[int, str]:
    return min(example for form, example in survey.examples.items() if form.kind == kind)
