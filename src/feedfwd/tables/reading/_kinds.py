"""Whether a column holds numbers, dates, booleans or text."""

from collections import Counter

from feedfwd.tables.reading._plain import Kind
from feedfwd.tables.reading._survey import FEW, Survey

_EXACT_INTEGERS = 2**53


def judge_kind(survey: Survey) -> tuple[Kind, str]:
    """The kind that the cells suggest, and a remark if the user might expect another.

    A column with a few stray cells keeps its kind, so that reading it names the first of them.
    """
    filled = survey.forms.total() - survey.count("empty")
    if not filled:
        return ("text" if _are_labels(survey) else "empty"), ""
    if survey.count("boolean") == filled:
        return "boolean", ""
    if 2 * survey.count("date") > filled and not _are_codes(survey, survey.count("date"), filled):
        return "date", ""
    unit = usual_unit(survey)
    numbers = sum(
        n for form, n in survey.forms.items() if form.kind == "number" and form.unit in (unit, "")
    )
    if numbers == filled and _are_identifiers(survey):
        return "text", "text, since its numbers have too many digits to hold exactly"
    if numbers == filled or _has_strays(survey, numbers, filled):
        return "number", ""
    if 5 * numbers < filled:
        return "text", ""
    return "text", f"text, though {numbers:,} of its cells are numbers (--numeric overrides)"


def usual_unit(survey: Survey) -> str:
    units: Counter[str] = Counter()
    for form, count in survey.forms.items():
        if form.kind == "number":
            units[form.unit] += count
    return max(units, key=lambda unit: (units[unit], unit), default="")


def _has_strays(survey: Survey, numbers: int, filled: int) -> bool:
    strays = filled - numbers
    if len(survey.numbers) > FEW and 0 < len(survey.words) <= 3 and 20 * numbers >= filled:
        return True  # measurements, however many of them are <0.01
    are_levels = len(survey.numbers) <= FEW and strays > 2 and 20 * strays >= filled  # 1, 2, 3+
    return numbers >= strays and not are_levels and not _are_codes(survey, numbers, filled)


def _are_codes(survey: Survey, values: int, filled: int) -> bool:
    """Whether the other cells are too many and too varied to be slips, as in ticket numbers."""
    return len(survey.words) > FEW and 10 * (filled - values) > filled


def _are_labels(survey: Survey) -> bool:
    """Whether words that mostly mean a gap are, with nothing beside them, categories."""
    words = [word.lower() for word in survey.labels or ()]
    return len(words) > 1 or "none" in words


def _are_identifiers(survey: Survey) -> bool:
    """Whether the numbers are whole, and neither int64 nor float64 would keep all their digits."""
    extent = survey.extents["."]
    limit = _EXACT_INTEGERS if survey.count("number") < survey.rows else 2**63
    too_long = extent.count > 0 and max(-extent.low, extent.high) >= limit
    return too_long and "." not in survey.fractional
