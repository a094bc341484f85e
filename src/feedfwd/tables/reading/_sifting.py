"""Taking out of a table's body the rows that are not data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedfwd.tables.reading._arrays import is_text, matches, to_numpy
from feedfwd.tables.reading._batch import Batch, ragged
from feedfwd.tables.reading._layout import VALUE, Layout
from feedfwd.tables.reading._numbers import GAP

_FOOTER_ROWS = 30
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt|[合总]计", re.IGNORECASE)
_AGAIN = "the header or its title again"
_FOOTER = "below the table (--footer overrides)"


@dataclass
class LeftOut:
    """For each reason to leave rows out, how many there were and the first few."""

    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    rows: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, rows: np.ndarray | list[int]) -> None:
        if len(rows):
            self.counts[reason] += len(rows)
            self.rows[reason] = [*self.rows[reason], *map(int, rows[:3])][:3]

    def notes(self) -> list[str]:
        notes = []
        for reason, count in self.counts.items():
            listed = ", ".join(map(str, self.rows[reason]))
            more = f" and {count - 3:,} more" if count > 3 else ""
            notes.append(f"left out {'rows' if count > 1 else 'row'} {listed}{more}: {reason}")
        return notes


def sift(
    batches: Iterable[Batch], layout: Layout, footer: int | None, left_out: LeftOut
) -> Iterator[Batch]:
    """The rows of data in `batches`. The others go to `left_out`, and a ragged one is refused."""
    for row, reason in layout.above.items():
        left_out.add(reason, [row])
    # Batches wait here, since only the end of the file shows their last rows for a footer.
    held: list[Batch] = []
    for batch in batches:
        # In a table of one column, a gap is written "" to tell it from an empty line.
        is_gap = (batch.lengths == 1) & (len(layout.names) == 1)
        batch = _drop(batch, (_filled(batch) == 0) & ~is_gap, "empty", left_out)
        if (repeated := _repeats_heading(batch, layout)).any():
            if repeated[0] and held:
                is_last = held[-1].rows == held[-1].rows[-1]
                held[-1] = _drop(held[-1], is_last & _is_lone_word(held[-1]), _AGAIN, left_out)
            repeated[:-1] |= repeated[1:] & _is_lone_word(batch)[:-1]
            batch = _drop(batch, repeated, _AGAIN, left_out)
        held = [part for part in (*held, batch) if len(part)]
        while sum(map(len, held[1:])) >= max(footer or 0, _FOOTER_ROWS):
            yield _without_notes(held.pop(0), layout, left_out)
    if footer is None and held:
        tail = Batch.joined_as_text([batch[-_FOOTER_ROWS:] for batch in held])
        footer = _footer_size(tail[-_FOOTER_ROWS:], layout)
    remaining = max(sum(map(len, held)) - (footer or 0), 0)
    for batch in held:
        left_out.add(_FOOTER, batch.rows[remaining:])
        yield _without_notes(batch[:remaining], layout, left_out)
        remaining = max(remaining - len(batch), 0)


def _drop(batch: Batch, unwanted: np.ndarray, reason: str, left_out: LeftOut) -> Batch:
    left_out.add(reason, batch.rows[unwanted])
    return batch[np.flatnonzero(~unwanted)] if unwanted.any() else batch


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def _filled(batch: Batch) -> np.ndarray:
    """How many cells of each row are not blank, counted up to 2."""
    counts = np.zeros(len(batch), int)
    for cells in batch.columns:
        if cells.null_count < len(cells):
            filled = pc.invert(pc.utf8_is_space(cells)) if is_text(cells) else cells.is_valid()
            counts += to_numpy(filled.fill_null(False))
            if counts.min() >= 2:
                break
    return np.minimum(counts, 2)


def _repeats_heading(batch: Batch, layout: Layout) -> np.ndarray:
    repeated = np.zeros(len(batch), bool)
    # In a lone column of text, a cell may well be the same as the name.
    for heading in layout.headings if layout.valued or len(layout.names) > 1 else ():
        pairs = list(zip(batch.columns, heading, strict=False))
        if any(name[:1].isalpha() and not is_text(cells) for cells, name in pairs):
            continue
        rows = np.arange(len(batch))
        for cells, name in sorted(pairs, key=lambda pair: not is_text(pair[0])):
            if len(rows):  # a file that was joined to another brings its byte-order mark along
                texts = pc.utf8_ltrim(_trimmed(cells.take(rows)), "\ufeff")
                rows = rows[to_numpy(pc.equal(texts, name))]
        repeated[rows] = True
    return repeated


def _is_lone_word(batch: Batch) -> np.ndarray:
    """Which rows could be the title of a table of three columns or more."""
    is_word = ~matches(_trimmed(batch.columns[0]), f"{VALUE}|")
    return is_word & (_filled(batch) == 1) & (len(batch.columns) > 2)


def _without_notes(batch: Batch, layout: Layout, left_out: LeftOut) -> Batch:
    short = batch.lengths < layout.required
    if short.any():
        is_note = matches(_trimmed(batch.columns[0]), "(?s:#.*|```.*)")
        is_note |= (batch.lengths == 1) & _has_word_for_value(batch, layout)
        if (is_ragged := short & ~is_note).any():
            first = is_ragged.argmax()
            raise ragged(batch.rows[first], batch.lengths[first], layout.required)
    return _drop(batch, short, "a comment or a title", left_out)


def _has_word_for_value(batch: Batch, layout: Layout) -> np.ndarray:
    """Which rows start with a word, in a table whose rows start with a number or a date."""
    return (0 in layout.valued) & ~matches(_trimmed(batch.columns[0]), f"{VALUE}|{GAP}")


def _footer_size(tail: Batch, layout: Layout) -> int:
    """How many of the last rows are notes or totals."""
    firsts = _trimmed(tail.columns[0]).to_pylist()
    is_word = ~matches(pa.array(firsts, pa.string()), f"{VALUE}|{GAP}")
    is_note = is_word & (_filled(tail) == 1) & (len(layout.names) > 1)
    is_note |= (tail.lengths < layout.required) & _has_word_for_value(tail, layout)
    end = len(tail)
    while end > 1 and is_note[end - 1]:
        end -= 1
    # A name with only gaps after it is a row of data, unless an empty row sets it apart.
    while end < len(tail) and 0 not in layout.valued and tail.rows[end] == tail.rows[end - 1] + 1:
        if firsts[end].startswith(("#", "```")):
            break
        end += 1
    if end > 2 and layout.valued and _is_total(tail[:end]):
        end -= 1
    return len(tail) - end


def _is_total(batch: Batch) -> bool:
    """Whether the last row is labelled as a total, by a label that the others do not have."""
    for cells in batch.columns[:3]:
        *others, last = _trimmed(cells).to_pylist()
        if last:
            return bool(_TOTAL.fullmatch(last)) and last not in others
    return False
