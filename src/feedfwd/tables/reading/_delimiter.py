"""How the lines of a text file divide into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa

from feedfwd.tables.reading._arrays import matches

SPACES = " "
WIDE_SPACES = "  "
NO_DELIMITER = "\x1f"  # the ASCII unit separator, which no table of one column contains

# In the order of preference: a file with semicolons may have a comma in every cell.
_NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    ",": "commas",
    "|": "bars",
    SPACES: "spaces",
    WIDE_SPACES: "wide spaces",
}
_ALIASES = {"tab": "\t", "\\t": "\t", "space": SPACES, "spaces": WIDE_SPACES, "none": NO_DELIMITER}
_RUNS = {
    SPACES: re.compile(r'("[^"\n]*")|[ \t]+'),
    WIDE_SPACES: re.compile(r'("[^"\n]*")|[ \t]{2,}|\t'),
}

_UNSPLIT = r"(?s:.*(?:[\t;,|]|  |\d [-+.]?\d).*)"
_ONE_VALUE = (
    r"\D{0,3}(?:\d+|\d{1,3}(?:[.,\pZ]\d{3})+)(?:[.,]\d+)?(?:[eE][-+]?\d+)?\D{0,4}"
    r"|[-\d/.]+ \d\d?:[\d:.]+(?: ?[A-Za-z]+|[-+][\d:]+)?|[A-Za-z]+\.? \d\d?, \d{4}"
)


def check_delimiter(name: str) -> str:
    delimiter = _ALIASES.get(name, name)
    if name not in _ALIASES and (len(name) != 1 or not name.isascii() or name in '"\r\n'):
        raise ValueError(
            f"the delimiter must be one character, tab, space, spaces or none, got {name!r}"
        )
    return delimiter


def name_of(delimiter: str) -> str:
    return "one column" if delimiter == NO_DELIMITER else _NAMES.get(delimiter, repr(delimiter))


def separator(delimiter: str) -> str:
    """The one character between cells, in text that has been through `regular`."""
    return "\t" if delimiter in _RUNS else delimiter


def regular(text: str, delimiter: str) -> str:
    """`text` with a tab for each run of spaces that separates cells."""
    if delimiter not in _RUNS:
        return text
    lines = text.split("\n")
    if delimiter == SPACES and '"' not in text and text.isascii():
        return "\n".join(["\t".join(line.split()) for line in lines])
    trimmed = "\n".join([line.strip(" \t") for line in lines])
    return _RUNS[delimiter].sub(lambda match: match[1] or "\t", trimmed)


def split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator(delimiter), skipinitialspace=True, strict=strict)


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that gives rows of one length, with the fewest cells that look unsplit."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's own hint
        return check_delimiter(declared[1])
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    sample = "".join(lines)
    scores = {mark: _score(lines, mark) for mark in _NAMES if mark in sample}
    best = max(scores, key=scores.__getitem__, default=NO_DELIMITER)
    if scores.get(best, 0) < 1 and not _unsplit_share(line.strip() for line in lines):
        return NO_DELIMITER
    return best if scores.get(best) else NO_DELIMITER


def _score(lines: list[str], delimiter: str) -> float:
    try:
        records = list(split((regular(line, delimiter) for line in lines), delimiter))
    except csv.Error:
        return 0
    lengths = Counter(len(record) for record in records if len(record) > 1)
    if not lengths:
        return 0
    width, count = lengths.most_common(1)[0]
    cells = (cell.strip() for record in records[-50:] if len(record) == width for cell in record)
    return count / len(records) * (1 - _unsplit_share(cells) / 2)


def _unsplit_share(cells: Iterable[str]) -> float:
    texts = pa.array(cells, pa.string())
    return (matches(texts, _UNSPLIT) & ~matches(texts, _ONE_VALUE)).sum() / max(len(texts), 1)
