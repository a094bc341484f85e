"""Output paths: checked before any work is done, and never taken from another file."""

import os
import tempfile
from collections.abc import Iterable
from itertools import count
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


def unused_sibling(output: Path) -> Path:
    """A path beside `output` for the model of an interrupted fit, which replaces no file."""
    tags = (f"interrupted{number if number > 1 else ''}" for number in count(1))
    paths = (output.with_name(f"{output.stem}.{tag}{output.suffix}") for tag in tags)
    return next(path for path in paths if not path.exists())
