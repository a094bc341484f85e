"""A progress bar on a terminal, and a Ctrl-C that ends a fit without losing it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feedfwd.solvers import Callback, Progress


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Make the first Ctrl-C set an event. The second raises KeyboardInterrupt as usual."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield interrupted
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def progress_bar(
    label: str, interrupted: threading.Event, *, shown: bool = True
) -> Iterator["Callback"]:
    """A callback for `fit` that moves a bar, and ends the fit once `interrupted` is set."""
    from rich import console, progress

    with progress.Progress(
        label,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        disable=not (shown and sys.stderr.isatty()),
    ) as bar:
        task = bar.add_task(label, total=None)

        def update(state: "Progress") -> bool:
            bar.update(task, completed=state.step, total=state.max_steps)
            return interrupted.is_set()

        yield update
