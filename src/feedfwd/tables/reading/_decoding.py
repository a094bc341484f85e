"""A text file as blocks of whole lines in UTF-8."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import IO

MAX_LINE = 2**24
FIRST_BLOCK = 2**15

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_SAMPLE = 2**16
_WORD = re.compile(rb"[^\s,;]+")


class Decoder:
    """Reads one file, any number of times.

    Attributes:
        encoding: None as long as the text has been ASCII, which says nothing of the rest.
    """

    def __init__(self, encoding: str | None) -> None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no text encoding {encoding!r}") from None
        self.encoding = encoding

    def blocks(self, file: IO[bytes], size: int) -> Iterator[bytes]:
        """A short first block, then blocks of about `size` bytes. Each ends with a line end."""
        sizes = chain([FIRST_BLOCK], repeat(size))
        rest, has_begun = b"", False
        for chunk in self._in_utf8(iter(lambda: file.read(next(sizes)), b"")):
            chunk = chunk if has_begun else chunk.removeprefix(codecs.BOM_UTF8)
            has_begun |= bool(chunk)
            # A carriage return at the very end may be half of a Windows line end.
            if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                yield b"".join([rest, memoryview(chunk)[:end]])
                rest = chunk[end:]
            elif len(rest := rest + chunk) > MAX_LINE:
                raise ValueError(f"a line may have at most {MAX_LINE:,} bytes")
        if rest:
            yield rest.removesuffix(b"\r") + b"\n"

    def _in_utf8(self, chunks: Iterator[bytes]) -> Iterable[bytes]:
        for chunk in chunks:
            if self.encoding is None and _is_plain(chunk):
                yield chunk
                continue
            if self.encoding is None:
                following = next(chunks, b"")  # so that the sample does not end at the first accent
                self.encoding = _detect(chunk + following[:_SAMPLE])
                chunks = chain([following], chunks)
            if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
                yield from chain([chunk], chunks)
            else:
                yield from map(str.encode, codecs.iterdecode(chain([chunk], chunks), self.encoding))
            return


def as_text(block: bytes) -> str:
    """A block with a line feed for every kind of line end."""
    return io.TextIOWrapper(io.BytesIO(block), "utf-8").read()


def _is_plain(chunk: bytes) -> bool:
    return chunk.isascii() and b"\0" not in chunk


def _detect(chunk: bytes) -> str:
    import chardet

    start = next(i for i in range(0, len(chunk), _SAMPLE) if not _is_plain(chunk[i : i + _SAMPLE]))
    sample = chunk[start : start + 2 * _SAMPLE]
    if b"\0" not in sample:  # English around a few Chinese names would pass for Windows-1252
        sample = b"".join(word + b"\n" for word in _WORD.findall(sample) if not word.isascii())
    found = chardet.detect(sample, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise ValueError(
            f"a table must be text, a workbook or Parquet, got {found['mime_type']} "
            "(if it is text, give --encoding)"
        )
    return found["encoding"]
