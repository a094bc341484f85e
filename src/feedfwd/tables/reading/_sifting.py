"""Taking out of a table's body the rows that are not data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedfwd.tables.reading._arrays import matches, to_numpy
from feedfwd.tables.reading._batch import Batch, ragged
from feedfwd.tables.reading._layout import VALUE, Layout
from feedfwd.tables.reading._numbers import GAP

# The last rows of a batch wait for the next, since only the end of the file shows them for a footer.
_FOOTER_ROWS = 30
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt|[合总]计", re.IGNORECASE)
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
    waiting = None
    for batch in batches:
        batch = _drop(batch, _filled(batch) == 0, "empty", left_out)
        batch = batch if waiting is None else waiting + batch
        batch = _drop_headings(batch, layout, left_out)
        cut = max(len(batch) - max(footer or 0, _FOOTER_ROWS), 0)
        # A short file stays in one piece.
        ready, waiting = (batch[:cut], batch[cut:]) if cut > 10_000 else (None, batch)
        if ready is not None:
            yield _without_notes(ready, layout, left_out)
    if waiting is not None:
        size = _footer_size(waiting, layout) if footer is None else min(footer, len(waiting))
        end = len(waiting) - size
        left_out.add(_FOOTER, waiting.rows[end:])
        yield _without_notes(waiting[:end], layout, left_out)


def _drop(batch: Batch, unwanted: np.ndarray, reason: str, left_out: LeftOut) -> Batch:
    left_out.add(reason, batch.rows[unwanted])
    return batch[np.flatnonzero(~unwanted)] if unwanted.any() else batch


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(cells).fill_null("")


def _filled(batch: Batch) -> np.ndarray:
    """How many cells of each row are not blank, counted up to 2."""
    counts = np.zeros(len(batch), int)
    for cells in batch.columns:
        if cells.null_count < len(cells):
            counts += to_numpy(pc.invert(pc.utf8_is_space(cells)).fill_null(False))
            if counts.min() >= 2:
                break
    return np.minimum(counts, 2)


def _drop_headings(batch: Batch, layout: Layout, left_out: LeftOut) -> Batch:
    """Without repeats of the header, nor the title and units that come with them."""
    repeated = np.zeros(len(batch), bool)
    for heading in layout.headings[: None if layout.valued or len(layout.names) > 1 else 0]:
        same = np.ones(len(batch), bool)
        for cells, name in zip(batch.columns, heading, strict=False):
            if same.any():  # a file that was joined to another brings its byte-order mark along
                same &= to_numpy(pc.equal(pc.utf8_ltrim(_trimmed(cells), "\ufeff"), name))
        repeated |= same
    if not repeated.any():
        return batch
    if len(layout.names) > 2:
        lone = (_filled(batch) == 1) & ~matches(_trimmed(batch.columns[0]), f"{VALUE}|")
        repeated[:-1] |= repeated[1:] & lone[:-1]
    return _drop(batch, repeated, "the header or its title again", left_out)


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


def _footer_size(batch: Batch, layout: Layout) -> int:
    """How many of the last rows are notes or totals."""
    tail = batch[-_FOOTER_ROWS:]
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
