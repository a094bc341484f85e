"""Short forms of the pyarrow calls that the reader makes again and again."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def joined(cells: Cells) -> pa.Array:
    """`cells` in one piece, copied only if they are in several."""
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def to_numpy(cells: Cells) -> np.ndarray:
    return joined(cells).to_numpy(zero_copy_only=False)


def matches(texts: Cells, pattern: str) -> np.ndarray:
    """Which texts are, as a whole, of the form `pattern`."""
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False))


def has_digit(texts: Cells) -> np.ndarray:
    """A cheap test, to spare most text the patterns that take milliseconds to compile."""
    return to_numpy(pc.match_substring_regex(texts, "[0-9]").fill_null(False))


def is_in(texts: Cells, choices: frozenset[str]) -> np.ndarray:
    return to_numpy(pc.is_in(texts, pa.array(choices, pa.string())))


def without(cells: Cells, unwanted: np.ndarray) -> Cells:
    """`cells` with nulls where `unwanted` holds."""
    return pc.if_else(unwanted, pa.scalar(None, cells.type), cells) if unwanted.any() else cells


def try_cast(cells: Cells, to: pa.DataType) -> Cells | None:
    try:
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def encoded(cells: Cells) -> pa.DictionaryArray:
    """Texts with each different one held once."""
    whole = joined(cells)
    if pa.types.is_dictionary(whole.type):
        return whole
    return whole.cast(pa.string()).dictionary_encode()


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_dictionary(cells.type)
