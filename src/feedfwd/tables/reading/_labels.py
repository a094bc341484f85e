"""Which spellings in a column of text are slips for another."""

import unicodedata
from collections import Counter, defaultdict

# In other words of one or two letters case carries meaning: mW and MW, ms and Ms, aa and Aa.
_SAME_IN_ANY_CASE = {"yes", "no", "ok"}


def respellings(counts: Counter[str], *, merge: bool) -> dict[str, str]:
    """The label that each variant stands for: as it looks, and with `merge`, as it was meant."""
    looks = {text: as_it_looks(text) for text in counts}
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, count in counts.items() if merge else ():
        groups[_bare(looks[text]).casefold()][looks[text]] += count
    usual: dict[str, str] = {}
    for group in groups.values():
        (common, most), *others = group.most_common()
        usual |= {text: common for text, n in others if _is_slip(text, n, common, most)}
    final = {text: usual.get(label, label) for text, label in looks.items()}
    return {text: label for text, label in final.items() if label != text}


def as_it_looks(text: str) -> str:
    """`text` without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").rstrip("\0")


def _bare(text: str) -> str:
    """`text` without full-width letters, doubled spaces or a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).removesuffix(".")


def _is_slip(text: str, count: int, common: str, common_count: int) -> bool:
    if text.lower() in _SAME_IN_ANY_CASE:
        return True
    bare = _bare(text)
    plain_cases = (_bare(common), bare.lower(), bare.upper(), bare.title(), bare.capitalize())
    is_rare = 3 * count <= common_count or count == 1 < common_count
    return sum(map(str.isalpha, common)) > 2 and bare in plain_cases and is_rare
