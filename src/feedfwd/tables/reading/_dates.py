"""The ways in which people write a date."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedfwd.tables.reading._arrays import has_digit, matches, to_numpy, without
from feedfwd.tables.reading._options import DateOrder

TIMESTAMP = pa.timestamp("us")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>[12]\d{3}|9999)"
_ANY_YEAR = r"(?P<year>[12]\d{3}|9999|\d\d)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_FORMS = [
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<first>\d\d?)[-/](?P<middle>\d\d?)[-/]{_ANY_YEAR}",
    rf"(?P<first>\d\d?)(?P<dot>\.) ?(?P<middle>\d\d?)\. ?{_YEAR}",
    r"(?P<first>\d\d)(?P<dot>\.)(?P<middle>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
    rf"{_DAY}[-/ ]?{_NAME}[-/ ,]*{_ANY_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}[-/ ,]+{_ANY_YEAR}",
    rf"{_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
    rf"{_NAME}[-/ ,]+{_YEAR}",
    rf"{_YEAR}[-/](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0[1-9]|1[0-2])/{_YEAR}",
    rf"{_YEAR}\x{{5e74}}(?P<month>\d\d?)\x{{6708}}(?:(?P<day>\d\d?)\x{{65e5}})?",
]
_COMPACT = rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_FIELDS = "year month day first middle hour minute second fraction zone zone_minute".split()  # noqa: SIM905
# Every form above passes this one test, which most other text and every number fails.
_LIKELY = rf"(?i:.*(?:\d[-/]\d|\d\. ?\d+\. ?\d|\x{{5e74}}|{'|'.join(_MONTHS)}).*)"


@dataclass(frozen=True)
class Dates:
    """Texts taken apart as dates, before the order of day and month is known.

    Attributes:
        fields: Each of `_FIELDS` for every text, or NaN where it has none. `first` and `middle`
            are the numbers of a date like 03/04/2020.
        dotted: Which are written like 03.04.2020, which nobody means month first.
    """

    fields: dict[str, np.ndarray]
    dotted: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array, *, compact: bool = False) -> Self:
        """With `compact`, 20200304 is a date too."""
        dates = cls(
            {name: np.full(len(texts), np.nan) for name in _FIELDS}, np.zeros(len(texts), bool)
        )
        left = np.flatnonzero(has_digit(texts))
        if len(left) and not compact:
            left = left[matches(texts.take(left), _LIKELY)]
        for form in [*_FORMS, _COMPACT] if compact else _FORMS:
            if not len(left):
                break
            parts = pc.extract_regex(texts.take(left), f"(?i)^{_WEEKDAY}{form}{_TIME}$")
            found = to_numpy(parts.is_valid())
            if found.any():
                dates._fill(left[found], parts.filter(found))
                left = left[~found]
        return dates

    def _fill(self, where: np.ndarray, parts: pa.StructArray) -> None:
        groups = {field.name: parts.field(field.name) for field in parts.type}
        groups["fraction"] = pc.binary_join_element_wise("0.", groups["fraction"], "")
        for name in self.fields.keys() & groups.keys():
            digits = without(groups[name], to_numpy(pc.equal(groups[name], "")))
            self.fields[name][where] = to_numpy(digits.cast(pa.float64()))
        if "name" in groups:
            short = pc.utf8_lower(pc.utf8_slice_codeunits(groups["name"], 0, 3))
            self.fields["month"][where] = to_numpy(pc.index_in(short, pa.array(_MONTHS))) + 1
        half, hour = to_numpy(pc.utf8_lower(groups["half"])), self.fields["hour"][where]
        self.fields["hour"][where] = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
        self.dotted[where] = "dot" in groups

    def read(self, order: DateOrder) -> np.ndarray:
        """Each as datetime64, in UTC if it names a zone, or NaT where it is no date."""
        year, month, day, first, middle = (self.fields[name] for name in _FIELDS[:5])
        ordered = {
            "dmy": (year, middle, first),
            "mdy": (year, first, middle),
            "ymd": (first, middle, year),
        }[order]
        year, month, day = np.where(np.isnan(first), (year, month, day), ordered)
        year = np.where(year < 100, 1969 + (year - 69) % 100, year)  # as C's strptime does
        day = np.nan_to_num(day, nan=1)
        hour, minute, second, fraction, zone, zone_minute = (
            np.nan_to_num(self.fields[name]) for name in _FIELDS[5:]
        )
        months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(int).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months) & (hour <= 24)
        minutes = (hour - zone) * 60 + minute - np.copysign(zone_minute, zone)
        micros = (minutes * 60 + second) * 1e6 + np.round(fraction * 1e6)
        return np.where(valid, days + micros.astype("m8[us]"), np.datetime64("NaT", "us"))
