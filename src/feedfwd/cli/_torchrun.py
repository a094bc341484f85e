"""Joining the other processes that `torchrun` has started."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any


def worker_count() -> int:
    """How many processes run this command together, by the variables that torchrun sets."""
    # A scheduler may set WORLD_SIZE for a job in which each process has its own command.
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


@contextmanager
def process_group() -> Iterator[Any]:
    """The group of all the workers, of which only the first prints; or None for a lone process."""
    if worker_count() == 1:
        yield None
        return
    from torch import distributed

    try:
        store, rank, size = next(distributed.rendezvous("env://"))
        # After a restart the store still has the dead workers' addresses, and gloo would hang.
        store = distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    except RuntimeError as error:
        raise ConnectionError(f"the workers cannot reach one another ({error})") from error
    try:
        with redirect_stdout(io.StringIO()) if distributed.get_rank() else nullcontext():
            yield distributed.group.WORLD
    finally:
        distributed.destroy_process_group()


def own_device(device: str | None) -> str | None:
    """Among several workers, "cuda" gives each its own card."""
    if device == "cuda" and worker_count() > 1:
        return f"cuda:{os.environ['LOCAL_RANK']}"
    return device
