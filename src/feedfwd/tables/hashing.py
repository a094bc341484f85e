"""Free text as sparse features: words and pairs of neighbouring words, hashed with MurmurHash3."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.utils import murmurhash3_32

BUCKETS = 2**19
"""Words fall in the first half, and pairs in the second."""
_HALF = BUCKETS // 2

# Thai, Lao, kana and Chinese are written without spaces. Each character counts as a word, so that
# pairs stand in for their real words, most of which have one or two characters.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
# The length of each cell's vector, against 1 for the bias and for a scaled number. A length of 1
# cost up to 5 points of cross-validated accuracy on news and reviews, and one of 16 up to 1.
_LENGTH = 4.0
# Against a word. Most pairs are rare, and at full weight they mostly serve to memorise rows.
_PAIR_WEIGHT = 0.5
# A batch's rows and buckets fit in 32 bits together, which numpy sorts with vector instructions.
_BATCH_ROWS = 2**32 // BUCKETS


def hash_text(columns: Sequence[pd.Series]) -> sparse.csr_array:
    """(rows, BUCKETS) float32. A word hashes differently in each column, and counts once a cell."""
    batches = []
    for start in range(0, len(columns[0]), _BATCH_ROWS):
        first, *others = (_hash_cells(c.iloc[start : start + _BATCH_ROWS]) for c in columns)
        batches.append(sum(others, first))
    return batches[0] if len(batches) == 1 else sparse.vstack(batches, format="csr")


def words_of(text: str) -> list[str]:
    """Words and punctuation marks, without the differences of case and width."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def buckets_of(words: Sequence[str], column: str) -> np.ndarray:
    """Where each word, or pair of words, of the column with this name is counted."""
    buckets = []
    for phrase in words:
        hashes = np.array(_hash_words(phrase, _seed(column)), dtype=np.int32)
        if len(hashes) not in (1, 2):
            raise ValueError(f"each entry must be one word or a pair, got {phrase!r}")
        buckets.append((_word_buckets if len(hashes) == 1 else _pair_buckets)(hashes)[0])
    return np.array(buckets, dtype=np.int64)


def _hash_cells(cells: pd.Series) -> sparse.csr_array:
    hashes, rows = _words(cells)
    together = rows[1:] == rows[:-1]
    buckets = np.concatenate([_word_buckets(hashes), _pair_buckets(hashes)[together]])
    rows = np.concatenate([rows, rows[1:][together]]).astype(np.uint32)
    keys = np.sort(rows * BUCKETS + buckets)
    keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    counts = np.bincount(keys // _HALF, minlength=2 * len(cells)).reshape(-1, 2)  # words, pairs
    weights = np.array([1.0, _PAIR_WEIGHT])
    scaled = _LENGTH * weights / np.sqrt((counts @ weights**2).clip(1))[:, None]
    values = np.repeat(scaled.astype(np.float32), counts.ravel())
    indptr = np.concatenate([[0], counts.sum(1).cumsum()], dtype=np.int32)
    indices = (keys % BUCKETS).view(np.int32)
    return sparse.csr_array((values, indices, indptr), shape=(len(cells), BUCKETS))


def _words(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The hash of each word in order, and its row. Python sees each distinct spelling once."""
    text = pa.chunked_array(pa.array(cells.astype("string"), pa.large_string())).combine_chunks()
    pieces = pc.ascii_split_whitespace(text)
    spellings = pieces.flatten().dictionary_encode()
    seed = _seed(str(cells.name))
    hashed = [_hash_words(spelling, seed) for spelling in spellings.dictionary.to_pylist()]
    words = pa.array(hashed, pa.large_list(pa.int32())).take(spellings.indices)
    rows = pc.list_parent_indices(pieces).take(pc.list_parent_indices(words))
    return words.flatten().to_numpy(), rows.to_numpy()


def _hash_words(text: str, seed: int) -> list[int]:
    return [murmurhash3_32(word, seed) for word in words_of(text)]


def _word_buckets(hashes: np.ndarray) -> np.ndarray:
    return hashes.view(np.uint32) % _HALF


def _pair_buckets(hashes: np.ndarray) -> np.ndarray:
    """One bucket for each word with the next. The odd factor makes their order matter."""
    return _HALF + _word_buckets(murmurhash3_32(hashes[:-1] * np.int32(16777619) + hashes[1:]))


def _seed(column: str) -> int:
    return murmurhash3_32(column, positive=True)
