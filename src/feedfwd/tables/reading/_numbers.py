"""The ways in which people write a number, and a gap among numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedfwd.tables.reading._arrays import Cells, has_digit, is_text, matches, to_numpy, without
from feedfwd.tables.reading._options import Decimal

GAP = (
    r"(?i:|\?+|\*+|-+|[.\x{2013}\x{2014}\x{2026}]+|n/?a|n\.a\.?|-?nan|nat|<na>|null|\\n|none|nil"
    r"|missing|#(?:n/a|div/0!|value!|ref!|num!|null!|name\?))"
)
INFINITY = r"(?i:[-+]?(?:inf|infinity|\x{221e}))"

_MINUS = r"[-\x{2212}\x{2013}]"
_SPACES = r" \x{a0}\x{202f}\x{2009}"
_GROUPERS = rf"{_SPACES}'\x{{2019}}"
_LETTERS = r"A-Za-z\x{b5}\x{c0}-\x{4ff}\x{4e00}-\x{9fff}"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc})"
# Letters that touch the digits are a unit only as in 12kg: 3A, 2x and 1st are labels.
_UNIT = (
    rf"[{_SPACES}]?(?:[%\x{{b0}}\p{{Sc}}\x{{2103}}][CF]?|[kmc\x{{b5}}][a-zW]|[\x{{4e00}}-\x{{9fff}}])"
    rf"|[{_SPACES}][{_LETTERS}][{_LETTERS}/\x{{b2}}\x{{b3}}23]{{0,7}}"
)
_FULL_WIDTH = r".*[\x{ff10}-\x{ff19}].*"
_BARE = rf"-?[\d.,]+{_EXPONENT}"
_DECORATED = (
    rf"(?P<open>\(?)(?P<sign>\+|{_MINUS}?)(?:(?P<currency>{_CURRENCY})[{_SPACES}]?)?"
    rf"(?P<late_sign>{_MINUS}?)(?P<digits>[\d.,](?:[\d.,{_GROUPERS}]*[\d.,])?{_EXPONENT})"
    rf"(?P<last_sign>-?)(?P<unit>{_UNIT})?(?P<close>\)?)"
)


def _number_pattern(decimal: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    spaced = rf"[1-9]\d{{0,2}}(?:[{_GROUPERS}]\d{{3}})+"
    whole = rf"(?:\d+|{western}|{spaced}{'|' + indian if decimal == '.' else ''})"
    return rf"-?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


@dataclass(frozen=True)
class Numerals:
    """Texts taken apart as numbers, before the decimal mark is known.

    Attributes:
        digits: The sign, digits and separators of each, or null where it is no number.
        units: The currency, unit or percent sign beside each, or "".
    """

    digits: pa.Array
    units: pa.Array

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        if (wide := matches(texts, _FULL_WIDTH)).any():
            texts = pc.if_else(wide, pc.utf8_normalize(texts, "NFKC"), texts)
        bare = matches(texts, _BARE)
        digits, units = without(texts, ~bare), pa.repeat("", len(texts))
        decorated = ~bare & has_digit(texts)
        if decorated.any():
            decorated &= matches(texts, _DECORATED)
        if not decorated.any():
            return cls(digits, units)
        parts = pc.extract_regex(texts.filter(decorated), f"^{_DECORATED}$")

        def joined(*names: str) -> pa.Array:
            return pc.binary_join_element_wise(*(parts.field(name) for name in names), "")

        signs = joined("open", "sign", "late_sign", "last_sign", "close")
        sign = pc.if_else(matches(signs, rf"{_MINUS}|\(\)"), "-", "")
        sign = without(sign, ~matches(signs, rf"\+?|{_MINUS}|\(\)"))
        signed = pc.binary_join_element_wise(sign, parts.field("digits"), "")
        unit = pc.utf8_trim_whitespace(joined("currency", "unit"))
        return cls(
            pc.replace_with_mask(digits, decorated, signed),
            pc.replace_with_mask(units, decorated, unit),
        )

    def standard(self, decimal: Decimal) -> pa.Array:
        """Each as a program writes it, or null where it is no number with this decimal mark."""
        valid = without(self.digits, ~matches(self.digits, _NUMBER[decimal]))
        valid = pc.replace_substring(valid, "," if decimal == "." else ".", "")
        if pc.any(pc.match_substring_regex(valid, f"[{_GROUPERS}]")).as_py():
            valid = pc.replace_substring_regex(valid, f"[{_GROUPERS}]", "")
        return valid if decimal == "." else pc.replace_substring(valid, ",", ".")


def as_floats(numbers: Cells) -> np.ndarray:
    """Numbers or their standard texts as float64, with NaN for a null."""
    values = to_numpy(numbers.cast(pa.float64()) if is_text(numbers) else numbers)
    return values.astype(np.float64, copy=False)
