"""The flags of the commands that can spread their work, and the workers that they name."""

import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import astuple, dataclass
from typing import Annotated

from cyclopts import Parameter

_CONNECT_SECONDS = 5


@Parameter(name="*", group="Workers", show_default=False)
@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the work runs.

    Parameters
    ----------
    jobs
        How many workers to use at once; -1 is one for each core. By default one, or all of Dask's.
    scheduler
        The address of a Dask scheduler whose workers have feedfwd, such as tcp://HOST:8786.
    """

    jobs: Annotated[int | None, Parameter(alias="-j")] = None
    scheduler: str | None = None


def use_workers(options: WorkerOptions | None) -> AbstractContextManager[None]:
    """Point joblib at the workers, for the length of a `with` block."""
    jobs, scheduler = astuple(options or WorkerOptions())
    if jobs == 0:
        raise ValueError("--jobs must be a number of workers, or -1 for all cores, got 0")
    if scheduler is not None:
        return _cluster(scheduler, jobs or -1)
    return nullcontext() if jobs in (None, 1) else _processes(jobs)


@contextmanager
def _processes(jobs: int) -> Iterator[None]:
    from joblib import parallel_config
    from joblib.externals.loky import get_reusable_executor

    # A terminal sends Ctrl-C to the workers too, but the command decides what it means.
    deaf = signal.SIGINT, signal.SIG_IGN
    try:
        with parallel_config("loky", n_jobs=jobs, initializer=signal.signal, initargs=deaf):
            yield
    finally:  # or the exit would wait for tasks that nobody wants
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str, jobs: int) -> Iterator[None]:
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask: pip install 'dask[distributed]'") from error

    logging.disable(logging.CRITICAL)  # Dask logs tracebacks of what the command says in one line
    try:
        _greet(address)
        with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            try:
                client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except TimeoutError as error:
                raise ConnectionError(f"the Dask scheduler at {address} has no workers") from error
            with parallel_config("dask", n_jobs=jobs, client=client):
                yield
    finally:
        logging.disable(logging.NOTSET)


def _greet(address: str) -> None:
    """A `Client` that finds no scheduler may wait for ever, or stall the exit with a traceback."""
    import asyncio

    from distributed import Security, rpc
    from distributed.comm import get_address_host_port

    async def kind() -> str:
        async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
            return (await asyncio.wait_for(peer.identity(), _CONNECT_SECONDS))["type"]

    try:
        get_address_host_port(address)
    except ValueError as error:
        raise ValueError(f"--scheduler must be like tcp://HOST:PORT, got {address!r}") from error
    try:
        found = asyncio.run(kind())
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}") from error
    except Exception as error:  # tls:// without certificates, say
        raise ConnectionError(f"cannot talk to a Dask scheduler at {address}: {error}") from error
    if found != "Scheduler":
        raise ConnectionError(f"--scheduler must name a Dask scheduler, but {address} is a {found}")
