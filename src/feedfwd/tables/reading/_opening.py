"""Telling a file's format by its first bytes, whatever its name says."""

import errno
import gzip
import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, cast

from feedfwd.tables.reading._batch import MAX_BYTES
from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._source import Source
from feedfwd.tables.reading._text import TextFile

STANDARD_INPUT = Path("-")

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1\x15"  # with the first byte of a page, so that a column may be called PAR1
_OTHER_TEXT = {
    b"%PDF-": "PDF",
    b"<?xml": "XML",
    b"<svg": "an image",
    b"<!doctype": "HTML",
    b"<html": "HTML",
    b'{"': "JSON",
    b"{\n": "JSON",
    b"[{": "JSON",
    b"[\n": "JSON",
}


def open_source(path: Path, options: Options) -> Source:
    open_bytes = _opener(path)
    if _start(open_bytes).startswith(_GZIP):
        open_bytes = partial(_decompressed, open_bytes)
    start = _start(open_bytes)
    if start.startswith(_WORKBOOKS):
        from feedfwd.tables.reading._workbook import Workbook

        with open_bytes() as file:
            return Workbook(file, options)
    if options.sheet is not None:
        raise ValueError(f"only a workbook has sheets, but --sheet gives {options.sheet!r}")
    if start.startswith(_PARQUET):
        from feedfwd.tables.reading._parquet import ParquetFile

        return ParquetFile(open_bytes)
    for signature, name in _OTHER_TEXT.items():
        if start.lower().startswith(signature.lower()) and options.delimiter is None:
            raise ValueError(f"a table must be delimited text, a workbook or Parquet, got {name}")
    return TextFile(open_bytes, options)


def _opener(path: Path) -> Callable[[], IO[bytes]]:
    """A function that opens the file afresh. A pipe can be read only once, so it is kept."""
    if path == STANDARD_INPUT:
        return partial(io.BytesIO, _drain(sys.stdin.buffer))
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a table must be a file, got a folder", str(path))
    if not path.is_file():
        with path.open("rb") as pipe:
            return partial(io.BytesIO, _drain(pipe))
    _check_bytes(path.stat().st_size)
    return lambda: path.open("rb")


def _drain(pipe: IO[bytes]) -> bytes:
    kept = io.BytesIO()
    while kept.write(pipe.read(2**24)):
        _check_bytes(kept.tell())
    return kept.getvalue()


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"a file may have at most {MAX_BYTES:,} bytes, got {size:,}")


def _decompressed(open_bytes: Callable[[], IO[bytes]]) -> IO[bytes]:
    compressed = open_bytes()
    file = gzip.GzipFile(fileobj=compressed)
    file.myfileobj = cast(io.FileIO, compressed)  # so that closing one closes both
    return cast(IO[bytes], file)


def _start(open_bytes: Callable[[], IO[bytes]]) -> bytes:
    with open_bytes() as file:
        return file.read(16)
