"""Checks of an output path, made before any work is done."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that cannot be written, or that is one of the command's own inputs.

    The input "-" is whichever file standard input is redirected from.
    """
    if path.is_dir():
        raise ValueError(f"the output must be a file, but {path} is a folder")
    if path.exists():
        sources = (Path("/dev/stdin") if source == Path("-") else source for source in inputs)
        if any(source.exists() and path.samefile(source) for source in sources):
            raise ValueError(f"the output must not replace an input, but {path} is one")
        if not os.access(path, os.W_OK):
            raise ValueError(f"cannot write {path}: it is read-only")
        if not path.is_file():
            return
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from error
