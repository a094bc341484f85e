import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)


@pytest.fixture
def run(capsys):
    """Runs the command in this process, and gives its status, output and errors."""
    from feedfwd.cli import main

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def small_memory(monkeypatch):
    """Makes a table of a few thousand rows count as large, with several pieces."""
    from feedfwd.tables import parts
    from feedfwd.tables.reading import _parquet, _scan, _text

    monkeypatch.setattr(_scan, "LARGE", 50_000)
    monkeypatch.setattr(_scan, "PIECE", 100_000)
    monkeypatch.setattr(parts, "_MOST_BLOCKS", 64)
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_COLUMN", 2**11)
    monkeypatch.setattr(_parquet, "_BATCH_CELLS", 2**12)
