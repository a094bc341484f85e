"""The `feedfwd` command: arguments and printing, over the public API.

Nothing heavy is imported until a command runs, so that `--help` is quick.
"""

import gc
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from typing import NoReturn

from cyclopts import App, CycloptsError

from feedfwd.cli._compare import compare
from feedfwd.cli._export import export
from feedfwd.cli._fit import fit
from feedfwd.cli._formula import formula
from feedfwd.cli._lesson import lesson
from feedfwd.cli._predict import predict
from feedfwd.cli._reading import say
from feedfwd.cli._report import report

app = App(
    name="feedfwd",
    help="Small feed-forward networks for tables, with nothing to tune.",
    help_format="plaintext",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Callable[..., None]] = [fit, predict, compare, report, formula, export, lesson]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on standard error."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"Warning: {message}", sys.stderr)
            app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _failure(str(error), status=2)
    except KeyboardInterrupt:
        return _failure("interrupted", status=130)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except MemoryError:
        return _failure("there is not enough memory for this table")
    except OSError as error:
        return _failure(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ImportError, ValueError) as error:
        return _failure(str(error))
    return 0


def run() -> NoReturn:
    """`main` as a program."""
    status = main()
    # Python would wait for a fit that `compare` gave up on, and numba cannot be interrupted.
    if any(thread.name.startswith("feedfwd-compare") for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # or Python spends half a second on its way out, sweeping torch's objects
    sys.exit(status)


def _failure(message: str, *, status: int = 1) -> int:
    say(f"Error: {' '.join(message.splitlines())}", sys.stderr)
    return status
