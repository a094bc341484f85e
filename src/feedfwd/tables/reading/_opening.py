"""Telling a file's format by its first bytes, whatever its name says."""

import errno
import gzip
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, cast

from feedfwd.tables.reading._options import Options
from feedfwd.tables.reading._source import Opener, Source
from feedfwd.tables.reading._text import TextFile

STANDARD_INPUT = Path("-")
MAX_PIPE_BYTES = 2**33  # an endless one must not fill the disk
_PIPE_BYTES_IN_MEMORY = 2**26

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


def _opener(path: Path) -> Opener:
    if path == STANDARD_INPUT:
        return _copied(sys.stdin.buffer)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a table must be a file, got a folder", str(path))
    if not path.is_file():
        with path.open("rb") as pipe:
            return _copied(pipe)
    return lambda: path.open("rb")


def _copied(pipe: IO[bytes]) -> Opener:
    """A pipe can be read only once, so it is kept: in a temporary file, if it is long."""
    copy = tempfile.SpooledTemporaryFile(_PIPE_BYTES_IN_MEMORY)  # noqa: SIM115

    def rewound() -> AbstractContextManager[IO[bytes]]:
        copy.seek(0)
        return nullcontext(copy)

    weakref.finalize(rewound, copy.close)
    while copy.write(pipe.read(2**24)):
        if copy.tell() > MAX_PIPE_BYTES:
            raise ValueError(f"a pipe may carry at most {MAX_PIPE_BYTES:,} bytes; give a file")
    return rewound


@contextmanager
def _decompressed(open_bytes: Opener) -> Iterator[IO[bytes]]:
    with open_bytes() as compressed, gzip.GzipFile(fileobj=compressed, mode="rb") as file:
        yield cast(IO[bytes], file)


def _start(open_bytes: Opener) -> bytes:
    with open_bytes() as file:
        return file.read(16)
