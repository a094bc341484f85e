"""Free text as sparse features: words and pairs of neighbouring words, hashed with MurmurHash3."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32

BUCKETS = 2**19
"""Words fall in the first half, and pairs in the second."""
_HALF = BUCKETS // 2

# Thai, Lao, kana and Chinese are written without spaces. Each character counts as a word, so that
# pairs stand in for their real words, most of which have one or two characters.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD_OR_NEWLINE = re.compile(rf"[^\W{_UNSPACED}]+|[\S\n]")
# The length of each row's text, against 1 for the bias and for a scaled number. A length of 1
# cost up to 5 points of cross-validated accuracy on news and reviews, and one of 16 up to 1.
_LENGTH = 4.0
# Against a word. Most pairs are rare, and at full weight they mostly serve to memorise rows.
_PAIR_WEIGHT = 0.5
# A batch's rows and buckets fit in 32 bits together, which numpy sorts with vector instructions.
_BATCH_ROWS = 2**32 // BUCKETS


@dataclass(frozen=True)
class WordCounts:
    """How many of `n_rows` training rows held each bucket."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS, dtype=np.int64))
    n_rows: int = 0

    def after(self, present: sparse.csr_array) -> Self:
        counts = self.counts.copy()
        np.add.at(counts, present.indices, 1)
        return type(self)(counts, self.n_rows + present.shape[0])

    def importance(self, buckets: np.ndarray) -> np.ndarray:
        """Inverse document frequency, which gained 1.3 points of accuracy on news."""
        rarity = np.log((self.n_rows + 1) / (self.counts[buckets].astype(np.float32) + 0.5))
        return rarity * np.where(buckets < _HALF, np.float32(1), np.float32(_PAIR_WEIGHT))

    def weigh(self, present: sparse.csr_array) -> sparse.csr_array:
        """Each bucket's importance, in rows of equal length: float32."""
        structure = present.indices, present.indptr
        features = sparse.csr_array((self.importance(present.indices), *structure), present.shape)
        features = normalize(features, copy=False)
        features.data *= _LENGTH
        return features

    def typical_values(self, buckets: np.ndarray) -> np.ndarray:
        """What `weigh` gives these buckets in a training row of the usual number of words."""
        (seen,) = self.counts.nonzero()
        mean_square = self.counts[seen] @ self.importance(seen) ** 2 / self.n_rows
        return _LENGTH * self.importance(buckets) / (mean_square or 1) ** 0.5

    def to_plain(self) -> dict[str, Any]:
        (buckets,) = self.counts.nonzero()
        return {"buckets": buckets, "counts": self.counts[buckets], "n_rows": self.n_rows}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        words = cls(n_rows=plain["n_rows"])
        words.counts[plain["buckets"]] = plain["counts"]
        return words


def hash_text(columns: Sequence[pd.Series]) -> sparse.csr_array:
    """(rows, BUCKETS): True for each word and pair present. Each column hashes them differently."""
    batches = []
    for start in range(0, len(columns[0]), _BATCH_ROWS):
        first, *others = (_hash_cells(c.iloc[start : start + _BATCH_ROWS]) for c in columns)
        batches.append(sum(others, first))
    return batches[0] if len(batches) == 1 else sparse.vstack(batches, format="csr")


def words_of(text: str) -> list[str]:
    """Words and punctuation marks, without the differences of case and width."""
    return _tokens(text.replace("\n", " "))


def buckets_of(words: Sequence[str], column: str) -> np.ndarray:
    """Where each word, or pair of words, of the column with this name is counted."""
    buckets = []
    hashed = _hash_words([phrase.replace("\n", " ") for phrase in words], column)
    for phrase, entry in zip(words, hashed, strict=True):
        hashes = entry.values.to_numpy()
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
    counts = np.bincount(keys // BUCKETS, minlength=len(cells))
    indptr = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
    indices = (keys % BUCKETS).view(np.int32)
    return sparse.csr_array((np.ones(len(keys), bool), indices, indptr), (len(cells), BUCKETS))


def _words(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The hash of each word in order, and its row. Python sees each distinct spelling once."""
    text = pa.chunked_array(pa.array(cells.astype("string"), pa.large_string())).combine_chunks()
    pieces = pc.ascii_split_whitespace(text)
    spellings = pieces.flatten().dictionary_encode()
    hashed = _hash_words(spellings.dictionary.to_pylist(), str(cells.name))
    words = hashed.take(spellings.indices)
    rows = pc.list_parent_indices(pieces).take(pc.list_parent_indices(words))
    return words.flatten().to_numpy(), rows.to_numpy()


def _hash_words(lines: Sequence[str], column: str) -> pa.LargeListArray:
    """The hashes of the words of each line. One search of all lines is quicker than one of each."""
    tokens = _tokens("".join(f"{line}\n" for line in lines))
    places, distinct = pd.factorize(np.array(tokens, dtype=object))
    seed = murmurhash3_32(column, positive=True)
    hashes = np.array([murmurhash3_32(token, seed) for token in distinct], dtype=np.int32)
    is_end = (distinct == "\n")[places]
    offsets = np.append(0, (~is_end).cumsum()[is_end])
    return pa.LargeListArray.from_arrays(offsets, hashes[places[~is_end]])


def _tokens(text: str) -> list[str]:
    return _WORD_OR_NEWLINE.findall(unicodedata.normalize("NFKC", text).casefold())


def _word_buckets(hashes: np.ndarray) -> np.ndarray:
    return hashes.view(np.uint32) % _HALF


def _pair_buckets(hashes: np.ndarray) -> np.ndarray:
    """One bucket for each word with the next. The odd factor makes their order matter."""
    return _HALF + _word_buckets(murmurhash3_32(hashes[:-1] * np.int32(16777619) + hashes[1:]))
