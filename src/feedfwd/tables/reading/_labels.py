"""Which spellings in a column of text are slips for another."""

import unicodedata
from collections import Counter, defaultdict

# In other words of one or two letters case carries meaning: mW and MW, ms and Ms, aa and Aa.
_SHORT_WORDS = {"no", "ok", "on"}


def respellings(counts: Counter[str], *, keep_case: bool) -> dict[str, str]:
    """The label that each variant stands for: accents composed, and stray letter case undone."""
    composed = {text: unicodedata.normalize("NFC", text) for text in counts}
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, count in counts.items():
        groups[composed[text].casefold()][composed[text]] += count
    usual = {}
    for group in () if keep_case else groups.values():
        (common, most), *others = group.most_common()
        usual |= {text: common for text, n in others if _is_slip(text, n, common, most)}
    final = {text: usual.get(label, label) for text, label in composed.items()}
    return {text: label for text, label in final.items() if label != text}


def _is_slip(text: str, count: int, common: str, common_count: int) -> bool:
    if text.lower() in {"yes", *_SHORT_WORDS}:
        return True
    typed_plainly = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    is_rare = 3 * count <= common_count or count == 1 < common_count
    return sum(map(str.isalpha, common)) > 2 and typed_plainly and is_rare
