"""Short forms of the pyarrow calls that the reader makes again and again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells = pa.Array | pa.ChunkedArray


def to_numpy(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def matches(texts: Cells, pattern: str) -> np.ndarray:
    """Which texts are, as a whole, of the form `pattern`."""
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False))


def is_in(texts: Cells, choices: frozenset[str]) -> np.ndarray:
    return to_numpy(pc.is_in(texts, pa.array(choices, pa.string())))


def without(cells: Cells, unwanted: np.ndarray) -> Cells:
    """`cells` with nulls where `unwanted` holds."""
    return pc.if_else(unwanted, pa.scalar(None, cells.type), cells) if unwanted.any() else cells


def try_cast(cells: Cells, to: pa.DataType) -> Cells | None:
    try:
        cells[:32].cast(to)  # a cast that fails still visits every cell, and slowly
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def distinct(cells: Cells) -> tuple[pa.Array, pa.Array]:
    """The different texts, trimmed, and each cell's position among them (null for a null)."""
    whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    encoded = whole.dictionary_encode()
    return pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type)
